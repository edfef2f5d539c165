"""RUN/search: what each arm chose in each split, and the refits that follow from it."""

from collections.abc import Iterator
from dataclasses import replace
from math import nan
from typing import Any

import pandas as pd

from raysurv.evaluate.tables import Selections
from raysurv.fitting.fit import Fit
from raysurv.plan import Plan
from raysurv.refit.refits import Refit
from raysurv.search.trials import Selection
from raysurv.splits.folds import split_of
from raysurv.store.run_folder import RunFolder, search_file

CURVE_COLUMNS = ["model", "split", "stage", "epoch", "loss", "validation"]


def _saved(run: RunFolder) -> Iterator[tuple[str, int, dict[str, Any]]]:
    for arm in (run.folder / "search").names():
        for name in (run.folder / "search" / arm).names():
            split = split_of(name)
            yield arm, split, run.folder.read_json(search_file(arm, split))


def finished_searches(run: RunFolder) -> Selections:
    return {(arm, split): Selection.from_json(saved) for arm, split, saved in _saved(run)}


def search_curves(run: RunFolder) -> pd.DataFrame:
    """Of the chosen configurations, averaged over the inner folds."""
    rows = [(arm, split, *point) for arm, split, saved in _saved(run) for point in saved.get("curves", ())]
    return pd.DataFrame(rows, columns=CURVE_COLUMNS).astype(
        {"split": int, "epoch": int, "loss": float, "validation": float}
    )


def selections_of(plan: Plan, run: RunFolder) -> Selections:
    """In the plan's order, less the searches that have not finished."""
    searched, selections = finished_searches(run), {}
    for arm in plan.arms:
        for key in ((arm.name, training.split) for training in plan.splits.training):
            if not plan.is_searched(arm):
                selections[key] = Selection(arm.typical, list(arm.recipe(arm.typical).stops), nan, [])
            elif key in searched:
                selections[key] = searched[key]
    return selections


def refits_of(plan: Plan, selections: Selections) -> list[Refit]:
    refits = []
    for arm in plan.arms:
        for training in plan.splits.training:
            if (chosen := selections.get((arm.name, training.split))) and chosen.config is not None:
                recipe = replace(arm.recipe(chosen.config), stops=tuple(chosen.epochs))
                refits.append(Refit(arm.name, arm.inputs, Fit(training.whole, recipe)))
    return refits
