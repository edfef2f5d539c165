"""Steps that choose features without looking at the outcome."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from raysurv.errors import UserError
from raysurv.features.step import Block, State, Step

if TYPE_CHECKING:
    from raysurv.cohort.cohort import Cohort


def moments(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's mean and variance. The variance is 0 if over half of its cells are missing."""
    means, variances = [], []
    for slab in block.slabs():
        missing = np.isnan(slab)
        count = np.maximum(len(slab) - missing.sum(0), 1)
        low = np.fmin.reduce(slab, 0)
        above = slab - low  # exactly zero for a constant
        above[missing] = 0
        mean = above.sum(0, dtype=np.float64) / count
        variance = np.einsum("ij,ij->j", above, above, dtype=np.float64) / count - mean**2
        means.append(mean + low)
        variances.append(np.where(2 * count >= len(slab), variance, 0))
    return np.concatenate(means), np.concatenate(variances)


def highest(values: np.ndarray, count: int) -> np.ndarray:
    """The places of the `count` highest values, in their original order."""
    return np.sort(np.argsort(-values, kind="stable")[:count])


class Selection(Step):
    """A step whose state is the `columns` that it keeps."""

    def apply(self, state: State, block: Block) -> Block:
        return block.keep(state["columns"])


@dataclass(frozen=True)
class MostVariable(Selection):
    """Drops constant and mostly missing features, then all but the `limit` with the highest variance."""

    limit: int

    def fit(self, block: Block, training: Cohort) -> State:
        _, variance = moments(block)
        return {"columns": highest(variance, min(self.limit, int((variance > 0).sum())))}

    def width(self, features: int) -> int:
        return min(features, self.limit)


@dataclass(frozen=True)
class MinVariance(Selection):
    """Drops features under a variance. Refuses a layer of which under a tenth is left."""

    floor: float

    def fit(self, block: Block, training: Cohort) -> State:
        columns = np.flatnonzero(moments(block)[1] >= self.floor)
        if 10 * len(columns) < len(block.names):
            raise UserError(
                f'Layer "{block.layer}": the paper\'s filter (variance of {self.floor} or more) leaves '
                f"{len(columns)} of {len(block.names)} features, so it does not suit these values. "
                "Set preprocess to robust."
            )
        return {"columns": columns}


@dataclass(frozen=True)
class DropLowest(Selection):
    """Drops a share of the features by lowest mean, then a share of the rest by lowest variance."""

    by_mean: float
    by_variance: float

    def fit(self, block: Block, training: Cohort) -> State:
        mean, variance = moments(block)
        columns = highest(mean, round(len(mean) * (1 - self.by_mean)))
        return {"columns": columns[highest(variance[columns], round(len(columns) * (1 - self.by_variance)))]}


@dataclass(frozen=True)
class AboveVariance(Selection):
    """Drops features under a variance that the study names."""

    floor: float

    def fit(self, block: Block, training: Cohort) -> State:
        variance = moments(block)[1]
        if variance.max() < self.floor:
            raise UserError(
                f'Layer "{block.layer}": no feature has a variance of {self.floor:g} or more; the highest is '
                f"{variance.max():.3g}. Lower {block.layer}.min_variance."
            )
        return {"columns": np.flatnonzero(variance >= self.floor)}


@dataclass(frozen=True)
class MostlyMeasured(Step):
    """Drops features with over `missing` of their cells missing. In expression, zeros count as missing.

    A layer is expression if no training value is negative and some exceed 1.
    """

    missing: float

    def fit(self, block: Block, training: Cohort) -> State:
        values = block.values
        expression = np.fmin.reduce(values, None) >= 0 and np.fmax.reduce(values, None) > 1
        absent = np.isnan(values) | (expression & (values == 0))
        return {
            "columns": np.flatnonzero(absent.mean(0) <= self.missing),
            "expression": np.array([expression]),
        }

    def apply(self, state: State, block: Block) -> Block:
        kept = block.keep(state["columns"])
        return kept.holding(np.where(state["expression"] & (kept.values == 0), np.nan, kept.values))
