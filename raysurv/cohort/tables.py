"""Reads a CSV, TSV or Parquet file as a table."""

import pandas as pd
import pyarrow as pa

from raysurv.cohort.source import Source
from raysurv.errors import UserError, nearest


def read_table(source: Source, *, as_text: bool = True) -> pd.DataFrame:
    """With `as_text` every column is text; without, only the first is sure to be."""
    try:
        if source.name.endswith(".parquet"):
            table = pd.read_parquet(source.file())
            table = table.reset_index() if table.index.name else table
            return table.astype(str) if as_text else table
        separator = "," if source.name.removesuffix(".gz").endswith(".csv") else "\t"
        return pd.read_csv(source.stream(), sep=separator, dtype=str if as_text else {0: str})
    except (ValueError, pa.ArrowException) as error:
        raise UserError(
            f"{source.name}: cannot be read as a table ({error}). Save it as CSV or Parquet."
        ) from None


def column(table: pd.DataFrame, name: str, file: str, key: str) -> pd.Series:
    if name not in table:
        raise UserError(f'{file}: there is no column "{name}", which {key} names. {nearest(name, table)}')
    return table[name]
