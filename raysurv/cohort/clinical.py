"""Joins the clinical tables into one row per id."""

import numpy as np
import pandas as pd

from raysurv.cohort import vocabulary
from raysurv.cohort.axes import is_row_numbers
from raysurv.cohort.ids import match, require_same_zeros
from raysurv.errors import UserError, some
from raysurv.study.schema import CohortSpec
from raysurv.tables.records import Column, Records, no_column
from raysurv.tables.source import Source

_PRIMARY_DIAGNOSIS = "diagnoses.diagnosis_is_primary_disease"


class _Keyed:
    """A table with its rows gathered by key. GDC repeats a case for each diagnosis and treatment."""

    def __init__(self, records: Records, key: Column, spec: CohortSpec) -> None:
        self.records, self.key = records, key
        rows = pd.Series(key.cells)[key.cells != ""]
        preferences = {_PRIMARY_DIAGNOSIS: ["true"]} | spec.where
        for name, values in preferences.items():
            if column := records.find(name):
                fits = pd.Series(column.is_among(values))[rows.index]
                rows = rows[fits | ~fits.groupby(rows).transform("any")]
        self.rows = rows.index.to_numpy()
        self.codes, keys = pd.factorize(rows, sort=True)
        self.keys: list[str] = keys.tolist()

    def one_each(self, column: Column, *, must_agree: bool) -> Column:
        """For each key, the one value that its rows give."""
        column = column.take(self.rows)
        levels = column.levels()
        order = np.lexsort((levels.isna(), self.codes))
        first = order[np.searchsorted(self.codes[order], np.arange(len(self.keys)))]
        differs = (levels.notna() & (levels != levels.to_numpy()[first][self.codes])).to_numpy()
        if must_agree and differs.any():
            code = self.codes[differs.argmax()]
            column.refuse(
                differs & (self.codes == code),
                f'but "{column.cells[first[code]]}" in another row of "{self.keys[code]}". Keep one row for '
                "each id, set cohort.id to a column that tells them apart, or choose rows with cohort.where",
            )
        return column.take(first)


def _first_labels(table: Records) -> Column:
    """The first column, unless it has no name and may be mere row numbers."""
    if table.header[0]:
        return table.at(0)
    return table.find(*vocabulary.ID) or table.at(int(is_row_numbers(table.at(0).cells)))


class Clinical:
    """The rows are those of the main table, sorted by id: the one with the id and, if any has both, the time.

    Another table joins on the id if it has that column, else on the patient, else on its first column.
    """

    def __init__(self, spec: CohortSpec, notes: list[str]) -> None:
        self.spec, self.notes = spec, notes
        expected = [*spec.id, *spec.time, spec.event.column, *spec.covariates, spec.patient or spec.id[0]]
        self.tables = [
            Records(Source.find(spec.root, name), expected, spec.decimal) for name in spec.clinical
        ]
        with_id = [(table, key) for table in self.tables if (key := self._id_of(table))]
        if not with_id:
            raise no_column(self.tables, spec.id[0], "cohort.id")
        records, key = max(with_id, key=lambda pair: pair[0].find(spec.time[0]) is not None)
        main = _Keyed(records, key, spec)
        self.ids = main.keys
        self._joined = {records.name: (main, np.arange(len(self.ids)))}
        self.patient_name = spec.patient
        if blank := (key.cells == "").sum():
            notes.append(f'{records.name}: left out {blank} rows with nothing in "{key.name}".')
        if repeats := len(records) - blank - len(self.ids):
            notes.append(f"{records.name}: merged {repeats} rows that repeat an id.")
        for table in self.tables:
            if table.name not in self._joined:
                self._join(table, records)

    def _id_of(self, table: Records) -> Column | None:
        """If no table has the id column, a first column without a name serves: R and pandas write ids so."""
        if any(other.find(*self.spec.id) for other in self.tables):
            return table.find(*self.spec.id)
        return None if table.header[0] or is_row_numbers(table.at(0).cells) else table.at(0)

    def _join(self, table: Records, main: Records) -> None:
        key, ours = table.find(*self.spec.id), self.ids
        if key is None:
            names = [self.spec.patient or "", *vocabulary.PATIENT, table.header[0]]
            shared = next((name for name in names if name and table.find(name) and main.find(name)), None)
            key = table.column(shared, "cohort.patient") if shared else _first_labels(table)
            if shared:
                self.patient_name = self.patient_name or shared
                ours = self.column(shared, "cohort.patient").cells.tolist()
        keyed = _Keyed(table, key, self.spec)
        require_same_zeros(ours, keyed.keys, table.name)
        rows = match(ours, keyed.keys, any_tumour=True)
        if (rows < 0).all():
            raise UserError(
                f'{table.name}: column "{key.name}" ({some(keyed.keys)}) shares no id with {main.name} '
                f"({some(ours)}). List each table's id column under cohort.id, or name cohort.patient."
            )
        self._joined[table.name] = keyed, rows
        lacking, unused = (rows < 0).sum(), len(keyed.keys) - len(np.unique(rows[rows >= 0]))
        if lacking or unused:
            self.notes.append(
                f"{table.name}: has no row for {lacking} ids of {main.name}, and {unused} rows that match none."
            )

    def find(self, *names: str, must_agree: bool = True) -> Column | None:
        """From the main table if it has the column, else from the first table that does."""
        for name in names:
            for keyed, rows in self._joined.values():
                if column := keyed.records.find(name):
                    return keyed.one_each(column, must_agree=must_agree).take(rows)
        return None

    def column(self, name: str, key: str, *, must_agree: bool = True) -> Column:
        if found := self.find(name, must_agree=must_agree):
            return found
        raise no_column(self.tables, name, key)

    def patients(self) -> Column | None:
        """The column that the study names, that tables were joined on, or that is plainly named so."""
        if self.patient_name:
            return self.column(self.patient_name, "cohort.patient")
        return self.find(*vocabulary.PATIENT)
