"""What every format offers: a header, a look at the first rows, and two ways to read the rest."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from raysurv import limits
from raysurv.errors import UserError

Part = tuple[list[list[str]], np.ndarray]


class NoSamples(UserError):
    """A table has no rows, or none for any of the patients who are wanted."""


def as_part(table: pa.Table, words: int) -> Part:
    """table: that many columns of text, then columns of float32."""
    cells = [[(cell or "").strip() for cell in table.column(i).to_pylist()] for i in range(words)]
    numbers = table.select(range(words, table.num_columns)).combine_chunks()
    if not (numbers.num_columns and len(table)):
        return cells, np.empty((numbers.num_columns, len(table)), np.float32)
    return cells, numbers.to_batches()[0].to_tensor(null_to_nan=True, row_major=False).to_numpy().T


class Table(ABC):
    """Columns are addressed by position, since names may repeat. Cells come without surrounding spaces."""

    name: str
    header: list[str]
    preview: list[list[str]]
    semicolons = False
    row_word = "line"

    @abstractmethod
    def text(self) -> pd.DataFrame:
        """Every cell as text, "" where empty. The index is the number of the line or row in the file."""

    @abstractmethod
    def parts(self, words: Sequence[int], numbers: Sequence[int]) -> Iterator[Part]:
        """What `matrix` returns, some rows at a time."""

    def matrix(self, words: Sequence[int], numbers: Sequence[int]) -> Part:
        """The `words` columns, and the `numbers` columns as (columns, rows) of float32, NaN where missing."""
        labels: list[list[str]] = [[] for _ in words]
        blocks, rows = [np.empty((len(numbers), 0), np.float32)], 0
        for cells, values in self.parts(words, numbers):
            self.require_matrix_size(rows := rows + values.shape[1])
            blocks.append(values)
            for collected, more in zip(labels, cells, strict=True):
                collected += more
        values = np.concatenate(blocks, axis=1)
        del blocks
        pa.default_memory_pool().release_unused()
        return labels, values

    def require_matrix_size(self, rows: float) -> None:
        limits.require_matrix_size(rows, len(self.header), self.name)

    def require_text_size(self, rows: float) -> None:
        remedy = "Keep the rows and columns that the study needs; a matrix belongs under cohort.omics"
        limits.require_at_most("rows in a clinical or splits table", rows, self.name, remedy)
        limits.require_at_most(
            "cells in a clinical table or a workbook", rows * len(self.header), self.name, remedy
        )
