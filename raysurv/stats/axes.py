"""Principal axes, from the smaller of a matrix's two Gram matrices."""

import numpy as np

_NEGLIGIBLE = 1e-10  # of the first axis's variance


def principal_axes(x: np.ndarray, most: int) -> np.ndarray:
    """(features, axes): up to `most` right singular vectors of x (rows, features), the strongest first.

    Each is turned so that its loadings sum to a positive number.
    """
    from scipy.linalg import eigh

    x, wide = x.astype(np.float64), len(x) < x.shape[1]
    gram = x @ x.T if wide else x.T @ x
    top = (len(gram) - most, len(gram) - 1) if 4 * most < len(gram) else None
    values, vectors = (part[..., ::-1][..., :most] for part in eigh(gram, subset_by_index=top))
    kept = max(1, (values > _NEGLIGIBLE * values[0]).sum())
    axes = x.T @ vectors[:, :kept] / np.sqrt(values[:kept].clip(min=1e-300)) if wide else vectors[:, :kept]
    return axes * np.where(axes.sum(0) < 0, -1, 1)
