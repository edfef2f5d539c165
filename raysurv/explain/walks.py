"""A forest's margin for edited copies of some rows. Only a walk that meets an edited column is taken again."""

import numpy as np
from scipy.sparse import csr_array

from raysurv.stats.trees import Forest, descend, paths


class Walks:
    """A walk is one row of x (columns, rows) down one tree, numbered row × trees + tree."""

    def __init__(self, forest: Forest, x: np.ndarray) -> None:
        self.forest, self.x = forest, x
        nodes = np.stack([node.ravel() for node in paths(forest, x.T)])
        depth, walk = np.nonzero(nodes[:-1] != nodes[1:])
        met = forest["feature"][nodes[depth, walk]], walk
        self.meeting = csr_array((np.ones(len(walk), bool), met), (len(x), nodes.shape[1]))
        self.leaves = forest["value"][nodes[-1]]
        self.margin = self.leaves.reshape(x.shape[1], -1).mean(1)

    def margins(self, places: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """(copies × rows,), with `changes` (places, copies × rows) added to the columns `places`."""
        rows, roots = self.x.shape[1], self.forest["roots"]
        edited = np.count_nonzero(changes.reshape(len(places), -1, rows), axis=2).T > 0
        copy, walk = (csr_array(edited) @ self.meeting[places]).nonzero()
        row, tree = np.divmod(walk, len(roots))
        slots, own = np.full(len(self.x), -1), copy * rows + row
        slots[places] = np.arange(len(places))

        def value_of(feature: np.ndarray) -> np.ndarray:
            values, slot = self.x[feature, row], slots.take(feature)
            changed = np.flatnonzero(slot >= 0)
            values[changed] += changes[slot[changed], own[changed]]
            return values

        *_, leaves = descend(self.forest, roots[tree], value_of)
        gains = np.bincount(own, self.forest["value"][leaves] - self.leaves[walk], changes.shape[1])
        return np.tile(self.margin, len(edited)) + gains / len(roots)
