"""Reads patients whom a model was not trained on. Every row is kept, with an outcome or without."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from raysurv.cohort import vocabulary
from raysurv.cohort.axes import Axes
from raysurv.cohort.clinical import Clinical
from raysurv.cohort.cohort import Cohort, Layer
from raysurv.cohort.ids import NOT_TUMOUR, match
from raysurv.cohort.layers import LayerReader, without_version
from raysurv.cohort.outcome import read_outcome
from raysurv.cohort.samples import further_samples, linked, sample_ranks
from raysurv.errors import UserError
from raysurv.study.schema import CohortSpec, LayerSpec
from raysurv.tables.formats import open_matrix
from raysurv.tables.source import Source
from raysurv.tables.table import NoSamples

DAYS = {"days": 1.0, "weeks": 7.0, "months": 30.4375, "years": 365.25}


@dataclass(frozen=True)
class Expected:
    """What training had: each layer's features, whether each covariate is a number, and the strata's levels."""

    layers: Mapping[str, np.ndarray]
    numeric: Mapping[str, bool]
    time_unit: str
    strata: Sequence[str] = ()

    @classmethod
    def like(cls, cohort: Cohort, time_unit: str, strata: Sequence[str] = ()) -> Self:
        numeric = {str(name): pd.api.types.is_numeric_dtype(own) for name, own in cohort.covariates.items()}
        return cls({name: layer.names for name, layer in cohort.layers.items()}, numeric, time_unit, strata)


@dataclass(frozen=True)
class Newcomers:
    """cohort: the features and covariates that training had too, by its names and in its order; times in its unit.

    scored: the rows that an external validation uses. The others' outcomes are zeros.
    """

    cohort: Cohort
    scored: np.ndarray
    spec: CohortSpec
    notes: list[str]


def read_newcomers(spec: CohortSpec, expected: Expected, *, outcomes: bool | None = None) -> Newcomers:
    """outcomes: whether to read them; by default, if the columns are there. `spec.clinical` may be empty."""
    notes: list[str] = []
    clinical = Clinical(spec, notes) if spec.clinical else None
    files = {name: file for name, file in spec.omics.items() if name in expected.layers}
    ids = (
        clinical.ids
        if clinical
        else sorted({i for n in files for i in _ids_in(spec, files[n], expected.layers[n])})
    )
    if not ids:
        raise UserError(
            "There is no patient to predict for. Give a clinical table or a layer with one or more rows."
        )
    patient = linked(ids, [clinical.patients() if clinical else None])
    reader, alone = LayerReader(spec, ids, ids, notes), not np.ptp(patient)
    layers = {
        name: read_layer(reader, file, expected.layers[name], may_lack=alone) for name, file in files.items()
    }
    covariates, strata = pd.DataFrame(index=range(len(ids))), None
    time, event, scored = np.zeros(len(ids)), np.zeros(len(ids)), np.zeros(len(ids), bool)
    if clinical:
        for name, numeric in expected.numeric.items():
            if column := clinical.find(name):
                covariates[name] = column.numbers() if numeric else column.levels()
        if spec.strata and expected.strata and (column := clinical.find(spec.strata)):
            strata = pd.Index(expected.strata).get_indexer(column.levels())
        if outcomes is None:
            outcomes = all(clinical.find(name) for name in (*spec.time, spec.event.column))
        if outcomes:
            times = [clinical.column(name, "cohort.time") for name in spec.time]
            time, event = read_outcome(times, clinical.column(spec.event.column, "cohort.event"), spec.event)
            scored = _scored(clinical, patient, (time >= 0) & ~np.isnan(event), notes)
            time = np.where(scored, time, 0) * (DAYS[spec.time_unit] / DAYS[expected.time_unit])
    cohort = Cohort(
        np.array(ids, dtype=str), time, scored & (event == 1), patient, covariates, layers, strata=strata
    )
    return Newcomers(cohort, scored, spec, notes)


def _scored(clinical: Clinical, patient: np.ndarray, followed: np.ndarray, notes: list[str]) -> np.ndarray:
    """The rows with an outcome that a study would keep."""
    spec, kept = clinical.spec, followed.copy()
    rank = sample_ranks(clinical.ids, clinical.find(*vocabulary.SAMPLE_TYPE, must_agree=False))
    for name, values in spec.where.items():
        kept &= clinical.column(name, "cohort.where", must_agree=False).is_among(values)
    if spec.reference and (column := clinical.find(spec.reference.column)):
        kept &= ~column.is_among(spec.reference.values)
    if spec.samples != "all":
        kept &= rank != NOT_TUMOUR
    if spec.samples == "one":
        kept &= ~further_samples(patient, rank, kept)
    if not kept.all():
        notes.append(
            f"{(~kept).sum()} rows are predicted but not scored: {(~followed).sum()} without an outcome, and "
            f"{(followed & ~kept).sum()} controls, normal or further samples, or outside cohort.where."
        )
    return kept


def read_layer(reader: LayerReader, file: LayerSpec, wanted: np.ndarray, *, may_lack: bool = False) -> Layer:
    """The features that are `wanted`, by whichever of the file's kinds of name finds the most.

    may_lack: whether the file may have none of the reader's ids. For several patients, that is a mistake in the ids.
    """
    try:
        matrix = reader.read(file)
    except NoSamples as error:
        if not may_lack:
            raise
        reader.notes.append(f'"{reader.ids[0]}" is taken to lack a layer. If that is wrong, see {error}')
        return Layer(wanted, np.full((1, len(wanted)), np.nan, np.float32), np.full(len(reader.ids), -1))
    layer = matrix.layer
    kinds = [layer.names.tolist(), *(list(map(without_version, names)) for names in matrix.aliases[1:])]
    place = max((match(wanted.tolist(), names) for names in kinds), key=lambda found: (found >= 0).sum())
    return Layer(wanted[place >= 0], layer.values.take(place[place >= 0], axis=1), layer.row)


def _ids_in(spec: CohortSpec, file: LayerSpec, features: np.ndarray) -> list[str]:
    """With no clinical table, the samples are whichever axis does not hold the features."""
    table = open_matrix(Source.find(spec.root, file.file), spec.decimal)
    axes = Axes(table, [], spec.id)
    named = (match(list(map(without_version, table.header[1:])), features.tolist()) >= 0).any()
    if file.samples == "rows" or (named and not file.samples):
        return [label for label in table.matrix(axes.sample_labels()[:1], [])[0][0] if label]
    annotations = axes.feature_labels()[1]
    return [label for i, label in enumerate(table.header) if label and i not in annotations]
