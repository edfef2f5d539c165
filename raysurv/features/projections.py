"""Steps that replace features by linear combinations of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from raysurv.features.step import Block, Reducer, State
from raysurv.stats.axes import principal_axes
from raysurv.stats.cox import CoxRegression
from raysurv.stats.sums import Columns

if TYPE_CHECKING:
    from raysurv.cohort.cohort import Cohort


class Projection(Reducer):
    """Subtracts `centre`, and multiplies by `axes` (features, components)."""

    def sums(self, state: State, values: np.ndarray, columns: Columns) -> np.ndarray:
        return (values - state["centre"][columns]) @ state["axes"][columns]


@dataclass(frozen=True)
class Pca(Projection):
    def fit(self, block: Block, training: Cohort) -> State:
        centre = block.values.mean(0)
        return {"centre": centre, "axes": principal_axes(block.values - centre, self.components).astype("f")}


@dataclass(frozen=True)
class Svd(Projection):
    """Truncated SVD: PCA without centring."""

    def fit(self, block: Block, training: Cohort) -> State:
        axes = principal_axes(block.values, self.components).astype("f")
        return {"centre": np.zeros_like(axes[:, 0]), "axes": axes}


@dataclass(frozen=True)
class Pls(Projection):
    """Partial least squares on the martingale residuals, which stand for a censored outcome."""

    def fit(self, block: Block, training: Cohort) -> State:
        import warnings

        from sklearn.cross_decomposition import PLSRegression

        target = CoxRegression(training.time, training.event, training.strata).residuals()
        components = max(1, min(self.components, len(block) - 1, len(block.names)))
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # nothing was left to explain
            pls = PLSRegression(components, scale=False).fit(block.values.astype(np.float64), target)
        axes = pls.x_rotations_[:, : max(1, len(pls.n_iter_))]
        return {"centre": block.values.mean(0), "axes": axes.astype("f")}
