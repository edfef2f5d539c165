"""The step that averages CpG sites into their islands."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from raysurv.features.step import Block, State, Step

if TYPE_CHECKING:
    from raysurv.cohort.cohort import Cohort


@dataclass(frozen=True)
class IslandMeans(Step):
    """The mean of each island's measured sites. A feature in no island stays as it is."""

    def fit(self, block: Block, training: Cohort) -> State:
        own = [training.islands.get(name, name) for name in block.names.tolist()]
        names, labels = np.unique(own, return_inverse=True)
        return {"names": names, "labels": labels}

    def labels(self, state: State) -> np.ndarray:
        return state["labels"]

    def apply(self, state: State, block: Block) -> Block:
        from scipy.sparse import csr_array

        labels = state["labels"]
        members = csr_array((np.ones(len(labels), np.float32), (labels, np.arange(len(labels)))))
        means = np.empty((len(block), len(state["names"])), np.float32)
        for rows in np.array_split(np.arange(len(block)), 1 + len(block) * len(labels) // 4_000_000):
            values = block.matrix[rows if block.rows is None else block.rows[rows]].T
            with np.errstate(invalid="ignore"):  # an island with no measured site is missing
                means[rows] = (members @ np.nan_to_num(values) / (members @ ~np.isnan(values))).T
        return Block(block.layer, means, state["names"])
