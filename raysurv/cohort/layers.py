"""Reads an omics matrix, either way up, and lines its samples up with the cohort's rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raysurv.cohort import vocabulary
from raysurv.cohort.axes import Axes
from raysurv.cohort.cohort import Layer
from raysurv.cohort.ids import NOT_TUMOUR, barcode, match, require_same_zeros
from raysurv.errors import UserError, some
from raysurv.study.schema import CohortSpec, LayerSpec
from raysurv.tables.cells import MISSING, bare
from raysurv.tables.formats import open_matrix
from raysurv.tables.source import Source
from raysurv.tables.table import NoSamples, Table

_ENSEMBL_VERSION = re.compile(r"^(ENS[A-Z]*\d{6,})\.\d+")
_MADE_A_DATE = re.compile(r"\d\d?-(Mar|Sep|Dec|Oct|Feb)$|\d{4}-\d\d-\d\d")


@dataclass(frozen=True)
class Matrix:
    """aliases: lists as long as the features, of the names as written and of other gene ids for them."""

    layer: Layer
    aliases: list[list[str]]


class LayerReader:
    """ids: the cohort's rows. known: all ids of the clinical table."""

    def __init__(self, spec: CohortSpec, ids: Sequence[str], known: Sequence[str], notes: list[str]) -> None:
        self.spec, self.ids, self.known, self.notes = spec, ids, known, notes
        self.barred = set(map(bare, [*spec.id, *spec.time, spec.event.column, *vocabulary.OUTCOME_COLUMNS]))

    def read(self, file: LayerSpec) -> Matrix:
        table = open_matrix(Source.find(self.spec.root, file.file), self.spec.decimal)
        table.require_matrix_size(0)
        axes = Axes(table, self.known, self.spec.id)
        in_columns = file.samples == "columns" if file.samples else axes.samples_are_columns()
        aliases, values, row = (self._from_columns if in_columns else self._from_rows)(table, axes)
        # In a file of its own, a column named like a covariate is a feature: EGFR may be both.
        barred = self.barred | set(map(bare, self.spec.covariates if file.file in self.spec.clinical else ()))
        aliases, values = self._features_only(table.name, aliases, values, barred)
        names = self._unique_names(table.name, aliases)
        highest, lowest = np.fmax.reduce(values, 1), np.fmin.reduce(values, 1)
        for sample in np.intersect1d(np.flatnonzero(np.isinf(highest) | np.isinf(lowest)), row)[:1]:
            feature = np.isinf(values[sample]).argmax()
            raise UserError(
                f'{table.name}: feature "{names[feature]}" of "{self.ids[list(row).index(sample)]}" is '
                f"{values[sample, feature]}. If that is log(0), take log(1 + x) instead, or write NA."
            )
        return Matrix(Layer(names, values, np.where(np.isnan(highest)[row], -1, row)), aliases)

    def _from_columns(self, table: Table, axes: Axes) -> tuple[list[list[str]], np.ndarray, np.ndarray]:
        words, annotations = axes.feature_labels()
        place = self._line_up(table.name, ["" if i in annotations else x for i, x in enumerate(table.header)])
        used = np.unique(place[place >= 0])
        labels, values = table.matrix(words, used.tolist())
        return labels, values, np.where(place < 0, -1, np.searchsorted(used, place))

    def _from_rows(self, table: Table, axes: Axes) -> tuple[list[list[str]], np.ndarray, np.ndarray]:
        header, words = table.header, axes.sample_labels()
        numbers = sorted(set(range(len(header))) - set(words))
        labels, values = table.matrix(words, numbers)
        which = next((i for i, cells in enumerate(labels[:10]) if axes.hits(cells)), 0)
        row = self._line_up(table.name, labels[which], header)
        if others := [header[i] for i in words if i != words[which] and header[i]]:
            self.notes.append(
                f"{table.name}: left out {len(others)} columns of labels or text ({some(others)})."
            )
        return [[header[i] for i in numbers]], np.ascontiguousarray(values.T), row

    def _line_up(self, file: str, labels: Sequence[str], header: Sequence[str] = ()) -> np.ndarray:
        """Each cohort row's place among `labels`, or -1."""
        require_same_zeros(self.known, labels, file)
        place = match(self.ids, labels, any_tumour=self.spec.samples == "one")
        if (place < 0).all():
            seen = (
                f"its header has {some(header[1:])} and its rows {some(labels)}"
                if header
                else f"it has {some(labels)}"
            )
            raise NoSamples(
                f"{file}: no sample matches the cohort's ids ({some(self.ids)}); {seen}. Set cohort.id to the "
                "clinical column that holds the matrix's ids. TCGA's normal samples never stand in for tumours."
            )
        counts, used = Counter(filter(None, labels)), {labels[i] for i in place if i >= 0}
        for label in sorted(label for label in used if counts[label] > 1 and not barcode(label))[:1]:
            raise UserError(
                f'{file}: the sample "{label}" occurs {counts[label]} times. Give each sample one row or column.'
            )
        self._note_samples(file, counts, used, "rows" if header else "columns")
        return place

    def _note_samples(self, file: str, counts: Counter[str], used: set[str], axis: str) -> None:
        patients = {code.patient for label in used if (code := barcode(label))}
        reasons: dict[str, list[str]] = {}
        for label in (counts - Counter(used)).elements():
            code = barcode(label)
            if code and code.rank == NOT_TUMOUR:
                reason = "samples of normal tissue"
            elif code and code.patient in patients:
                reason = "further samples of a patient"
            else:
                reason = f"{axis} that match nobody in the cohort"
            reasons.setdefault(reason, []).append(label)
        self.notes += [
            f"{file}: left out {len(found)} {reason} ({some(found)})." for reason, found in reasons.items()
        ]
        if later := sorted(
            label for label in used if (code := barcode(label)) and 0 < code.rank < NOT_TUMOUR
        ):
            self.notes.append(
                f"{file}: {len(later)} of the samples used are not primary tumours ({some(later)})."
            )

    def _features_only(
        self, file: str, aliases: list[list[str]], values: np.ndarray, barred: set[str]
    ) -> tuple[list[list[str]], np.ndarray]:
        """Less empty rows and totals, and less any outcome or covariate that was saved in the same table."""
        clinical = np.array([bare(name) in barred or _is_total(name) for name in aliases[0]], dtype=bool)
        empty = np.isnan(np.fmax.reduce(values, 0, initial=np.nan))
        if found := [name for name, out in zip(aliases[0], clinical, strict=True) if out]:
            self.notes.append(f"{file}: left out {some(found, 10)}, which are totals or clinical columns.")
        if found := [name for name, blank in zip(aliases[0], empty, strict=True) if blank and name]:
            self.notes.append(f"{file}: left out {len(found)} features with no value ({some(found)}).")
        keep = np.flatnonzero(~clinical & ~empty)
        if not len(keep):
            raise UserError(
                f"{file}: it holds no numeric feature. Write numbers, such as 1 and 0 for true and false."
            )
        if len(keep) == len(empty):
            return aliases, values
        return [[names[i] for i in keep] for names in aliases], values.take(keep, axis=1)

    def _unique_names(self, file: str, aliases: list[list[str]]) -> np.ndarray:
        """Every feature is kept. One without a name takes another id, and a repeated name gets "#2"."""
        seen: Counter[str] = Counter()
        names = []
        for options in zip(*aliases, strict=True):
            name = next((text for text in options if text.casefold() not in MISSING), "unnamed")
            name = without_version(name)
            seen[name] += 1
            names.append(f"{name}#{seen[name]}" if seen[name] > 1 else name)
        if repeated := [name for name, count in seen.items() if count > 1]:
            self.notes.append(
                f"{file}: {len(repeated)} feature names repeat ({some(repeated)}); all are kept."
            )
        if dates := list(filter(_MADE_A_DATE.match, seen)):
            self.notes.append(
                f"{file}: {len(dates)} names look like genes that a spreadsheet made dates ({some(dates)})."
            )
        return np.array(names, dtype=str)


def without_version(name: str) -> str:
    """ENSG00000141510.18 is ENSG00000141510."""
    return _ENSEMBL_VERSION.sub(r"\1", name) if name.startswith("ENS") else name


def _is_total(name: str) -> bool:
    """A spreadsheet's, or one of the tallies that HTSeq and STAR list among the genes."""
    return (
        name.startswith(("__", "N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"))
        or name.lower() == "total"
    )
