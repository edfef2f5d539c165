"""Steps that put features on a common scale. The scalers also fill missing cells with the median."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from raysurv.errors import UserError
from raysurv.features.step import Block, State, Step

if TYPE_CHECKING:
    from raysurv.cohort.cohort import Cohort

_KNOTS, _CELLS, _FEWEST_LINES = 64, 100_000, 16
_NORMAL_SCORES = np.array(
    [NormalDist().inv_cdf(halves / (2 * _KNOTS + 2)) for halves in range(1, 2 * _KNOTS + 2)], np.float32
)


def quantiles(values: np.ndarray, *levels: float) -> np.ndarray:
    """(levels, features): `np.nanquantile` down the rows, without its Python loop over the columns."""
    found = np.empty((len(levels), values.shape[1]), np.float32)
    for own in _spans(*values.shape[::-1]):
        ordered = values[:, own].T.copy()
        ordered.sort()
        place = np.multiply.outer(np.maximum((~np.isnan(ordered)).sum(1) - 1, 0), levels)
        low, high = (np.take_along_axis(ordered, end(place).astype(int), 1) for end in (np.floor, np.ceil))
        found[:, own] = np.nan_to_num(low + (high - low) * (place % 1)).T
    return found


def _spans(count: int, length: int) -> Iterator[slice]:
    """`count` lines of that length, as many at a time as stay in the cache."""
    step = max(_FEWEST_LINES, _CELLS // max(length, 1))
    return (slice(start, start + step) for start in range(0, count, step))


def _filled(values: np.ndarray, median: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), median, values)


class Scaler(Step):
    """Fills with `median`, clips to [`low`, `high`], subtracts `centre` and divides by `scale`."""

    def apply(self, state: State, block: Block) -> Block:
        values = _filled(block.values, state["median"])
        values.clip(state["low"], state["high"], out=values)
        values -= state["centre"]
        values /= np.where(state["scale"], state["scale"], 1)
        return block.holding(values)


@dataclass(frozen=True)
class Standard(Scaler):
    """Mean 0 and variance 1, after clipping at `clip` robust deviations from the median, if given.

    The robust deviation is the interquartile range / 1.349. Where that is zero, as for a rare
    mutation, it is the standard deviation.
    """

    clip: float | None = None

    def fit(self, block: Block, training: Cohort) -> State:
        lower, median, upper = quantiles(block.values, 0.25, 0.5, 0.75)
        values = _filled(block.values, median)
        reach = np.full_like(median, np.inf)
        if self.clip is not None:
            reach = self.clip * np.where(upper > lower, (upper - lower) / 1.349, values.std(0))
        low, high = median - reach, median + reach
        values.clip(low, high, out=values)
        return {"median": median, "low": low, "high": high, "centre": values.mean(0), "scale": values.std(0)}


@dataclass(frozen=True)
class MinMax(Scaler):
    """The training range becomes [0, 1]; other rows are clipped to it."""

    def fit(self, block: Block, training: Cohort) -> State:
        low, median, high = quantiles(block.values, 0, 0.5, 1)
        return {"median": median, "low": low, "high": high, "centre": low, "scale": high - low}


@dataclass(frozen=True)
class Symmetric(MinMax):
    """The training range becomes [−1, 1]."""

    def fit(self, block: Block, training: Cohort) -> State:
        state = super().fit(block, training)
        return state | {"centre": state["low"] + state["scale"] / 2, "scale": state["scale"] / 2}


@dataclass(frozen=True)
class Unscaled(Scaler):
    """Only fills the missing cells."""

    def fit(self, block: Block, training: Cohort) -> State:
        (median,) = quantiles(block.values, 0.5)
        zeros = np.zeros_like(median)
        return {
            "median": median,
            "low": zeros - np.inf,
            "high": zeros + np.inf,
            "centre": zeros,
            "scale": zeros + 1,
        }


@dataclass(frozen=True)
class Ranks(Scaler):
    """Each value's place among 64 training quantiles, as a normal score; ties share the middle of theirs."""

    def fit(self, block: Block, training: Cohort) -> State:
        knots = quantiles(block.values, *(np.arange(_KNOTS) + 0.5) / _KNOTS)
        state = {"knots": knots, "median": knots[_KNOTS // 2], "centre": np.zeros_like(knots[0])}
        return state | {"centre": self.apply(state, block).values.mean(0)}

    def apply(self, state: State, block: Block) -> Block:
        values = _filled(block.values, state["median"])
        for own in _spans(*values.shape):
            part = values[own]
            halves, passed = np.zeros(part.shape, np.uint8), np.empty(part.shape, bool)
            for knot in state["knots"]:
                halves += np.greater(part, knot, out=passed).view(np.uint8)
                halves += np.greater_equal(part, knot, out=passed).view(np.uint8)
            np.subtract(_NORMAL_SCORES.take(halves), state["centre"], out=part)
        return block.holding(values)


@dataclass(frozen=True)
class Together(Step):
    """Centres the features and divides all by one number, so that the weak stay weak. Their mean variance is 1."""

    def fit(self, block: Block, training: Cohort) -> State:
        return {"centre": block.values.mean(0), "scale": np.sqrt(block.values.var(0).mean(keepdims=True))}

    def apply(self, state: State, block: Block) -> Block:
        return block.holding((block.values - state["centre"]) / (state["scale"][0] or 1))


@dataclass(frozen=True)
class BetaValues(Unscaled):
    """Leaves methylation beta values as they are, and refuses anything else."""

    def fit(self, block: Block, training: Cohort) -> State:
        _require_within(block, 0, 1, "beta values between 0 and 1")
        state = super().fit(block, training)
        return state | {"low": state["centre"], "high": state["scale"]}


@dataclass(frozen=True)
class Squash(Step):
    """Maps standard scores into (0, 1), as targets for a cross-entropy.

    It is steeper than the normal quantile: with targets near a half, reconstruction gains too little
    against the KL term, and a VAE on few features ignores real factors.
    """

    def fit(self, block: Block, training: Cohort) -> State:
        return {}

    def apply(self, state: State, block: Block) -> Block:
        return block.holding(0.5 + 0.5 * np.tanh(1.5 * block.values))


@dataclass(frozen=True)
class Log(Step):
    """log(1 + x). Refuses a layer with negative values."""

    def fit(self, block: Block, training: Cohort) -> State:
        _require_within(block, 0, np.inf, "expression values of 0 or more")
        return {}

    def apply(self, state: State, block: Block) -> Block:
        return block.holding(np.log1p(block.values.clip(min=0)))


@dataclass(frozen=True)
class LogIfRaw(Step):
    """Puts raw abundances on the log scale, and leaves every other kind of layer alone.

    Raw means that no training value is negative and some exceed 100. If most non-zero values are also
    whole numbers, they are counts, and each row is first scaled to the training rows' median total.
    """

    def fit(self, block: Block, training: Cohort) -> State:
        highest = 0.0
        for slab in block.slabs():
            highest = np.fmax(highest, np.fmax.reduce(slab, None))
            if negative := np.fmin.reduce(slab, None) < 0:
                break
        raw = bool(highest > 100 and not negative)
        total = 0.0
        if raw:
            tallies = [((x > 0).sum(), ((x > 0) & (x == x.round())).sum()) for x in block.slabs()]
            positive, whole = np.sum(tallies, axis=0)
            total = (
                float(np.median(self._totals(block))) if 2 * whole > positive and len(block.names) > 1 else 0
            )
        return {"raw": np.array([raw]), "total": np.array([total], np.float32)}

    def apply(self, state: State, block: Block) -> Block:
        if not state["raw"][0]:
            return block
        values = block.values.clip(min=0)
        if state["total"][0]:
            values *= state["total"] / self._totals(block).clip(min=1)[:, None]
        return block.holding(np.log1p(values, out=values))

    @staticmethod
    def _totals(block: Block) -> np.ndarray:
        return np.sum([np.nansum(slab, 1, dtype=np.float64) for slab in block.slabs()], axis=0)


def _require_within(block: Block, low: float, high: float, expected: str) -> None:
    outside = (block.values < low) | (block.values > high)
    if outside.any():
        row, column = np.unravel_index(outside.argmax(), outside.shape)
        raise UserError(
            f'Layer "{block.layer}": feature "{block.names[column]}" holds {block.values[row, column]:g}, '
            f"but the paper's preprocessing needs {expected}. Set preprocess to robust."
        )
