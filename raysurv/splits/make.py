"""Divides a cohort, and checks that every part can be trained on and scored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from heapq import nsmallest
from itertools import count

import numpy as np
import pandas as pd

from raysurv import limits
from raysurv.cohort.cohort import Cohort
from raysurv.errors import UserError
from raysurv.keys import seed_for
from raysurv.splits.balance import Imbalance
from raysurv.splits.file import read_splits
from raysurv.splits.folds import ALL_ROWS, Fold, TrainingSet, label
from raysurv.splits.shuffles import Pair, Shuffled
from raysurv.study.schema import SplitsSpec, Study
from raysurv.tables.source import Source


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


def make_splits(study: Study, cohort: Cohort, known: Sequence[str], balance: pd.DataFrame) -> Splits:
    """known: all ids of the clinical table, any of which a splits file may name. balance: see `Imbalance`."""
    spec, everyone = study.splits, np.arange(len(cohort))
    limits.require_at_most("inner folds", spec.inner, "splits.inner", "Lower it")
    if spec.file:
        read = read_splits(Source.find(study.cohort.root, spec.file), cohort, known)
        outer = {split: _Split(*pair, seed=(study.seed, split)) for split, pair in read.items()}
    else:
        splits = spec.repeats * (1 if spec.holdout else spec.outer)
        limits.require_at_most("outer splits", splits, "splits", "Lower splits.repeats or splits.outer")
        outer = dict(
            enumerate(_drawn(study, cohort) if spec.balance is None else _balanced(study, cohort, balance))
        )
    remedy = (
        f"Change {spec.file}"
        if spec.file
        else "Raise splits.holdout"
        if spec.holdout
        else "Lower splits.outer"
    )
    for number, split in outer.items():
        _require_a_pair(cohort, split.test, f"The test rows of {label(number)}", remedy)

    training = []
    remedy = "Change splits.inner_holdout" if spec.inner_holdout else "Lower splits.inner"
    for number, split in (outer | {ALL_ROWS: _Split(everyone, everyone[:0], (study.seed, ALL_ROWS))}).items():
        inner = []
        for i, (train, valid) in enumerate(_inner(spec, cohort, split)):
            _require_a_pair(cohort, valid, f"The rows of inner fold {i} of {label(number)}", remedy)
            _require_a_pair(cohort, train, f"The training rows of inner fold {i} of {label(number)}", remedy)
            inner.append(Fold(number, train, valid, seed_for(study.seed, number, i)))
        training.append(
            TrainingSet(tuple(inner), Fold(number, split.train, None, seed_for(study.seed, number)))
        )
    return Splits(training, {number: split.test for number, split in outer.items()})


@dataclass(frozen=True)
class _Split:
    """seed: what the inner folds are drawn from."""

    train: np.ndarray
    test: np.ndarray
    seed: tuple[int, int]


def _drawn(study: Study, cohort: Cohort, repeats: int = 0) -> Iterator[_Split]:
    spec, everyone, numbers = study.splits, np.arange(len(cohort)), count()
    for repeat in range(repeats or spec.repeats):
        groups = Shuffled(cohort, everyone, seed_for(study.seed, repeat))
        for pair in [groups.hold_out(spec.holdout)] if spec.holdout else groups.deal(spec.outer):
            yield _Split(*pair, (study.seed, next(numbers)))


def _inner(spec: SplitsSpec, cohort: Cohort, split: _Split) -> Iterator[Pair]:
    if not spec.inner_holdout:
        return Shuffled(cohort, split.train, seed_for(*split.seed, "inner")).deal(spec.inner)
    seeds = (seed_for(*split.seed, "inner", i) for i in range(spec.inner))
    return (Shuffled(cohort, split.train, seed).hold_out(spec.inner_holdout) for seed in seeds)


def _balanced(study: Study, cohort: Cohort, columns: pd.DataFrame) -> list[_Split]:
    """Of many hold-outs, those whose test rows and first inner training and validation rows differ least."""
    spec, imbalance = study.splits, Imbalance(cohort, columns)
    limits.require_at_most("shuffles", spec.shuffles, "splits.shuffles", "Lower it")

    def of(split: _Split) -> float:
        return imbalance.of([split.test, *next(_inner(spec, cohort, split))])

    return nsmallest(spec.repeats, _drawn(study, cohort, spec.shuffles), key=of)


def _require_a_pair(cohort: Cohort, rows: np.ndarray, what: str, remedy: str) -> None:
    time, event = cohort.time[rows], cohort.event[rows]
    strata = np.zeros(len(rows), int) if cohort.strata is None else cohort.strata[rows]
    first = np.full(strata.max(initial=0) + 1, np.inf)
    np.minimum.at(first, strata[event], time[event])
    if not ((time > first[strata]) | ((time == first[strata]) & ~event)).any():
        groups = len(np.unique(cohort.group))
        raise UserError(
            f"{what} ({len(rows)} rows, {event.sum()} events) hold no event that another row outlives, so C "
            f"cannot be computed on them. {remedy}, or find more data: the cohort has {cohort.event.sum()} "
            f"events and {groups} patients or groups to divide."
        )
