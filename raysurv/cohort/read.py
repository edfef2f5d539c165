"""Builds the cohort that a study describes."""

from contextlib import suppress

import numpy as np
import pandas as pd

from raysurv.cohort.cohort import Cohort, Layer
from raysurv.cohort.gene_sets import read_gene_sets
from raysurv.cohort.source import Source
from raysurv.cohort.tables import column, read_table
from raysurv.errors import UserError
from raysurv.study.schema import CohortSpec


def read_cohort(spec: CohortSpec) -> Cohort:
    (file,) = spec.clinical
    table = read_table(Source.find(spec.root, file))
    if spec.reference:
        table = table[
            ~column(table, spec.reference.column, file, "cohort.reference").isin(spec.reference.values)
        ]
    ids = pd.Index(column(table, spec.id, file, "cohort.id"))
    if ids.has_duplicates:
        raise UserError(f'{file}: "{ids[ids.duplicated()][0]}" is in column "{spec.id}" twice. Keep one row.')
    time = pd.to_numeric(column(table, spec.time, file, "cohort.time")).to_numpy(float)
    event = column(table, spec.event, file, "cohort.event").map({"0": False, "1": True}).to_numpy(bool)
    covariates = pd.DataFrame(
        {name: column(table, name, file, "cohort.covariates") for name in spec.covariates}
    )
    for name in spec.covariates:
        with suppress(ValueError):
            covariates[name] = pd.to_numeric(covariates[name])
    group = pd.factorize(column(table, spec.patient or spec.id, file, "cohort.patient"))[0]
    layers = {}
    for name, path in spec.omics.items():
        matrix = read_table(Source.find(spec.root, path), as_text=False)
        matrix = matrix.set_index(matrix.columns[0])
        values = np.ascontiguousarray(matrix, np.float32)
        layers[name] = Layer(matrix.columns.to_numpy(str), values, matrix.index.get_indexer(ids))
    sets = read_gene_sets(Source.find(spec.root, spec.gene_sets)) if spec.gene_sets else {}
    return Cohort(ids.to_numpy(str), time, event, group, covariates.reindex(table.index), layers, sets)
