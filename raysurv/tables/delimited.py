"""Text tables: CSV, TSV, GCT, .cct and GEO series matrices, plain or gzipped."""

import io
import re
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import IO

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from raysurv.errors import UserError
from raysurv.tables.cells import AMBIGUOUS_MARK, NO_NUMBER, Mark, decimal_mark, level
from raysurv.tables.head import is_comment, read_head, records
from raysurv.tables.table import Part, Table, as_part

_HEAD_LINES, _HEAD_CHARACTERS, _LONGEST_LINE = 300, 2_000_000, 100_000_000
_CHUNK = 1 << 24
_INVALID = re.compile(r"column #(\d+).*invalid value '(.*)'", re.DOTALL)


class Delimited(Table):
    """size: of the text in bytes, if known, for refusing a table past the limits before it is read."""

    def __init__(
        self,
        name: str,
        stream: Callable[[], IO[bytes]],
        expected: Collection[str],
        mark: Mark | None,
        size: int = 0,
    ) -> None:
        self.name, self.stream, self.mark = name, stream, mark
        lines: list[str] = []
        with self._lines() as file:
            count = characters = 0
            while count < _HEAD_LINES and (characters < _HEAD_CHARACTERS or count < 6):
                if not (line := file.readline(_LONGEST_LINE)):
                    break
                if "\0" in line or len(line) == _LONGEST_LINE:
                    raise UserError(
                        f"{name}: this is not a text table. Save it as CSV UTF-8, .xlsx or Parquet."
                    )
                lines.append(line)
                if not line.startswith(("#", "!")):  # any number of these may stand above the header
                    count, characters = count + 1, characters + len(line)
            self.head = read_head(name, lines, expected)
        self.header, self.preview = self.head.header, self.head.preview
        self.semicolons = self.head.delimiter == ";"
        self.above = lines[: self.head.lines]
        self.line_length = max(map(len, lines[self.head.lines :]))
        self.fewest_rows = size / self.line_length / 2

    @contextmanager
    def _lines(self) -> Iterator[IO[str]]:
        try:
            with io.TextIOWrapper(self.stream(), encoding="utf-8-sig", newline="") as file:
                yield file
        except UnicodeDecodeError:
            raise UserError(
                f'{self.name}: this is not UTF-8 text. Save it as "CSV UTF-8" or as .xlsx.'
            ) from None
        except OSError as error:
            raise UserError(
                f"{self.name}: it cannot be read ({error}). Check that the file is whole."
            ) from None

    def text(self) -> pd.DataFrame:
        self.require_text_size(self.fewest_rows)
        rows, width, previous = {}, len(self.header), self.head.lines
        with self._lines() as file:
            for line, cells in records(islice(file, previous, None), self.head.delimiter):
                line += self.head.lines
                if any(cells[width:]):
                    raise self._ragged(f"line {line}", len(cells))
                if any(cell.count(self.head.delimiter) >= width - 1 and "\n" in cell for cell in cells):
                    raise UserError(
                        f"{self.name}: a quote opened after line {previous} swallows rows. Remove it."
                    )
                if not is_comment(cells) and cells != self.header:
                    rows[line] = cells[:width] + [""] * (width - len(cells))
                self.require_text_size(len(rows))
                previous = line
        return pd.DataFrame(list(rows.values()), list(rows), range(width), dtype=str)

    def parts(self, words: Sequence[int], numbers: Sequence[int]) -> Iterator[Part]:
        self.require_matrix_size(self.fewest_rows)
        types = {str(i): pa.string() for i in words} | {str(i): pa.float32() for i in numbers}
        parse = partial(self._parse, types, self._mark(numbers))
        convert = partial(self._mended, parse, len(words), {""})
        # Arrow pays for each column of each chunk, so a wide table needs large ones.
        chunks = self._chunks(min(max(_CHUNK, 500 * self.line_length), 1 << 28))
        threads = min(pa.cpu_count(), 8, 1 + 200_000 // len(self.header))  # and memory for each
        with ThreadPoolExecutor(threads) as pool:
            running = deque(pool.submit(convert, chunk) for chunk in islice(chunks, 2 * threads - 1))
            while running:
                yield running.popleft().result()
                running.extend(pool.submit(convert, chunk) for chunk in islice(chunks, 1))

    def _parse(self, types: dict[str, pa.DataType], mark: Mark, text: bytes, missing: list[str]) -> pa.Table:
        # A copy that Arrow owns: if one of its threads holds a Python object at exit, the process aborts.
        buffer = pa.allocate_buffer(len(text) + 1)
        memoryview(buffer).cast("B")[:-1], memoryview(buffer).cast("B")[-1] = text, ord("\n")
        names = list(map(str, range(len(self.header))))
        return arrow_csv.read_csv(
            pa.BufferReader(buffer),
            arrow_csv.ReadOptions(column_names=names, block_size=2**31 - 1, use_threads=False),
            arrow_csv.ParseOptions(delimiter=self.head.delimiter),
            arrow_csv.ConvertOptions(
                column_types=types, include_columns=list(types), null_values=missing, decimal_point=mark
            ),
        )

    def _mended(
        self, parse: Callable[[bytes, list[str]], pa.Table], words: int, placeholders: set[str], chunk: bytes
    ) -> Part:
        """Parses a chunk again for as long as what stopped it can be mended.

        Arrow indexes its `placeholders` anew for every column, so they gain only those that turn up.
        """
        while True:
            missing = list(placeholders)
            try:
                return as_part(parse(chunk, missing), words)
            except pa.ArrowInvalid as error:
                found = _INVALID.search(str(error))
                if found and level(found[2]) in NO_NUMBER and found[2] not in missing:
                    placeholders.add(found[2])
                    continue
                rows = b"\n".join(line for line in chunk.splitlines() if self._is_data(line))
                if found and found[2] in missing:  # it was written with spaces around it
                    rows = re.sub(rb"(?m) +(?=[\t,;|]|$)|(?<=[\t,;|]) +", b"", rows)
                if rows == chunk:
                    raise self._explain(str(error), chunk) from None
                chunk = rows

    def _chunks(self, size: int) -> Iterator[bytes]:
        """The data in runs of whole lines."""
        with self._lines() as file:
            stream = io.BufferedReader(file.buffer)  # type: ignore[attr-defined]
            if stream.read(len("".join(self.above).encode())).startswith(BOM_UTF8):
                stream.read(len(BOM_UTF8))
            while data := stream.read(size):
                yield data + stream.readline()

    def _is_data(self, line: bytes) -> bool:
        """False for a note between or below the rows. Raises for a row of the wrong length."""
        if line.count(self.head.delimiter.encode()) == len(self.header) - 1:
            return True
        _, cells = next(records([line.decode(errors="replace")], self.head.delimiter), (0, [""]))
        if len(cells) != len(self.header) and any(cells[1:]) and not cells[0].startswith(("#", "!")):
            raise self._ragged(f'the row of "{cells[0]}"', len(cells))
        return len(cells) == len(self.header)

    def _mark(self, numbers: Sequence[int]) -> Mark:
        cells = [row[i] for row in self.preview for i in numbers[:5000]]
        if mark := self.mark or decimal_mark(cells, semicolons=self.semicolons):
            return mark
        example = next(cell for cell in cells if "," in cell or ("." in cell and self.semicolons))
        raise UserError(f'{self.name}: it holds numbers such as "{example}", {AMBIGUOUS_MARK}.')

    def _ragged(self, where: str, cells: int) -> UserError:
        return UserError(
            f"{self.name}: {where} has {cells} cells, but the header has {len(self.header)}. Check that the "
            "file is whole, and that cells which hold the delimiter are in quotes."
        )

    def _explain(self, message: str, chunk: bytes) -> UserError:
        found = _INVALID.search(message)
        if not found:
            return UserError(
                f'{self.name}: it cannot be read ({message}). Save it as "CSV UTF-8" or Parquet.'
            )
        column, value = int(found[1]), found[2].strip()
        lines = (line for line in chunk.decode(errors="replace").splitlines() if value in line)
        row = next(
            (c[0] for _, c in records(lines, self.head.delimiter) if c[column : column + 1] == [value]), "?"
        )
        return UserError(
            f'{self.name}: column "{self.header[column]}" holds "{value}" in the row of "{row}", which is not a '
            "number like the others. Correct it, or write NA."
        )
