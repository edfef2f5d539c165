"""Reads the results under RUN/explain."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from raysurv.errors import UserError, some
from raysurv.explain.tasks import SHAP, Task
from raysurv.search.arms import BEST
from raysurv.splits.folds import split_of
from raysurv.storage.arrays import Arrays
from raysurv.storage.folder import Folder
from raysurv.storage.locations import Location
from raysurv.store.run_folder import RunFolder

if TYPE_CHECKING:
    import shap

_OF_UNITS = ("layer", "feature", "unit_of", "has_levels")  # the same in every block of patients


def stored(run: Folder) -> Iterator[Task]:
    """A task that stands for each result's folder."""
    root = run / "explain"
    for method in root.names():
        for subject in (root / method).names():
            for background in (root / method / subject).names():
                yield Task(method, subject, background="" if background == "none" else background)


def read_result(run: Folder, result: Task) -> dict[int, Arrays]:
    """By split, with its blocks joined. A split whose blocks are not all there is left out."""
    folder, files, found = run / "explain" / result.folder, defaultdict(list), {}
    for name in folder.names():
        files[split_of(name)].append(name)
    for split, names in files.items():
        if len(names) == int(names[0].split(".")[1].rpartition("-")[2]):
            parts = [folder.read_arrays(name) for name in names]
            joined = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
            if result.method in SHAP:
                joined |= {key: parts[0][key] for key in _OF_UNITS}
                joined["sum_variance"] = np.sum([part["sum_variance"] for part in parts], axis=0)
            found[split] = joined
    return dict(sorted(found.items()))


def unit_values(result: Arrays) -> np.ndarray:
    """(patients, units): each unit's scaled value. NaN for a covariate with levels."""
    first = np.unique(result["unit_of"], return_index=True)[1]
    return np.where(result["has_levels"], np.nan, result["columns"][:, first])


def load_explanation(
    run: Location,
    model: str,
    method: str = "kernel_shap",
    background: str = "training",
    split: int | None = None,
) -> "shap.Explanation":
    """The Shapley values of one split's held-out patients, or of all splits' if they have the same units.

    Features are named "layer: feature", and `data` holds their scaled values.
    """
    import shap

    folder = Folder.at(run)
    results = read_result(folder, Task(method, model, background=background))
    if model == BEST:
        choices = RunFolder(folder).table("choices").query("model == @BEST and split >= 0")
        of_arms = {
            arm: read_result(folder, Task(method, arm, background=background)) for arm in {*choices.arm}
        }
        results = {
            x.split: of_arms[x.arm][x.split] for x in choices.itertuples() if x.split in of_arms[x.arm]
        }
    if method not in SHAP or not results or split not in (None, *results):
        have = [
            f"{task.subject} by {task.method} against {task.background}"
            for task in stored(folder)
            if task.method in SHAP
        ]
        where = f" in split {split}" * (split is not None)
        raise UserError(
            f"{run} has no {method} values of {model} against {background}{where}. "
            + (f"It has: {some(have, 10)}." if have else "Run `raysurv explain` on it.")
        )
    parts = [own for number, own in results.items() if split in (None, number)]
    layouts = [
        (own["layer"].tolist(), own["feature"].tolist(), own["unit_of"].tolist(), own["made"].any())
        for own in parts
    ]
    if len(parts) > 1 and any(layout != layouts[0] or layout[-1] for layout in layouts):
        raise UserError(
            f"{model}'s features or clusters differ between splits. Choose a split from {some(results, 10)}."
        )
    joined = {key: np.concatenate([own[key] for own in parts]) for key in ("values", "base", "errors", "ids")}
    return shap.Explanation(
        joined["values"],
        joined["base"],
        np.concatenate([unit_values(own) for own in parts]),
        instance_names=joined["ids"].tolist(),
        feature_names=[f"{layer}: {name}" for layer, name in zip(*layouts[0][:2], strict=True)],
        error_std=joined["errors"],
    )
