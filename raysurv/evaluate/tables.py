"""The tables of what was tried and chosen."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import pandas as pd

from raysurv.fitting.fitted import FittedModel
from raysurv.refit.refits import Refit
from raysurv.search.arms import BEST
from raysurv.search.trials import Selection, Trial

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


def arm_row(name: str, fitted: FittedModel) -> dict[str, Any]:
    """What an arm is, and which inputs its model really uses."""
    plan = fitted.features.plan
    layers = ", ".join(layer for layer, _ in plan.layers)
    return {"model": name, "kind": fitted.model.name, "omics": layers, "clinical": plan.clinical}


def description(fitted: FittedModel) -> str:
    """What a model that makes choices of its own says of them."""
    return fitted.model.describe(fitted.weights) if hasattr(fitted.model, "describe") else ""
