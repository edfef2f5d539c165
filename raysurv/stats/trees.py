"""A forest as plain arrays, which any later version of scikit-learn leaves readable."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_CELLS = 100_000  # of trees × rows at a time


def forest_arrays(estimators: Sequence[Any]) -> dict[str, np.ndarray]:
    """The nodes of scikit-learn's trees, end to end. A leaf is its own child, and holds its last value."""
    trees = [estimator.tree_ for estimator in estimators]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    children = [
        root
        + np.where(
            tree.children_left < 0, np.arange(tree.node_count), [tree.children_left, tree.children_right]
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


def forest_mean(forest: dict[str, np.ndarray], x: np.ndarray) -> np.ndarray:
    """The mean over trees of the leaf that each row of x (rows, features) falls in."""
    means, children = [], forest["children"].ravel()
    for part in np.array_split(x, 1 + len(x) * len(forest["roots"]) // _CELLS):
        cells, starts = part.ravel(), np.arange(len(part))[:, None] * x.shape[1]
        node = np.broadcast_to(forest["roots"], (len(part), len(forest["roots"])))
        for _ in range(forest["depth"][0]):
            right = cells.take(starts + forest["feature"].take(node)) > forest["threshold"].take(node)
            node = children.take(2 * node + right)
        means.append(forest["value"].take(node).mean(1))
    return np.concatenate(means)
