"""Reducers that are not linear. Each places a row by itself, against what it learnt from the training rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from raysurv.features.step import Block, Reducer, State
from raysurv.stats.axes import principal_axes

if TYPE_CHECKING:
    from raysurv.cohort.cohort import Cohort

_MOST_ANCHORS, _ROUNDS = 1_000, 50


def _anchors(block: Block) -> np.ndarray:
    """The training rows that new rows are compared with; of many, an even sample."""
    return block.values[:: 1 + (len(block) - 1) // _MOST_ANCHORS]


def _squared_distances(rows: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    rows, anchors = rows.astype(np.float64), anchors.astype(np.float64)
    return ((rows**2).sum(1)[:, None] - 2 * rows @ anchors.T + (anchors**2).sum(1)).clip(min=0)


@dataclass(frozen=True)
class KernelPca(Reducer):
    """With a Gaussian kernel, whose gamma is 1 / the features' summed variance."""

    def fit(self, block: Block, training: Cohort) -> State:
        from sklearn.decomposition import KernelPCA

        state = {
            "anchors": _anchors(block),
            "gamma": 1 / block.values.var(0).sum(keepdims=True).clip(min=1e-12),
        }
        kernel = self._kernel(state, state["anchors"])
        fitted = KernelPCA(self.components, kernel="precomputed", eigen_solver="dense", remove_zero_eig=True)
        fitted.fit(kernel)
        axes = fitted.eigenvectors_ / np.sqrt(fitted.eigenvalues_)
        return state | {"centre": kernel.mean(0), "axes": axes - axes.mean(0)}

    def apply(self, state: State, block: Block) -> Block:
        return block.made((self._kernel(state, block.values) - state["centre"]) @ state["axes"], "component")

    @staticmethod
    def _kernel(state: State, rows: np.ndarray) -> np.ndarray:
        return np.exp(-state["gamma"] * _squared_distances(rows, state["anchors"]))


@dataclass(frozen=True)
class Mds(Reducer):
    """Metric scaling by SMACOF, from PCA. A row is placed by the same iteration, with the anchors held still."""

    def fit(self, block: Block, training: Cohort) -> State:
        from sklearn.manifold import smacof

        anchors = _anchors(block)
        centre = anchors.mean(0)
        axes = principal_axes(anchors - centre, self.components)
        distances = np.sqrt(_squared_distances(anchors, anchors)) * (1 - np.eye(len(anchors)))
        start = (anchors - centre) @ axes
        places = smacof((distances + distances.T) / 2, init=start, n_init=1, max_iter=_ROUNDS)[0]
        return {"anchors": anchors, "places": places - places.mean(0), "centre": centre, "axes": axes}

    def apply(self, state: State, block: Block) -> Block:
        wanted, places = np.sqrt(_squared_distances(block.values, state["anchors"])), state["places"]
        at = (block.values - state["centre"]) @ state["axes"]
        for _ in range(_ROUNDS):
            stretch = wanted / np.sqrt(
                _squared_distances(at, places) + 1e-6 * (1 + wanted.mean(1, keepdims=True))
            )
            at = at * stretch.mean(1, keepdims=True) - stretch @ places / len(places)
        return block.made(at, "component")


@dataclass(frozen=True)
class Nmf(Reducer):
    """Non-negative factors of the values above each feature's training minimum."""

    def fit(self, block: Block, training: Cohort) -> State:
        low, components = block.values.min(0), min(self.components, *block.values.shape)
        return {"low": low, "factors": _factorise(block.values - low, components, init="nndsvda")[1]}

    def apply(self, state: State, block: Block) -> Block:
        above, factors = (block.values - state["low"]).clip(min=0), state["factors"].astype(np.float64)
        if not len(above):  # no row has the layer, and the library refuses an empty matrix
            return block.made(above @ factors.T, "component")
        loads = _factorise(above.astype(np.float64), len(factors), H=factors, update_H=False)[0]
        return block.made(loads, "component")


def _factorise(x: np.ndarray, components: int, **how: object) -> tuple[np.ndarray, np.ndarray]:
    """A fixed number of rounds: a stopping rule would make one row's result depend on the others."""
    from sklearn.decomposition import non_negative_factorization

    return non_negative_factorization(
        x, n_components=components, tol=0, max_iter=_ROUNDS, random_state=0, **how
    )[:2]
