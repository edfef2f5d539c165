"""The step that replaces genes by the eigengenes of their co-expression modules, in the manner of WGCNA."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from raysurv.features.projections import Projection
from raysurv.features.step import Block, State
from raysurv.stats.axes import principal_axes

if TYPE_CHECKING:
    from raysurv.cohort.cohort import Cohort

_POWER, _SMALLEST = 6, 10


@dataclass(frozen=True)
class Eigengenes(Projection):
    """The first principal component of each of the `components` largest modules."""

    MOST_FEATURES: ClassVar[int] = 3_000  # the overlap takes features² of memory and features³ of time

    def fit(self, block: Block, training: Cohort) -> State:
        centre, spread = block.values.mean(0), block.values.std(0)
        spread[spread == 0] = np.inf
        scores = (block.values - centre) / spread
        modules = sorted(_modules(scores), key=len, reverse=True)[: self.components]
        axes = np.zeros((len(centre), len(modules)), np.float32)
        for column, genes in zip(axes.T, modules, strict=True):
            column[genes] = principal_axes(scores[:, genes], 1)[:, 0] / spread[genes] / len(genes) ** 0.5
        return {"centre": centre, "axes": axes}


def _modules(scores: np.ndarray) -> list[list[int]]:
    """Branches of the average-linkage tree on topological overlap.

    A branch becomes a module when it meets another, and both have enough genes. Whatever joins the tree
    above a module belongs to none.
    """
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import squareform

    rows, genes = scores.shape
    if genes < 4:
        return [[gene] for gene in range(genes)]
    adjacency = (scores.T @ scores / rows).clip(-1, 1) ** _POWER
    adjacency[adjacency < 1e-15] = 0  # their products would be denormal, and slow
    np.fill_diagonal(adjacency, 0)
    degree = adjacency.sum(0)
    overlap = (adjacency.T @ adjacency + adjacency) / (np.minimum.outer(degree, degree) + 1 - adjacency)
    merges = linkage(1 - squareform(overlap, checks=False).astype(np.float64), "average")[:, :2].astype(int)

    smallest, modules = min(_SMALLEST, max(2, genes // 10)), []
    branches: list[list[int] | None] = [[gene] for gene in range(genes)]  # None: it holds a module already
    for first, second in merges:
        one, other = branches[first], branches[second]
        if one is not None and other is not None and min(len(one), len(other)) < smallest:
            branches.append(one + other)
        else:
            modules += [branch for branch in (one, other) if branch is not None and len(branch) >= smallest]
            branches.append(None)
    return modules or [list(range(genes))]
