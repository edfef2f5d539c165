"""Works out which way up a matrix is, and which of its columns hold labels rather than values."""

import re
from collections.abc import Collection, Sequence

from raysurv.cohort import vocabulary
from raysurv.cohort.ids import barcode, match
from raysurv.errors import UserError
from raysurv.tables.cells import bare, is_number, is_word
from raysurv.tables.table import Table

_GENE_COLUMN = re.compile(r"symbol|entrez|ensembl|gene(name|id|s)?$")


class Axes:
    """known: the clinical ids. id_names: what the study calls their column."""

    def __init__(self, table: Table, known: Sequence[str], id_names: Collection[str]) -> None:
        self.table, self.header, self.known = table, table.header, known
        self.id_names = set(map(bare, id_names))
        self.preview = list(zip(*table.preview, strict=False))
        # A column of numbers with a stray word is not text, but an error.
        self.texts = [
            i
            for i, cells in enumerate(self.preview)
            if not any(map(is_number, cells)) and any(map(is_word, cells))
        ]

    def hits(self, labels: Sequence[str]) -> int:
        return len(set(match(self.known, labels, any_tumour=True).tolist()) - {-1})

    def samples_are_columns(self) -> bool:
        across = self.hits(self.header[1:])
        if not across or not (self.hits(self.preview[0]) or bare(self.header[0]) in self.id_names):
            return bool(across)
        (first,), _ = self.table.matrix([0], [])  # both axes may hold ids: numbered patients and Entrez ids
        share_across, share_down = across / len(self.header[1:]), self.hits(first) / len(first)
        if share_down and bare(self.header[0]) in self.id_names:
            return False
        if max(share_across, share_down) < 2 * min(share_across, share_down):
            raise UserError(
                f"{self.table.name}: both its header and its first column hold clinical ids. Give the layer as "
                f"{{file: {self.table.name}, samples: rows}}, or with samples: columns."
            )
        return share_across > share_down

    def feature_labels(self) -> tuple[list[int], set[int]]:
        """With samples in columns: the columns of feature names then other gene ids, and all annotations."""
        samples = set(match(self.known, self.header, any_tumour=True).tolist())
        first = [] if 0 in samples or barcode(self.header[0]) else [0]
        genes = [
            i for i, name in enumerate(self.header) if i not in samples and _GENE_COLUMN.search(bare(name))
        ]
        texts = [i for i in self.texts if i not in samples]
        name = ([] if self._first_is_filler() else first) or texts or genes or first
        if not name:
            raise UserError(
                f"{self.table.name}: no column holds the features' names. Add one before the samples."
            )
        return list(dict.fromkeys([name[0], *genes])), {*first, *genes, *texts}

    def sample_labels(self) -> list[int]:
        """With samples in rows: the columns that are not features, the likeliest to hold the ids first."""
        header = self.header
        if self.hits(header[:1]) and all(map(is_number, header[1:4])):
            raise UserError(
                f'{self.table.name}: the first row is the sample "{header[0]}". Add a header row above it.'
            )
        names = [bare(name) for name in header[:10]]
        named = [
            i
            for wanted in (self.id_names, set(map(bare, vocabulary.ID)))
            for i, name in enumerate(names)
            if name in wanted
        ]
        if self._first_is_filler():
            second = (
                [1]
                if 2 * self.hits(self.preview[1]) > len(self.preview[1]) == len(set(self.preview[1]))
                else []
            )
            return list(dict.fromkeys([*named, *self.texts, *second, 0]))
        first = (
            [0]
            if not header[0] or not (named or self.texts) or (not named and self.hits(self.preview[0]))
            else []
        )
        return list(dict.fromkeys([*named, *first, *self.texts]))

    def _first_is_filler(self) -> bool:
        return not self.header[0] and (is_row_numbers(self.preview[0]) or not any(self.preview[0]))


def is_row_numbers(cells: Collection[str]) -> bool:
    """Whether a column is the count that R and pandas write beside a table."""
    return any(list(cells) == [str(i + start) for i in range(len(cells))] for start in (0, 1))
