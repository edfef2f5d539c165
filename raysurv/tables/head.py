"""Works out, from a text file's first lines, its delimiter and where its header and its data begin."""

import csv
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from raysurv.errors import UserError
from raysurv.tables.cells import bare, is_word
from raysurv.tables.table import NoSamples

_DELIMITERS = "\t;,| "  # in order of preference: the later ones also occur inside cells
_COMMENT = ("#", "!")
_NO_NAME = ("Unnamed: 0", "...1")  # what pandas and readr call a first column that had no name
_PREVIEW_CELLS = 50_000

csv.field_size_limit(1 << 30)  # under the wrong delimiter, a wide matrix's whole line is one cell

Record = tuple[int, list[str]]
"""The number of a row's last line, and its cells."""


@dataclass(frozen=True)
class Head:
    """lines: how many come before the data."""

    delimiter: str
    header: list[str]
    lines: int
    preview: list[list[str]]


def records(lines: Iterable[str], delimiter: str) -> Iterator[Record]:
    """The rows that are not empty."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells


def is_comment(cells: list[str]) -> bool:
    """Below the header, that is: a row such as "#12,4.5,1" is data."""
    return cells[0].startswith(_COMMENT) and not any(cells[1:])


def read_head(name: str, lines: list[str], expected: Collection[str]) -> Head:
    """expected: column names, if any are known; the row that holds the most of them is the header."""
    plain = [line for line in lines if line.strip() and not line.lstrip('"').startswith(_COMMENT)]
    delimiter = _delimiter(plain[-20:])
    rows = list(records(lines, delimiter))
    version = rows[0][1][0] if len(rows) > 2 else ""  # GCT: a version, the sizes, then the header
    at = 2 if version in ("#1.2", "#1.3") else _header_row(rows, {bare(column) for column in expected})
    if at is None:
        raise UserError(
            f"{name}: no table was found. It needs a header row, then rows of two or more columns."
        )
    annotations = "".join(rows[1][1][3:4]) if version == "#1.3" else ""  # rows about the samples
    data = at + 1 + (int(annotations) if annotations.isdecimal() else 0)
    corner, *names = rows[at][1]
    header = ["" if corner in _NO_NAME else corner.lstrip("# "), *names]
    while data < len(rows) - 1 and _is_second_header(
        rows[data][1], matrix=not expected, following=rows[-1][1]
    ):
        data += 1
    preview = [cells for _, cells in rows[data:] if not is_comment(cells)]
    preview = preview[: max(3, _PREVIEW_CELLS // len(header))]
    if not preview:
        raise NoSamples(f"{name}: there are no rows below the header. Check that the file was saved whole.")
    if Counter(map(len, preview)).most_common(1)[0][0] == len(header) + 1:
        # Either R left out the header of the row names, or every row ends in a delimiter.
        header = ["", *header] if any(cells[-1] for cells in preview) else [*header, ""]
    return Head(
        delimiter, header, rows[data - 1][0], [cells + [""] * (len(header) - len(cells)) for cells in preview]
    )


def _delimiter(lines: list[str]) -> str:
    """The one that splits the most lines into the same number of cells; if about equal, the first."""
    agreeing = {}
    for delimiter in _DELIMITERS:
        widths = Counter(len(cells) for _, cells in records(lines, delimiter) if len(cells) > 1)
        agreeing[delimiter] = widths.total() if delimiter == "\t" else max(widths.values(), default=0)
    return next(d for d, count in agreeing.items() if count >= 0.6 * max(agreeing.values()))


def _header_row(rows: list[Record], expected: set[str]) -> int | None:
    plain = [i for i, (_, cells) in enumerate(rows) if not cells[0].startswith(_COMMENT)]
    for candidates in (plain, range(len(rows))) if expected else ():
        hits = {
            i: len(expected.intersection(map(bare, rows[i][1])))
            for i in candidates[:50]
            if any(rows[i][1][1:])
        }
        if any(hits.values()):
            return max(hits, key=lambda i: hits[i])
    # A title has few cells. A header has nearly all, but its first may be empty.
    filled = {i: 1 + sum(map(bool, rows[i][1][1:])) for i in plain}
    enough = max(2, 0.8 * max(filled.values(), default=0) - 1)
    return next((i for i in plain if filled[i] >= enough), None)


def _is_second_header(cells: list[str], *, matrix: bool, following: list[str]) -> bool:
    """LinkedOmics puts each column's type below its name, and Firehose each sample's unit."""
    if cells[0] in ("data_type", "category"):
        return True
    return matrix and len(cells) > 2 and all(map(is_word, cells[1:])) and not all(map(is_word, following[1:]))
