"""Today's tables for a finished run of format version 1, from its saved models. The folder is not changed."""

import numpy as np
import pandas as pd

from raysurv.cohort.samples import linked
from raysurv.evaluate.curves import Forecaster
from raysurv.evaluate.scoring import Tables, held_out_tables
from raysurv.evaluate.tables import arm_row, description
from raysurv.fitting.fitted import FittedModel
from raysurv.search.arms import BEST
from raysurv.splits.folds import ALL_ROWS, label
from raysurv.store.run_folder import RunFolder

_REMEDY = "The same `raysurv run` adds them, without training again."


def completed(run: RunFolder, stored: Tables) -> tuple[Tables, list[str]]:
    """The tables, and what they lack."""
    choices, splits = stored["choices"], stored["splits"]
    if "validation_c" not in choices:  # C was the only score
        choices = choices.assign(validation_c=choices.validation_score)
    own = choices[choices.model != BEST].set_index(["arm", "split"]).validation_c
    models = {key: FittedModel.load(run.folder / "models", f"{key[0]}/{label(key[1])}") for key in own.index}
    choices = choices.assign(
        description=[description(models[key]) for key in zip(choices.arm, choices.split, strict=True)]
    )
    arms = pd.DataFrame(arm_row(arm, fitted) for (arm, _), fitted in models.items()).drop_duplicates("model")
    tables, outcomes = stored | {"choices": choices, "arms": arms}, _outcomes(splits, models)
    lacks = (
        "This run is of format version 1, which kept no training curves, embeddings or summary of the cohort"
    )
    if not splits.sample_id.isin(outcomes.sample_id).all():
        return tables, [f"{lacks}, nor the outcomes that intervals and curves need. {_REMEDY}"]
    strata = outcomes.set_index("sample_id").get("stratum")
    forecasts = {
        key: Forecaster(models[key], own[key]).from_risk(
            rows.risk.to_numpy(), None if strata is None else strata[rows.sample_id].to_numpy()
        )
        for key, rows in stored["predictions"].groupby(["model", "split"])
        if key in models
    }
    tables["outcomes"] = outcomes
    return tables | held_out_tables(forecasts, tables, None), [f"{lacks}. {_REMEDY}"]


def _outcomes(splits: pd.DataFrame, models: dict[tuple[str, int], FittedModel]) -> pd.DataFrame:
    """A model holds its training rows' outcomes: in the order of `splits`, or for all rows of the sorted ids."""
    ids = {
        split: rows.to_numpy() for split, rows in splits[splits.role == "train"].groupby("split").sample_id
    }
    ids[ALL_ROWS] = np.array(sorted(set(splits.sample_id)))
    parts = [
        pd.DataFrame(
            {"sample_id": ids[split]}
            | {k: x for k, x in training.items() if k in ("time", "event", "strata")}
        )
        for split, training in {split: fitted.training for (_, split), fitted in models.items()}.items()
        if len(ids[split]) == len(training["time"])
    ]
    table = pd.concat(parts).drop_duplicates("sample_id").sort_values("sample_id", ignore_index=True)
    patient = linked(table.sample_id.tolist(), [])
    return table.rename(columns={"strata": "stratum"}).assign(patient=patient, group=patient)
