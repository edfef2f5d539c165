"""A forest as plain arrays, which any later version of scikit-learn leaves readable."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

Forest = dict[str, np.ndarray]
_CELLS = 100_000  # of trees × rows at a time


def forest_arrays(trees: Sequence[Any]) -> Forest:
    """The nodes of trees in scikit-learn's form, end to end. A leaf is its own child, and holds its last value."""
    roots = np.cumsum([0, *(len(tree.feature) for tree in trees[:-1])])
    children = [
        root
        + np.where(
            tree.children_left < 0, np.arange(len(tree.feature)), [tree.children_left, tree.children_right]
        )
        for tree, root in zip(trees, roots, strict=True)
    ]
    return {
        "roots": roots,
        "depth": np.array([max(tree.max_depth for tree in trees)]),
        "children": np.hstack(children).T.astype(np.int32, order="C"),
        "feature": np.concatenate([tree.feature.clip(min=0) for tree in trees]).astype(np.int32),
        "threshold": np.concatenate([tree.threshold for tree in trees]),
        "value": np.concatenate([tree.value[:, 0, -1] for tree in trees]),
    }


def descend(
    forest: Forest, node: np.ndarray, value_of: Callable[[np.ndarray], np.ndarray]
) -> Iterator[np.ndarray]:
    """The nodes at each depth, from `node` down to the leaves. value_of: each walker's value of a feature."""
    children = forest["children"].ravel()
    yield node
    for _ in range(forest["depth"][0]):
        right = value_of(forest["feature"].take(node)) > forest["threshold"].take(node)
        yield (node := children.take(2 * node + right))


def paths(forest: Forest, x: np.ndarray) -> Iterator[np.ndarray]:
    """(rows, trees) at each depth, for x (rows, features)."""
    cells, starts = x.ravel(), np.arange(len(x))[:, None] * x.shape[1]
    roots = np.broadcast_to(forest["roots"], (len(x), len(forest["roots"])))
    return descend(forest, roots, lambda feature: cells.take(starts + feature))


def forest_mean(forest: Forest, x: np.ndarray) -> np.ndarray:
    """The mean over trees of the leaf that each row of x (rows, features) falls in."""
    means = []
    for part in np.array_split(x, 1 + len(x) * len(forest["roots"]) // _CELLS):
        *_, leaves = paths(forest, part)
        means.append(forest["value"].take(leaves).mean(1))
    return np.concatenate(means)
