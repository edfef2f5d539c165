"""The spread of each feature in a cohort: to tell when new values are unlike it, and to map one onto another."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from raysurv.cohort.cohort import Cohort, Layer
from raysurv.features.scalers import quantiles
from raysurv.features.step import Block
from raysurv.storage.arrays import Arrays, nest, unnest

_LEVELS = [NormalDist().cdf(z) for z in np.linspace(-2.5, 2.5, 21)]
_LOWER, _MEDIAN, _UPPER = 6, 10, 14  # places among the levels: the median, and a deviation to either side
_MOST_ROWS = 2000


@dataclass(frozen=True)
class Spread:
    """knots: (levels, features), each feature's quantiles from 0.6% to 99.4%."""

    names: np.ndarray
    knots: np.ndarray

    @classmethod
    def of(cls, layer: Layer) -> Self:
        rows = layer.row[layer.present]
        block = Block("", layer.values, layer.names, rows=rows[:: 1 + len(rows) // _MOST_ROWS])
        parts = [np.where(np.isnan(x).all(0), np.nan, quantiles(x, *_LEVELS)) for x in block.slabs()]
        return cls(layer.names, np.hstack(parts))

    def take(self, features: np.ndarray) -> Self:
        return type(self)(self.names[features], self.knots[:, features])

    @property
    def median(self) -> np.ndarray:
        return self.knots[_MEDIAN]

    @property
    def width(self) -> np.ndarray:
        return self.knots[_UPPER] - self.knots[_LOWER]

    def outside(self, values: np.ndarray) -> np.ndarray:
        """For each row of (rows, features), the share of its measured values that lie beyond the outer knots."""
        beyond = (values < self.knots[0]) | (values > self.knots[-1])
        return beyond.sum(1) / np.maximum((~np.isnan(values)).sum(1), 1)

    def onto(self, other: "Spread", values: np.ndarray) -> np.ndarray:
        """Gives each value the same quantile in `other` as it has here. Tied knots share the middle of theirs."""
        places, mapped = np.arange(len(_LEVELS), dtype=float), np.empty(values.shape[::-1], np.float32)
        for i, (x, own, new) in enumerate(zip(values.T, self.knots.T, other.knots.T, strict=True)):
            place = (np.interp(x, own, places) + np.interp(-x, -own[::-1], places[::-1])) / 2
            mapped[i] = np.where(np.isnan(own[0]), np.nan, np.interp(place, places, new))
        return mapped.T


@dataclass(frozen=True)
class Profile:
    """ranges: the lowest and highest value of each numeric covariate."""

    layers: dict[str, Spread]
    ranges: Arrays

    @classmethod
    def of(cls, cohort: Cohort) -> Self:
        numbers = cohort.covariates.select_dtypes("number")
        ranges = {str(name): np.array([column.min(), column.max()]) for name, column in numbers.items()}
        return cls({name: Spread.of(layer) for name, layer in cohort.layers.items()}, ranges)

    def to_arrays(self) -> Arrays:
        arrays = nest("ranges", self.ranges)
        for name, spread in self.layers.items():
            arrays |= {f"names/{name}": spread.names, f"knots/{name}": spread.knots}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        layers = {
            name: Spread(names, arrays[f"knots/{name}"]) for name, names in unnest("names", arrays).items()
        }
        return cls(layers, unnest("ranges", arrays))
