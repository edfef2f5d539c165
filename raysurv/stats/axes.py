"""Principal axes, from the smaller of a matrix's two Gram matrices."""

import numpy as np

_NEGLIGIBLE = 1e-10  # of the first axis's variance
_LARGE = 1_500  # rows of a Gram matrix, above which a few axes are found sooner by iterating


def principal_axes(x: np.ndarray, most: int) -> np.ndarray:
    """(features, axes): up to `most` right singular vectors of x (rows, features), the strongest first.

    Each is turned so that its loadings sum to a positive number.
    """
    x, wide = x.astype(np.float64), len(x) < x.shape[1]
    gram = x @ x.T if wide else x.T @ x
    values, vectors = (part[..., ::-1][..., :most] for part in _top_of(gram, most))
    kept = max(1, (values > _NEGLIGIBLE * values[0]).sum())
    axes = x.T @ vectors[:, :kept] / np.sqrt(values[:kept].clip(min=1e-300)) if wide else vectors[:, :kept]
    return axes * np.where(axes.sum(0) < 0, -1, 1)


def _top_of(gram: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """At least the `most` largest eigenvalues, rising, and their vectors. Both ways reach rounding error."""
    from scipy.linalg import blas, eigh

    if len(gram) > max(_LARGE, 40 * most) and gram.trace():
        from scipy.sparse.linalg import LinearOperator, eigsh

        product = LinearOperator(gram.shape, lambda v: blas.dsymv(1.0, gram.T, v), dtype=gram.dtype)
        return eigsh(product, most, which="LA", v0=np.random.default_rng(0).normal(size=len(gram)), tol=1e-10)
    return eigh(gram, subset_by_index=(len(gram) - most, len(gram) - 1) if 4 * most < len(gram) else None)
