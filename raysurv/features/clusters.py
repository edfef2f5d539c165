"""The step that replaces features by the means of their Ward clusters."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from raysurv.features.step import Block, State, Step

if TYPE_CHECKING:
    from raysurv.cohort.cohort import Cohort


@dataclass(frozen=True)
class WardMeans(Step):
    """The state is the whole tree, so one fit serves every number of clusters."""

    MOST_FEATURES: ClassVar[int] = 20_000  # of one layer: the distances take features² of memory

    clusters: int

    def fit(self, block: Block, training: Cohort) -> State:
        from scipy.cluster.hierarchy import linkage
        from scipy.spatial.distance import squareform

        if len(block.names) < 2:
            return {"merges": np.empty((0, 2), np.int64)}
        features = block.values.T.astype(np.float64)
        squared = features @ features.T
        lengths = squared.diagonal().copy()
        squared *= -2
        squared += lengths
        squared += lengths[:, None]
        distances = np.sqrt(squareform(squared, checks=False).clip(min=0))
        return {"merges": linkage(distances, "ward")[:, :2].astype(np.int64)}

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
