"""AnnData's .h5ad files, read by their published layout: the anndata package would hold pandas back."""

from typing import Any

import numpy as np
import pyarrow as pa

from raysurv import limits
from raysurv.errors import UserError
from raysurv.tables.columnar import Columnar
from raysurv.tables.source import Source


def open_h5ad(source: Source, *, samples_only: bool) -> Columnar:
    """`obs`; or else `var`, followed by `X` as a column for each sample."""
    try:
        import h5py
    except ImportError:
        raise UserError(f'{source.name}: reading .h5ad needs an extra: pip install ".[h5ad]".') from None
    try:
        with h5py.File(source.file()) as file:
            names, columns = _frame(file["obs"])
            if not samples_only:
                samples = columns[0].to_pylist()
                names, columns = _frame(file["var"])
                limits.require_matrix_size(len(samples), len(columns[0]), source.name)
                names, columns = [*names, *samples], [*columns, *map(pa.array, _dense(file["X"]))]
    except (OSError, KeyError) as error:
        raise UserError(
            f"{source.name}: this is not an AnnData file with obs, var and X ({error}). Save it again with "
            "anndata 0.8 or newer."
        ) from None
    return Columnar(source.name, pa.table(columns, names))


def _frame(group: Any) -> tuple[list[str], list[pa.Array]]:
    names = [group.attrs["_index"], *group.attrs["column-order"]]
    return ["" if name == "_index" else name for name in names], [_column(group[name]) for name in names]


def _column(node: Any) -> pa.Array:
    kind = node.attrs["encoding-type"]
    if kind == "categorical":
        codes = node["codes"][:]
        return _column(node["categories"]).take(pa.array(codes, mask=codes < 0))
    values, mask = (node["values"], node["mask"][:]) if kind.startswith("nullable") else (node, None)
    return pa.array(values.asstr()[:] if values.dtype.kind in "OS" else values[:], mask=mask)


def _dense(node: Any) -> np.ndarray:
    from scipy import sparse

    compressed = {"csr_matrix": sparse.csr_array, "csc_matrix": sparse.csc_array}.get(
        node.attrs["encoding-type"]
    )
    if compressed is None:
        return node.astype(np.float32)[:]
    parts = node["data"].astype(np.float32)[:], node["indices"][:], node["indptr"][:]
    return compressed(parts, tuple(node.attrs["shape"])).toarray(order="C")
