"""Reducers that are not linear. Each places a row by itself, against what it learnt from the training rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from raysurv.features.projections import Projection
from raysurv.features.step import Block, Reducer, State
from raysurv.stats.axes import principal_axes
from raysurv.stats.sums import Columns, squared_distances

if TYPE_CHECKING:
    from raysurv.cohort.cohort import Cohort

_MOST_ANCHORS, _ROUNDS = 1_000, 50
_CELLS = 50_000  # of the rows that are iterated together, so that they stay in the cache


def _anchors(block: Block) -> np.ndarray:
    """The training rows that new rows are compared with; of many, an even sample."""
    return block.values[:: 1 + (len(block) - 1) // _MOST_ANCHORS]


@dataclass(frozen=True)
class KernelPca(Reducer):
    """With a Gaussian kernel, whose gamma is 1 / the features' summed variance."""

    def fit(self, block: Block, training: Cohort) -> State:
        from sklearn.decomposition import KernelPCA

        state = {
            "anchors": _anchors(block),
            "gamma": 1 / block.values.var(0).sum(keepdims=True).clip(min=1e-12),
        }
        kernel = np.exp(-state["gamma"] * self.sums(state, state["anchors"], slice(None)))
        fitted = KernelPCA(self.components, kernel="precomputed", eigen_solver="dense", remove_zero_eig=True)
        fitted.fit(kernel)
        axes = fitted.eigenvectors_ / np.sqrt(fitted.eigenvalues_)
        return state | {"centre": kernel.mean(0), "axes": axes - axes.mean(0)}

    def sums(self, state: State, values: np.ndarray, columns: Columns) -> np.ndarray:
        return squared_distances(state["anchors"], values, columns)

    def finish(self, state: State, sums: np.ndarray) -> np.ndarray:
        kernel = sums * -state["gamma"]
        return np.exp(kernel, out=kernel) @ state["axes"] - state["centre"] @ state["axes"]


@dataclass(frozen=True)
class Mds(Projection):
    """Metric scaling by SMACOF, from PCA. A row is placed by the same iteration, with the anchors held still."""

    def fit(self, block: Block, training: Cohort) -> State:
        from sklearn.manifold import smacof

        anchors = _anchors(block)
        centre = anchors.mean(0)
        axes = principal_axes(anchors - centre, self.components)
        distances = np.sqrt(squared_distances(anchors, anchors).clip(min=0)) * (1 - np.eye(len(anchors)))
        start = (anchors - centre) @ axes
        places = smacof((distances + distances.T) / 2, init=start, n_init=1, max_iter=_ROUNDS)[0]
        return {"anchors": anchors, "places": places - places.mean(0), "centre": centre, "axes": axes}

    def sums(self, state: State, values: np.ndarray, columns: Columns) -> np.ndarray:
        """The squared distances to the anchors, then the place to start from."""
        return np.hstack(
            [squared_distances(state["anchors"], values, columns), super().sums(state, values, columns)]
        )

    def finish(self, state: State, sums: np.ndarray) -> np.ndarray:
        return np.vstack([self._placed(state["places"].astype(np.float64), part) for part in _parts(sums)])

    @staticmethod
    def _placed(places: np.ndarray, sums: np.ndarray) -> np.ndarray:
        wanted, at = np.sqrt(sums[:, : len(places)].clip(min=0)), sums[:, len(places) :]
        floor = 1e-6 * (1 + wanted.mean(1, keepdims=True))
        for _ in range(_ROUNDS):
            stretch = squared_distances(places, at)
            stretch += floor
            np.divide(wanted, np.sqrt(stretch, out=stretch), out=stretch)
            at = at * stretch.mean(1, keepdims=True) - stretch @ places / len(places)
        return at


@dataclass(frozen=True)
class Nmf(Reducer):
    """Non-negative factors of the values above each feature's training minimum."""

    def fit(self, block: Block, training: Cohort) -> State:
        from sklearn.decomposition import non_negative_factorization

        low, components = block.values.min(0), min(self.components, *block.values.shape)
        _, factors, _ = non_negative_factorization(
            block.values - low,
            n_components=components,
            init="nndsvda",
            tol=0,
            max_iter=_ROUNDS,
            random_state=0,
        )
        return {"low": low, "factors": factors}

    def sums(self, state: State, values: np.ndarray, columns: Columns) -> np.ndarray:
        return (values - state["low"][columns]).clip(min=0) @ state["factors"][:, columns].T.astype(
            np.float64
        )

    def finish(self, state: State, sums: np.ndarray) -> np.ndarray:
        """Coordinate descent, for a fixed number of rounds: a stopping rule would let other rows decide."""
        factors = state["factors"].astype(np.float64)
        gram = factors @ factors.T
        own = np.where(gram.diagonal() > 0, gram.diagonal(), np.inf)[:, None]
        others, found = (gram - np.diag(gram.diagonal())) / own, []
        for part in _parts(sums):
            alone, loads = np.ascontiguousarray(part.T / own), np.zeros(part.shape[::-1])
            for k in [*range(len(gram))] * _ROUNDS:
                np.maximum(alone[k] - others[k] @ loads, 0, out=loads[k])
            found.append(loads.T)
        return np.vstack(found)


def _parts(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, 1 + rows.size // _CELLS)
