"""Pearson's correlation, column by column."""

import numpy as np


def correlation(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of each column of a (rows, columns) with the same column of b. Zero where either is constant."""
    varies = (np.ptp(a, axis=0) > 0) & (np.ptp(b, axis=0) > 0)
    a, b = (x - x.mean(0, dtype=np.float64) for x in (a, b))
    return varies * (a * b).sum(0) / np.sqrt((a * a).sum(0) * (b * b).sum(0)).clip(min=1e-300)
