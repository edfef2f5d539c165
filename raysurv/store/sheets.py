"""Tables as files that people open in a spreadsheet. Text stays text: no cell becomes a formula or a link."""

from collections.abc import Mapping
from io import BytesIO
from math import isfinite
from pathlib import Path

import pandas as pd

from raysurv.errors import UserError

FORMATS = (".csv", ".tsv", ".parquet", ".xlsx")
_FORMULA = r"^(?=\s*[=+\-@]|[\t\r])(?![-+]?\d+\.?\d*$)"


def workbook(tables: Mapping[str, pd.DataFrame]) -> bytes:
    from xlsxwriter import Workbook

    data = BytesIO()
    with Workbook(data, {"in_memory": True}) as book:
        bold = book.add_format({"bold": True})
        for name, table in tables.items():
            sheet = book.add_worksheet(name[:31])
            sheet.freeze_panes(1, 0)
            for place, (heading, column) in enumerate(table.items()):
                cells = column.tolist()
                widest = max(len(text) for text in (str(heading), *cells[:50]) if isinstance(text, str))
                sheet.set_column(place, place, min(max(widest + 2, 10), 60))
                sheet.write_string(0, place, str(heading), bold)
                for row, cell in enumerate(cells, 1):
                    if isinstance(cell, str):
                        sheet.write_string(row, place, cell)
                    elif isinstance(cell, bool):
                        sheet.write_boolean(row, place, cell)
                    elif isinstance(cell, int | float) and isfinite(cell):
                        sheet.write_number(row, place, cell)
    return data.getvalue()


def delimited(table: pd.DataFrame, separator: str) -> bytes:
    """Text that a spreadsheet would calculate gets an apostrophe before it, as CSV has no other way to say so."""
    texts = table.select_dtypes(["str", "object"])
    guarded = {
        name: column.astype(object).str.replace(_FORMULA, "'", regex=True) for name, column in texts.items()
    }
    return table.assign(**guarded).to_csv(sep=separator, index=False).encode()


def require_format(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise UserError(f"--out {path}: end the name with {' or '.join(FORMATS)}.")


def write_tables(path: Path, tables: Mapping[str, pd.DataFrame]) -> list[Path]:
    """As one workbook, or else the first table at `path` and each other beside it, named after it."""
    suffix, files = path.suffix.lower(), {}
    if suffix == ".xlsx":
        files[path] = workbook(tables)
    for place, (name, table) in enumerate(tables.items() if not files else ()):
        own = path.with_suffix(f".{name}{path.suffix}") if place else path
        separator = "\t" if suffix == ".tsv" else ","
        files[own] = table.to_parquet(index=False) if suffix == ".parquet" else delimited(table, separator)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for own, data in files.items():
            own.write_bytes(data)
    except OSError as error:
        raise UserError(f"{path}: cannot write here ({error.strerror}). Choose another --out.") from None
    return list(files)
