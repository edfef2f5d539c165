"""The step that replaces features by the means of their Ward clusters."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from raysurv.features.step import Block, State, Step
from raysurv.stats.sums import squared_distances

if TYPE_CHECKING:
    from raysurv.cohort.cohort import Cohort

_AT_A_TIME = 512  # features whose distances to all later ones are found together


@dataclass(frozen=True)
class WardMeans(Step):
    """The state is the whole tree, so one fit serves every number of clusters."""

    MOST_FEATURES: ClassVar[int] = 20_000  # of one layer: the distances take features² of memory

    clusters: int

    def fit(self, block: Block, training: Cohort) -> State:
        from scipy.cluster.hierarchy import linkage

        if len(block.names) < 2:
            return {"merges": np.empty((0, 2), np.int64)}
        return {"merges": linkage(_distances(block.values.T), "ward")[:, :2].astype(np.int64)}

    def labels(self, state: State) -> np.ndarray:
        """Each feature's cluster, from 0. With too few features, each is its own."""
        features = len(state["merges"]) + 1
        root = np.arange(2 * features - 1)
        for merge in reversed(range(features - self.width(features))):
            root[state["merges"][merge]] = root[features + merge]
        return np.unique(root[:features], return_inverse=True)[1]

    def apply(self, state: State, block: Block) -> Block:
        labels = self.labels(state)
        sizes = np.bincount(labels)
        sums = np.add.reduceat(block.values[:, labels.argsort(kind="stable")], sizes.cumsum() - sizes, axis=1)
        return block.made(sums / sizes.astype(np.float32), "cluster")

    def fitted_as(self) -> Self:
        return replace(self, clusters=0)

    def width(self, features: int) -> int:
        return min(features, self.clusters)


def _distances(features: np.ndarray) -> np.ndarray:
    """Between the rows, as `pdist` lists them, without the square matrix that would take twice as much again."""
    features, count = features.astype(np.float64, order="C"), len(features)
    distances, end = np.empty(count * (count - 1) // 2), 0
    for start in range(0, count, _AT_A_TIME):
        for i, own in enumerate(squared_distances(features[start:], features[start : start + _AT_A_TIME]), 1):
            begin, end = end, end + len(own) - i
            distances[begin:end] = own[i:]
    return np.sqrt(distances.clip(min=0, out=distances), out=distances)
