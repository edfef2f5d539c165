"""Opens a file as a table, by its name's ending."""

import csv
import io
import warnings
from collections import defaultdict
from collections.abc import Collection
from zipfile import BadZipFile

import pyarrow as pa
from pyarrow import parquet

from raysurv import limits
from raysurv.errors import UserError, nearest
from raysurv.tables.cells import Mark
from raysurv.tables.columnar import Columnar
from raysurv.tables.delimited import Delimited
from raysurv.tables.h5ad import open_h5ad
from raysurv.tables.head import records
from raysurv.tables.source import Source
from raysurv.tables.table import Table


def open_matrix(source: Source, mark: Mark | None = None) -> Table:
    return open_h5ad(source, samples_only=False) if source.suffix == ".h5ad" else _open(source, (), mark)


def open_records(source: Source, expected: Collection[str]) -> Table:
    """A table with a row for each sample or patient. expected: names that its header may hold."""
    if source.suffix == ".h5ad":
        return open_h5ad(source, samples_only=True)
    table = _open(source, expected, None)
    if isinstance(table, Delimited) and any(line.startswith("!Sample_") for line in table.above):
        return _geo_samples(table)
    if table.header[0] == "attrib_name":  # LinkedOmics: attributes in rows
        rows = [table.header, *table.text().to_numpy().tolist()]
        return Columnar(source.name, pa.table([row[1:] for row in rows], [row[0] for row in rows]))
    return table


def _open(source: Source, expected: Collection[str], mark: Mark | None) -> Table:
    if source.suffix in (".parquet", ".pq", ".arrow"):
        return Columnar(source.name, read_columns(source))
    if source.suffix in (".xlsx", ".xlsm"):
        text = _sheet_as_text(source)
        table = Delimited(source.name, lambda: io.BytesIO(text), expected, mark)
        table.row_word = "row"
        return table
    return Delimited(source.name, source.stream, expected, mark, source.size if source.suffix != ".gz" else 0)


def read_columns(source: Source) -> pa.Table:
    """A Parquet file, or the Arrow file that stands for a DataFrame."""
    kind = "Arrow" if source.suffix == ".arrow" else "Parquet"
    try:
        if kind == "Arrow":
            return index_first(pa.ipc.open_file(source.file()).read_all())
        file = parquet.ParquetFile(
            source.file(), thrift_string_size_limit=2**30, thrift_container_size_limit=2**30
        )
        limits.require_matrix_size(file.metadata.num_rows, file.metadata.num_columns, source.name)
        return index_first(file.read())
    except (OSError, pa.ArrowException) as error:
        raise UserError(f"{source.name}: this is not a whole {kind} file ({error}). Save it again.") from None


def index_first(table: pa.Table) -> pa.Table:
    """pandas writes its index last."""
    index = [n for n in (table.schema.pandas_metadata or {}).get("index_columns", []) if isinstance(n, str)]
    names = table.column_names
    order = sorted(range(len(names)), key=lambda i: names[i] not in index)
    shown = ["" if names[i].startswith("__index_level_") else names[i] for i in order]
    return table if shown == names else table.select(order).rename_columns(shown)


def _sheet_as_text(source: Source) -> bytes:
    """The sheet named after "#" in the file's name, or else the first."""
    from openpyxl import load_workbook

    text, cells = io.StringIO(), 0
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
        try:
            book = load_workbook(source.file(), read_only=True, data_only=True)
        except (BadZipFile, KeyError, OSError):
            raise UserError(
                f"{source.name}: this is not an .xlsx workbook. Save it as one, or as CSV."
            ) from None
        if source.sheet and source.sheet not in book.sheetnames:
            raise UserError(
                f"{source.name}: there is no such sheet. {nearest(source.sheet, book.sheetnames)}"
            )
        sheet = book[source.sheet or book.sheetnames[0]]
        sheet.reset_dimensions()  # the size that a sheet declares is often wrong
        rows = []
        for row in sheet.iter_rows(values_only=True):
            rows.append([int(x) if isinstance(x, float) and x.is_integer() else x for x in row])
            cells += len(row)
            limits.require_at_most(
                "cells in a clinical table or a workbook", cells, source.name, "Save it as CSV"
            )
    width = max(map(len, rows), default=0)
    rows = [row + [None] * (width - len(row)) for row in rows]
    margin = next((i for i in range(width) if any(row[i] is not None for row in rows)), 0)
    csv.writer(text, delimiter="\t").writerows(row[margin:] for row in rows)
    return text.getvalue().encode()


def _geo_samples(table: Delimited) -> Table:
    """A series matrix's "!Sample_" rows, with each "name: value" characteristic as a column of its own."""
    rows = [
        cells for _, cells in records(table.above, table.head.delimiter) if cells[0].startswith("!Sample_")
    ]
    columns: dict[str, list[str]] = defaultdict(lambda: [""] * len(rows[0][1:]))
    for label, *cells in sorted(rows, key=lambda cells: cells[0] != "!Sample_geo_accession"):
        for sample, cell in enumerate(cells[: len(rows[0]) - 1]):
            name, colon, value = cell.partition(": ") if "_characteristics" in label else ("", "", "")
            if cell:
                columns[name if colon else label.removeprefix("!Sample_")][sample] = value if colon else cell
    return Columnar(table.name, pa.table(columns))
