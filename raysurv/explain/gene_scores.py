"""Genes' scores, their shuffles, and the statistics of gene sets that are taken from them."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

Statistic = Callable[[np.ndarray, np.ndarray, csr_array], np.ndarray]
"""From some genes' scores (draws, some), all genes' scores negated and sorted (draws or 1, genes), and the sets
(sets, some), to (draws, sets)."""


def running_sum(scores: np.ndarray, rising: np.ndarray, sets: csr_array) -> np.ndarray:
    """The weighted Kolmogorov-Smirnov statistic. Genes with equal scores enter together, whatever their order."""
    genes, sizes, starts = rising.shape[1], np.diff(sets.indptr), sets.indptr[:-1]
    which, rising = np.repeat(np.arange(len(sizes)), sizes), np.broadcast_to(rising, (len(scores), genes))
    reached = np.stack([all_.searchsorted(own, "right") for all_, own in zip(rising, -scores, strict=True)])
    reached = np.sort(reached[:, sets.indices] + which * (genes + 1), axis=1) - which * (genes + 1)
    running = -np.take_along_axis(rising, reached - 1, 1).cumsum(1)
    before = np.pad(running, ((0, 0), (1, 0)))[:, starts]
    totals = running[:, sets.indptr[1:] - 1] - before
    hits = (running - before[:, which]) / np.where(totals > 0, totals, np.inf)[:, which]
    misses = (reached - (np.arange(len(which)) - starts[which] + 1)) / np.maximum(genes - sizes, 1)[which]
    return np.maximum.reduceat(hits - misses, starts, axis=1).clip(min=0)


def among_top(top: int) -> Statistic:
    """How many of the `top` genes a set holds. Ties with the last of them count too."""

    def overlap(scores: np.ndarray, rising: np.ndarray, sets: csr_array) -> np.ndarray:
        leading = (scores >= -rising[:, :top][:, -1:]) & (scores > 0)
        return (sets @ leading.T.astype(float)).T

    return overlap


class GeneScores:
    """Genes' scores, as the units' `weights` give them or when units of a kind trade weights.

    of_units: (genes, units). Where each gene is a unit, the sorted scores never change, and a shuffle need
    only be drawn for the genes that are asked about.
    """

    def __init__(self, weights: np.ndarray, kinds: np.ndarray, of_units: csr_array) -> None:
        self.weights, self.kinds, self.of_units = weights, kinds, of_units
        self.pools = {kind: weights[kinds == kind] for kind in np.unique(kinds)}
        self.one_each = of_units.nnz == len(np.unique(of_units.indices)) == of_units.shape[0] == len(weights)
        self.observed = self._scores(weights[None])
        self.rising = np.sort(-self.observed)

    def shuffled(
        self, genes: np.ndarray, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The first two arguments of a `Statistic`."""
        if self.one_each:
            return _rounded(self._drawn(self.of_units.indices[genes], count, rng)), self.rising
        scores = self._scores(self._drawn(np.arange(len(self.weights)), count, rng))
        return scores[:, genes], np.sort(-scores)

    def _drawn(self, units: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        drawn = np.empty((count, len(units)))
        for kind, pool in self.pools.items():
            own = np.flatnonzero(self.kinds[units] == kind)
            drawn[:, own] = [rng.choice(pool, len(own), replace=False) for _ in range(count)]
        return drawn

    def _scores(self, weights: np.ndarray) -> np.ndarray:
        return _rounded((self.of_units @ weights.T).T)


def _rounded(means: np.ndarray) -> np.ndarray:
    """So that equal means tie."""
    return np.ascontiguousarray(means, np.float32).astype(np.float64)
