"""What every format offers: a header, a look at the first rows, and two ways to read the rest."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from raysurv import limits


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
    def batches(self, words: Sequence[int], numbers: Sequence[int]) -> Iterator[pa.Table]:
        """The rows, a part at a time: the `words` columns as text, then the `numbers` columns as float32."""

    def matrix(self, words: Sequence[int], numbers: Sequence[int]) -> tuple[list[list[str]], np.ndarray]:
        """The `words` columns, and the `numbers` columns as (columns, rows) with NaN where missing."""
        labels: list[list[str]] = [[] for _ in words]
        parts, rows = [np.empty((len(numbers), 0), np.float32)], 0
        for table in self.batches(words, numbers):
            self.require_matrix_size(rows := rows + len(table))
            for collected, column in zip(labels, table.columns, strict=False):
                collected += [(cell or "").strip() for cell in column.to_pylist()]
            for batch in table.select(range(len(words), table.num_columns)).to_batches() if numbers else ():
                parts.append(batch.to_tensor(null_to_nan=True, row_major=False).to_numpy().T)
        values = np.concatenate(parts, axis=1)
        del parts
        pa.default_memory_pool().release_unused()
        return labels, values

    def require_matrix_size(self, rows: float) -> None:
        remedy = "Keep fewer features, such as the most variable"
        limits.require_at_most("rows or columns in a matrix", max(rows, len(self.header)), self.name, remedy)
        limits.require_at_most("cells in a matrix", rows * len(self.header), self.name, remedy)

    def require_text_size(self, rows: float) -> None:
        remedy = "Keep the rows and columns that the study needs; a matrix belongs under cohort.omics"
        limits.require_at_most("rows in a clinical or splits table", rows, self.name, remedy)
        limits.require_at_most(
            "cells in a clinical table or a workbook", rows * len(self.header), self.name, remedy
        )
