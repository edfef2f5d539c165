"""The run's tables, from its selections and saved models."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import fields

import numpy as np
import pandas as pd

from raysurv.cohort.cohort import Cohort
from raysurv.fitting.fitted import FittedModel
from raysurv.nn.concordance import c_index
from raysurv.refit.refits import Refit
from raysurv.search.arms import BEST
from raysurv.search.trials import Selection, Trial
from raysurv.store.folder import Folder

Selections = Mapping[tuple[str, int], Selection]
"""By arm and split."""


def trials_table(selections: Selections) -> pd.DataFrame:
    rows = [
        {"model": arm, "split": split} | vars(trial) | {"config": json.dumps(trial.config)}
        for (arm, split), selection in selections.items()
        for trial in selection.trials
    ]
    return pd.DataFrame(rows, columns=["model", "split", *(field.name for field in fields(Trial))])


def choices_table(selections: Selections, refits: Sequence[Refit], *, best: bool) -> pd.DataFrame:
    """A row for each saved model. With `best`, also one per split for the arm with the top validation C."""
    rows = []
    for refit in refits:
        selection = selections[refit.arm, refit.fit.fold.split]
        config, epochs = json.dumps(selection.config), selection.epochs[-1]
        rows.append(
            (refit.arm, refit.fit.fold.split, refit.arm, config, epochs, selection.score, selection.c_index)
        )
    table = pd.DataFrame(
        rows, columns=["model", "split", "arm", "config", "epochs", "validation_score", "validation_c"]
    )
    if not best:
        return table
    top = table.sort_values("validation_c", ascending=False, kind="stable").drop_duplicates("split")
    return pd.concat([table, top.sort_values("split").assign(model=BEST)], ignore_index=True)


def held_out_tables(
    choices: pd.DataFrame,
    refits: Sequence[Refit],
    models: Folder,
    cohort: Cohort,
    test: Mapping[int, np.ndarray],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The predictions for each split's test rows, and their scores."""
    risks = {
        (refit.arm, split): FittedModel.load(models, refit.name).risk(cohort.take(test[split]))
        for refit in refits
        if (split := refit.fit.fold.split) in test
    }
    predictions, scores = [], []
    for model, split, arm in choices.loc[choices.split.isin(test), ["model", "split", "arm"]].itertuples(
        False
    ):
        rows, risk = test[split], risks[arm, split]
        predictions.append(
            pd.DataFrame({"model": model, "split": split, "sample_id": cohort.ids[rows], "risk": risk})
        )
        time, event = cohort.time[rows], cohort.event[rows]
        scores.append((model, split, "c_index", c_index(risk, time, event)))
        if cohort.strata is not None:
            scores.append(
                (model, split, "c_index_within_strata", c_index(risk, time, event, cohort.strata[rows]))
            )
    return pd.concat(predictions, ignore_index=True), pd.DataFrame(
        scores, columns=["model", "split", "metric", "value"]
    )
