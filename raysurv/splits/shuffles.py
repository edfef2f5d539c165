"""Random divisions of some rows, stratified by event, that never part a group."""

from collections.abc import Iterator

import numpy as np

from raysurv.cohort.cohort import Cohort

Pair = tuple[np.ndarray, np.ndarray]
"""The rows that stay, and the rows that are held out."""


class Shuffled:
    """The groups among `rows` in random order, with their events and sizes."""

    def __init__(self, cohort: Cohort, rows: np.ndarray, seed: int) -> None:
        _, first, group = np.unique(cohort.group[rows], return_index=True, return_inverse=True)
        order = first.argsort()[np.random.RandomState(seed).permutation(len(first))]
        self.rows, self.group = rows, order.argsort()[group]
        self.events, self.sizes = np.bincount(self.group, cohort.event[rows]), np.bincount(self.group)

    def deal(self, folds: int) -> Iterator[Pair]:
        """The largest groups first, each to the fold that is shortest of its kind."""
        events, sizes, fold_of = [0.0] * folds, [0] * folds, np.empty_like(self.sizes)
        for group in np.lexsort((-self.sizes, -self.events)):
            own = self.events[group]
            fold_of[group] = fold = min(range(folds), key=lambda k: (events[k] if own else 0, sizes[k]))
            events[fold] += own
            sizes[fold] += self.sizes[group]
        return (self._parted(fold_of == fold) for fold in range(folds))

    def hold_out(self, share: float) -> Pair:
        """That share of the rows in groups with events, and of those in groups without."""
        held = np.empty(len(self.sizes), bool)
        for kind in (self.events > 0, self.events == 0):
            sizes = self.sizes[kind]
            held[kind] = sizes.cumsum() - sizes / 2 <= share * sizes.sum()
        return self._parted(held)

    def _parted(self, held: np.ndarray) -> Pair:
        return self.rows[~held[self.group]], self.rows[held[self.group]]
