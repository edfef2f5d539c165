"""DataFrames as Arrow files, so that they are read and checked exactly as files are."""

from collections.abc import Mapping
from hashlib import sha256
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from raysurv.errors import UserError, some
from raysurv.storage.folder import Folder
from raysurv.storage.locations import Location, within
from raysurv.tables.formats import index_first, read_columns
from raysurv.tables.source import Source


def with_files(written: Any, folder: Location, name: str = "table") -> Any:
    """`written`, with the path of a file in `folder` in place of each DataFrame, at any depth."""
    if isinstance(written, pd.DataFrame):
        return within(folder, _saved(_table(written, name), folder, "".join(filter(str.isalnum, name))))
    if isinstance(written, Mapping):
        return {
            key: with_files(value, folder, name if key == "file" else str(key))
            for key, value in written.items()
        }
    if isinstance(written, list | tuple):
        return [with_files(value, folder, name) for value in written]
    return str(written) if isinstance(written, PathLike) else written


def _saved(table: pa.Table, folder: Location, stem: str) -> str:
    """A file there that holds the same table keeps its name, which a run knows it by, whatever wrote it."""
    with pa.ipc.new_file(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    data, stored = sink.getvalue(), Folder.at(folder)
    file, others = f"{stem}-{sha256(data).hexdigest()[:12]}.arrow", stored.names()
    for other in others if file not in others else ():
        if other.startswith(f"{stem}-") and _same(read_columns(Source.find(str(folder), other)), table):
            return other
    stored.write(file, data)
    return file


def _same(one: pa.Table, other: pa.Table) -> bool:
    return one.column_names == other.column_names and all(
        a.equals(b) or a.to_pylist() == b.to_pylist() for a, b in zip(one.columns, other.columns, strict=True)
    )


def _table(frame: pd.DataFrame, name: str) -> pa.Table:
    """An index with ids comes first. Columns of floats go a block at a time, as pandas is slow to give each."""
    frame = frame.set_axis(list(map(str, frame.columns)), axis=1)
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise UserError(
            f"{name}: the DataFrame repeats the columns {some(repeated)}. Give each a name of its own."
        )
    if mixed := list(frame.columns[frame.dtypes == "object"]):
        frame = frame.astype(dict.fromkeys(mixed, "str"))
    columns: dict[str, pa.Array] = {}
    for kind in ("float32", "float64"):
        block = frame.loc[:, frame.dtypes == kind]
        values = np.ascontiguousarray(block.to_numpy(kind).T)
        columns |= {key: pa.array(x, from_pandas=True) for key, x in zip(block.columns, values, strict=True)}
    index = False if frame.index.name in frame.columns else True if frame.index.name else None
    rest = index_first(pa.Table.from_pandas(frame.drop(columns=list(columns)), preserve_index=index))
    levels = rest.num_columns - (frame.shape[1] - len(columns))
    columns |= dict(zip(rest.column_names[levels:], rest.columns[levels:], strict=True))
    return pa.table(
        [*rest.columns[:levels], *map(columns.get, frame.columns)],
        [*rest.column_names[:levels], *frame.columns],
    )
