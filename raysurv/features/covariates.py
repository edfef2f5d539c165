"""Clinical covariates as numbers: standardised if numeric, one column per level if not."""

import numpy as np
import pandas as pd

from raysurv.features.step import State

RARE_BELOW = 5


def fit_covariates(table: pd.DataFrame) -> State:
    """Numeric columns keep (median, mean, deviation); others their levels seen in 5 rows or more."""
    state = {}
    for name, column in table.items():
        if pd.api.types.is_numeric_dtype(column):
            median = column.median() if column.notna().any() else 0.0
            filled = column.fillna(median)
            state[f"number/{name}"] = np.array([median, filled.mean(), filled.std(ddof=0) or 1.0])
        else:
            counts = column.value_counts()
            levels = counts[counts >= RARE_BELOW].sort_index()
            state[f"levels/{name}"] = levels.index.to_numpy(dtype=str)
            state[f"shares/{name}"] = levels.to_numpy() / max(counts.sum(), 1)
    return state


def encode_covariates(state: State, table: pd.DataFrame) -> np.ndarray:
    """(columns, rows), centred. A missing, rare or unseen level counts as the average patient's."""
    parts = []
    for name, column in table.items():
        if f"number/{name}" in state:
            median, mean, deviation = state[f"number/{name}"]
            parts.append((column.fillna(median).to_numpy(float)[None] - mean) / deviation)
        else:
            is_level = state[f"levels/{name}"][:, None] == column.to_numpy(dtype=object, na_value=None)
            parts.append((is_level - state[f"shares/{name}"][:, None]) * is_level.any(0))
    return np.concatenate(parts).astype(np.float32)
