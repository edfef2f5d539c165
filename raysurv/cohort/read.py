"""Builds the cohort that a study describes, and says what was left out on the way."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from raysurv.cohort import vocabulary
from raysurv.cohort.annotation import read_annotation
from raysurv.cohort.clinical import Clinical
from raysurv.cohort.cohort import Cohort
from raysurv.cohort.covariates import read_covariate
from raysurv.cohort.gene_sets import in_feature_names, read_gene_sets, read_id_map
from raysurv.cohort.ids import NOT_TUMOUR
from raysurv.cohort.layers import LayerReader
from raysurv.cohort.outcome import read_outcome
from raysurv.cohort.samples import further_samples, linked, sample_ranks
from raysurv.errors import UserError, some
from raysurv.study.schema import CohortSpec
from raysurv.tables.records import Column
from raysurv.tables.source import Source


class CohortReader:
    """notes: what was left out or looks odd. known: every id of the clinical table, kept or not.

    strata: the levels that the cohort's strata number.
    """

    def __init__(self, spec: CohortSpec) -> None:
        self.spec = spec
        self.notes: list[str] = []
        self.strata: list[str] = []
        self.clinical = Clinical(spec, self.notes)
        self.known = self.clinical.ids
        self.kept = np.ones(len(self.known), bool)
        self.patient = linked(self.known, [self.clinical.patients()])
        self.time, self.event = self._choose_rows()

    def column(self, name: str, key: str) -> Column:
        """A clinical column, for the cohort's rows."""
        return self.clinical.column(name, key).take(self.kept)

    def categories(self, name: str, key: str) -> np.ndarray:
        """A number for each level, in sorted order, of a column that every row must have."""
        column = self.column(name, key)
        column.refuse(
            column.levels().isna().to_numpy(), f"but {key} needs a value for every patient. Fill it in"
        )
        return pd.factorize(column.levels(), sort=True)[0]

    def covariates(self, names: Iterable[str], key: str) -> pd.DataFrame:
        return pd.DataFrame(
            {name: read_covariate(self.column(name, key)) for name in names}, range(self.kept.sum())
        )

    def cohort(self, group_by: str | None = None) -> Cohort:
        """group_by: a further column whose rows must stay on one side of every split."""
        spec, ids = self.spec, np.array(self.known, dtype=str)[self.kept]
        covariates = self.covariates(spec.covariates, "cohort.covariates")
        ties = [
            self.clinical.patients(),
            self.clinical.column(spec.match, "cohort.match") if spec.match else None,
        ]
        if group_by:
            self.categories(group_by, "splits.group")
            ties.append(self.clinical.column(group_by, "splits.group"))
        reader = LayerReader(spec, ids.tolist(), self.known, self.notes)
        matrices = {name: reader.read(file) for name, file in spec.omics.items()}
        layers, gene_sets = {name: matrix.layer for name, matrix in matrices.items()}, {}
        islands, genes = (
            read_annotation(spec.annotation, spec.root, layers.values()) if spec.annotation else ({}, {})
        )
        if spec.gene_sets:
            id_map = read_id_map(Source.find(spec.root, spec.id_map)) if spec.id_map else {}
            sets = read_gene_sets(Source.find(spec.root, spec.gene_sets))
            gene_sets = in_feature_names(sets, matrices.values(), id_map, genes)
        if spec.strata:
            self.strata = sorted(self.column(spec.strata, "cohort.strata").levels().dropna().unique())
        cohort = Cohort(
            ids=ids,
            time=self.time[self.kept],
            event=self.event[self.kept] == 1,
            group=linked(ids.tolist(), [column and column.take(self.kept) for column in ties]),
            covariates=covariates,
            layers=layers,
            gene_sets=gene_sets,
            strata=self.categories(spec.strata, "cohort.strata") if spec.strata else None,
            islands=islands,
        )
        return self._complete(cohort) if spec.complete else cohort

    def _complete(self, cohort: Cohort) -> Cohort:
        whole = np.all(
            [np.ones(len(cohort), bool), *(layer.present for layer in cohort.layers.values())], axis=0
        )
        lacking = self.kept.copy()
        lacking[self.kept] = ~whole
        self._leave_out(lacking, "that lack a layer (cohort.complete)")
        return cohort.take(np.flatnonzero(whole))

    def _choose_rows(self) -> tuple[np.ndarray, np.ndarray]:
        spec, clinical = self.spec, self.clinical
        for name, values in spec.where.items():
            column = clinical.column(name, "cohort.where", must_agree=False)
            self._leave_out(~_among(column, values, "cohort.where"), f'outside cohort.where on "{name}"')
        if spec.reference:
            column = clinical.column(spec.reference.column, "cohort.reference")
            self._leave_out(
                _among(column, spec.reference.values, "cohort.reference"), "that are reference controls"
            )
        rank = sample_ranks(self.known, clinical.find(*vocabulary.SAMPLE_TYPE, must_agree=False))
        if spec.samples != "all":
            self._leave_out(rank == NOT_TUMOUR, "of normal tissue (cohort.samples: all keeps them)")

        time, event = np.full((2, len(self.known)), np.nan)
        times = [self.column(name, "cohort.time") for name in spec.time]
        time[self.kept], event[self.kept] = read_outcome(
            times, self.column(spec.event.column, "cohort.event"), spec.event
        )
        self._leave_out(np.isnan(time) | np.isnan(event), "with no outcome")
        self._leave_out(time < 0, "with a negative time")
        if spec.samples == "one":
            self._leave_out(
                further_samples(self.patient, rank, self.kept), "that are further samples of a patient"
            )
        if not event[self.kept].any():
            raise UserError(
                f"{spec.clinical[0]}: none of the {self.kept.sum()} rows with an outcome has an event. "
                "Check cohort.event and cohort.time; if deaths have a time column of their own, list it first."
            )
        if not (event[self.kept] == 0).any() and (censored := (event == 0).sum()):
            raise UserError(
                f'{spec.clinical[0]}: none of the {censored} censored rows has a time in "{spec.time[-1]}", so only '
                "events are left. Give cohort.time as [time of the event, time of last follow-up]."
            )
        if (
            not (event == 0).any()
            and (unknown := (np.isnan(event) & ~np.isnan(time)).sum()) > self.kept.sum() / 10
        ):
            raise UserError(
                f'{spec.clinical[0]}: "{spec.event.column}" marks only events, and is empty in {unknown} rows that '
                'have a time. If empty means censored, set cohort.event\'s observed, and censored: [""].'
            )
        return time, event

    def _leave_out(self, rows: np.ndarray, why: str) -> None:
        if (going := np.flatnonzero(rows & self.kept)).size:
            self.kept[going] = False
            self.notes.append(f"Left out {len(going)} rows {why}: {some(self.known[i] for i in going)}.")
            if not self.kept.any():
                raise UserError(
                    f"{self.spec.clinical[0]}: no patient is left. {' '.join(self.notes)} "
                    "Check the columns that the study names, and their order."
                )


def _among(column: Column, values: list[str], key: str) -> np.ndarray:
    for value in values:
        if not column.is_among([value]).any():
            raise UserError(
                f'{column.records.name}: column "{column.name}" never holds "{value}", which {key} names. '
                f"It holds {some(sorted(set(column.cells) - {''}), 10)}."
            )
    return column.is_among(values)
