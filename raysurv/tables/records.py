"""Small tables read by column name, and columns that can say where a bad value stands."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from raysurv.errors import UserError, nearest
from raysurv.tables.cells import AMBIGUOUS_MARK, MISSING, Mark, bare, decimal_mark, level
from raysurv.tables.formats import open_records
from raysurv.tables.source import Source


@dataclass(frozen=True)
class Column:
    """cells: the text as written, "" where empty. lines: where each stands in the file."""

    records: "Records"
    name: str
    cells: np.ndarray
    lines: np.ndarray

    def take(self, rows: np.ndarray) -> Self:
        """A row of -1 gives an empty cell."""
        if rows.dtype == bool:
            rows = np.flatnonzero(rows)
        return replace(self, cells=np.append(self.cells, "")[rows], lines=np.append(self.lines, 0)[rows])

    def levels(self) -> pd.Series:
        """The values in the form in which they are compared, NaN where missing."""
        levels = pd.Series(list(map(level, self.cells)), dtype=str)
        signs = {"-", "--"} if levels.isin(["+", "++", "+++"]).any() else set()  # as for a receptor's status
        return levels.mask(levels.isin(MISSING - signs))

    def is_among(self, values: Collection[str]) -> np.ndarray:
        """As text or as numbers: 1 matches "1.0"."""
        wanted = list(map(level, values))
        numbers = pd.to_numeric(pd.Series(list(values)), errors="coerce").dropna()
        cells = pd.Series(list(map(level, self.cells)), dtype=str)
        return (
            cells.isin(wanted) | pd.to_numeric(cells.str.replace(",", "."), errors="coerce").isin(numbers)
        ).to_numpy()

    def readable_numbers(self) -> pd.Series:
        """NaN for a cell that is missing or not a finite number."""
        mark = self.records.mark or decimal_mark(set(self.cells), semicolons=self.records.semicolons)
        if mark is None:
            separators = "[.,]" if self.records.semicolons else ","
            self.refuse(self.levels().str.contains(rf"\d{separators}\d").to_numpy(), AMBIGUOUS_MARK)
        text = self.levels().str.replace("−", "-")
        if mark == ",":
            text = text.mask(text.str.contains(".", regex=False)).str.replace(",", ".")
        numbers = pd.to_numeric(text, errors="coerce").astype(float)
        return numbers.where(np.isfinite(numbers))

    def numbers(self) -> np.ndarray:
        numbers = self.readable_numbers()
        wrong = numbers.isna() & self.levels().notna()
        self.refuse(wrong.to_numpy(), "which is not a plain number. Correct it, or leave the cell empty")
        return numbers.to_numpy()

    def refuse(self, wrong: np.ndarray, why: str) -> None:
        """Raises if any row is `wrong`, showing the first."""
        if wrong.any():
            first = wrong.argmax()
            count = (self.cells[wrong] == self.cells[first]).sum()
            place = f"{self.records.row_word} {self.lines[first]}"
            where = f"in {count} rows (first: {place})" if count > 1 else f"in {place}"
            raise UserError(
                f'{self.records.name}: column "{self.name}" holds "{self.cells[first][:80]}" {where}, {why}.'
            )


class Records:
    def __init__(self, source: Source, expected: Collection[str], mark: Mark | None = None) -> None:
        table = open_records(source, expected)
        self.name, self.header, self.mark = source.name, table.header, mark
        self.semicolons, self.row_word, self.frame = table.semicolons, table.row_word, table.text()
        self._bare = list(map(bare, self.header))

    def __len__(self) -> int:
        return len(self.frame)

    def at(self, place: int) -> Column:
        return Column(
            self, self.header[place], self.frame[place].to_numpy(object), self.frame.index.to_numpy()
        )

    def find(self, *names: str) -> Column | None:
        """The first of `names` that the table has: as written, or else apart from case and punctuation."""
        for name in names:
            exact = [i for i, own in enumerate(self.header) if own == name]
            places = exact or [i for i, own in enumerate(self._bare) if own == bare(name)]
            if any(not self.frame[i].equals(self.frame[places[0]]) for i in places[1:]):
                raise UserError(
                    f'{self.name}: columns {places[0] + 1} and {places[1] + 1} are both named "{name}", and '
                    "differ. Rename one."
                )
            if places:
                return self.at(places[0])
        return None

    def column(self, name: str, key: str) -> Column:
        if found := self.find(name):
            return found
        raise no_column([self], name, key)


def no_column(tables: Collection[Records], name: str, key: str) -> UserError:
    files, known = ", ".join(t.name for t in tables), [own for t in tables for own in t.header if own]
    return UserError(f'{files}: there is no column "{name}", which {key} names. {nearest(name, known)}')
