"""Divides a cohort, and checks that every part can be trained on and scored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysurv import limits
from raysurv.cohort.cohort import Cohort
from raysurv.errors import UserError
from raysurv.keys import seed_for
from raysurv.splits.file import read_splits
from raysurv.splits.folds import ALL_ROWS, Fold, TrainingSet, label
from raysurv.study.schema import Study
from raysurv.tables.source import Source

Pair = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Splits:
    """training: one set per outer split, then one of all rows. test: each outer split's test rows."""

    training: list[TrainingSet]
    test: dict[int, np.ndarray]

    def table(self, cohort: Cohort) -> pd.DataFrame:
        parts = [
            pd.DataFrame({"split": training.split, "sample_id": cohort.ids[rows], "role": role})
            for training in self.training[:-1]
            for role, rows in (("train", training.whole.train), ("test", self.test[training.split]))
        ]
        return pd.concat(parts, ignore_index=True)


def make_splits(study: Study, cohort: Cohort, known: Sequence[str]) -> Splits:
    """known: all ids of the clinical table, any of which a splits file may name."""
    spec, everyone = study.splits, np.arange(len(cohort))
    limits.require_at_most("inner folds", spec.inner, "splits.inner", "Lower it")
    if spec.file:
        outer, remedy = (
            read_splits(Source.find(study.cohort.root, spec.file), cohort, known),
            f"Change {spec.file}",
        )
    else:
        count = spec.repeats * (1 if spec.holdout else spec.outer)
        limits.require_at_most("outer splits", count, "splits", "Lower splits.repeats or splits.outer")
        rounds = (_shuffled_groups(cohort, everyone, seed_for(study.seed, i)) for i in range(spec.repeats))
        if spec.holdout:
            pairs = [_hold_out(cohort, order, spec.holdout) for order in rounds]
            remedy = "Raise splits.holdout"
        else:
            pairs = [pair for order in rounds for pair in _deal(cohort, everyone, order, spec.outer)]
            remedy = "Lower splits.outer"
        outer = dict(enumerate(pairs))
    for split, (_, test) in outer.items():
        _require_a_pair(cohort, test, f"The test rows of {label(split)}", remedy)

    training = []
    for split, rows in [*((split, train) for split, (train, _) in outer.items()), (ALL_ROWS, everyone)]:
        order, inner = _shuffled_groups(cohort, rows, seed_for(study.seed, split, "inner")), []
        for i, (train, valid) in enumerate(_deal(cohort, rows, order, spec.inner)):
            _require_a_pair(
                cohort, valid, f"The rows of inner fold {i} of {label(split)}", "Lower splits.inner"
            )
            inner.append(Fold(split, train, valid, seed_for(study.seed, split, i)))
        training.append(TrainingSet(tuple(inner), Fold(split, rows, None, seed_for(study.seed, split))))
    return Splits(training, {split: test for split, (_, test) in outer.items()})


def _shuffled_groups(cohort: Cohort, rows: np.ndarray, seed: int) -> pd.DataFrame:
    """The events and size of each group among `rows`, in random order."""
    table = pd.DataFrame({"group": cohort.group[rows], "events": cohort.event[rows], "size": 1})
    return table.groupby("group", sort=False).sum().sample(frac=1, random_state=seed)


def _deal(cohort: Cohort, rows: np.ndarray, groups: pd.DataFrame, folds: int) -> Iterator[Pair]:
    """Stratified folds of whole groups: the largest first, each to the fold that is shortest of its kind."""
    groups = groups.sort_values(["events", "size"], ascending=False, kind="stable")
    events, sizes, fold_of = [0] * folds, [0] * folds, {}
    for group, its_events, size in groups.itertuples():
        fold_of[group] = fold = min(range(folds), key=lambda k: (events[k] if its_events else 0, sizes[k]))
        events[fold] += its_events
        sizes[fold] += size
    assigned = np.array([fold_of[group] for group in cohort.group[rows]])
    return ((rows[assigned != fold], rows[assigned == fold]) for fold in range(folds))


def _hold_out(cohort: Cohort, groups: pd.DataFrame, share: float) -> Pair:
    """That share of the rows in groups with events, and of those in groups without."""
    sizes = groups["size"].groupby(groups["events"] > 0)
    held = sizes.cumsum() - groups["size"] / 2 <= share * sizes.transform("sum")
    is_test = np.isin(cohort.group, groups.index[held])
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)


def _require_a_pair(cohort: Cohort, rows: np.ndarray, what: str, remedy: str) -> None:
    time, event = cohort.time[rows], cohort.event[rows]
    strata = np.zeros(len(rows), int) if cohort.strata is None else cohort.strata[rows]
    first = np.full(strata.max(initial=0) + 1, np.inf)
    np.minimum.at(first, strata[event], time[event])
    if not ((time > first[strata]) | ((time == first[strata]) & ~event)).any():
        groups = cohort.group.max() + 1
        raise UserError(
            f"{what} ({len(rows)} rows, {event.sum()} events) hold no event that another row outlives, so C "
            f"cannot be computed on them. {remedy}, or find more data: the cohort has {cohort.event.sum()} "
            f"events and {groups} patients or groups to divide."
        )
