"""Sums over a matrix's columns, which need not be taken again for the columns that a copy leaves as they were."""

from collections.abc import Callable
from typing import Any

import numpy as np

Columns = np.ndarray | slice
Term = Callable[[np.ndarray, Columns], np.ndarray]
"""From the values (rows, some columns), and which columns they are, to those columns' part of the sums (rows, k)."""


def over_columns(term: Term, x: Any) -> np.ndarray:
    """(rows, k). x: (columns, rows), or edited copies of such a matrix, which know how to sum themselves."""
    return term(x.T, slice(None)) if isinstance(x, np.ndarray) else x.summed(term)


def squared_distances(anchors: np.ndarray, values: np.ndarray, columns: Columns = slice(None)) -> np.ndarray:
    """(rows, anchors), in float64: a `Term`, given the anchors. Rounding can leave a zero slightly negative."""
    values = values.astype(np.float64, copy=False)
    anchors = anchors[:, columns].astype(np.float64, copy=False)
    squared = -2 * values @ anchors.T if len(values) < len(anchors) else values @ (-2 * anchors.T)
    squared += np.einsum("ij,ij->i", values, values)[:, None]
    squared += np.einsum("ij,ij->i", anchors, anchors)
    return squared
