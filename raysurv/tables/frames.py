"""DataFrames as Parquet files, so that they are read and checked exactly as files are."""

from collections.abc import Mapping
from hashlib import sha256
from os import PathLike
from typing import Any

import pandas as pd

from raysurv.errors import UserError, some
from raysurv.storage.folder import Folder
from raysurv.storage.locations import Location, within


def with_files(written: Any, folder: Location, name: str = "table") -> Any:
    """`written`, with the path of a file in `folder` in place of each DataFrame, at any depth."""
    if isinstance(written, pd.DataFrame):
        data = _parquet(written, name)
        file = f"{''.join(filter(str.isalnum, name))}-{sha256(data).hexdigest()[:12]}.parquet"
        Folder.at(folder).write(file, data)
        return within(folder, file)
    if isinstance(written, Mapping):
        return {
            key: with_files(value, folder, name if key == "file" else str(key))
            for key, value in written.items()
        }
    if isinstance(written, list | tuple):
        return [with_files(value, folder, name) for value in written]
    return str(written) if isinstance(written, PathLike) else written


def _parquet(frame: pd.DataFrame, name: str) -> bytes:
    frame = frame.set_axis(list(map(str, frame.columns)), axis=1)
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise UserError(
            f"{name}: the DataFrame repeats the columns {some(repeated)}. Give each a name of its own."
        )
    if mixed := list(frame.columns[frame.dtypes == "object"]):
        frame = frame.astype(dict.fromkeys(mixed, "str"))
    if frame.index.name in frame.columns:
        return frame.to_parquet(index=False)
    return frame.to_parquet(index=True if frame.index.name else None)
