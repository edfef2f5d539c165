"""Tables whose cells have types already: Parquet, and what other formats are turned into."""

from collections.abc import Iterator, Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from raysurv.errors import UserError
from raysurv.tables.cells import NO_NUMBER
from raysurv.tables.table import NoSamples, Part, Table, as_part

_CELLS_AT_A_TIME = 50_000_000


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    # A duration is written with its unit, and so is never a number.
    if pa.types.is_nested(column.type) or pa.types.is_duration(column.type):
        column = pa.chunked_array([[None if x is None else str(x) for x in column.to_pylist()]], pa.string())
    return pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("")


class Columnar(Table):
    row_word = "row"

    def __init__(self, name: str, table: pa.Table) -> None:
        self.name, self.table = name, table
        self.header = [column.strip() for column in table.column_names]
        if not len(table) or len(self.header) < 2:
            raise NoSamples(f"{name}: the table is empty. It needs rows of two or more columns.")
        self.is_numeric = [pa.types.is_floating(t) or pa.types.is_integer(t) for t in table.schema.types]
        first = table.slice(0, 20)
        shown = [  # in a wide matrix, spelling out every number would take longer than reading it
            ["0"] * len(first) if i > 10 and self.is_numeric[i] else _as_text(first.column(i)).to_pylist()
            for i in range(len(self.header))
        ]
        self.preview = list(map(list, zip(*shown, strict=True)))

    def text(self) -> pd.DataFrame:
        self.require_text_size(len(self.table))
        cells = {i: _as_text(column).to_pylist() for i, column in enumerate(self.table.columns)}
        return pd.DataFrame(cells, range(1, len(self.table) + 1), dtype=str)

    def parts(self, words: Sequence[int], numbers: Sequence[int]) -> Iterator[Part]:
        step = max(1, _CELLS_AT_A_TIME // len(self.header))
        for start in range(0, len(self.table), step):
            part = self.table.slice(start, step).columns
            columns = [*(_as_text(part[i]) for i in words), *(self._as_numbers(part[i], i) for i in numbers)]
            yield as_part(pa.Table.from_arrays(columns, list(map(str, range(len(columns))))), len(words))

    def _as_numbers(self, column: pa.ChunkedArray, place: int) -> pa.ChunkedArray:
        if not (self.is_numeric[place] or pa.types.is_boolean(column.type)):
            column = _as_text(column)
            column = pc.if_else(pc.is_in(pc.utf8_lower(column), pa.array(NO_NUMBER)), None, column)
        try:
            return column if column.type == pa.float32() else column.cast(pa.float32(), safe=False)
        except pa.ArrowInvalid as error:
            raise UserError(
                f'{self.name}: column "{self.header[place]}" is not all numbers ({error}). Correct it.'
            ) from None
