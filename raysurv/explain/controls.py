"""Reads the reference controls, which have no outcome and are not modelled, to serve as a background."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from raysurv.cohort.cohort import Cohort
from raysurv.cohort.read import CohortReader
from raysurv.errors import UserError
from raysurv.study.schema import CohortSpec, ExplainSpec


@dataclass(frozen=True)
class Controls:
    """sets: each control's case-control set, and case_sets each case's; None without cohort.match."""

    cohort: Cohort
    sets: pd.Series | None
    case_sets: pd.Series | None

    def matched_to(self, cases: np.ndarray) -> Cohort:
        assert self.sets is not None
        assert self.case_sets is not None
        rows = np.flatnonzero(self.sets.isin(self.case_sets.iloc[cases].dropna()))
        if not len(rows):
            raise UserError(
                "explain.backgrounds has matched, but no control shares a value of cohort.match with the test "
                "cases of a split. Check that column, or use the background reference."
            )
        return self.cohort.take(rows)


def read_controls(spec: CohortSpec, explain: ExplainSpec, cases: Cohort) -> Controls | None:
    wanted = [name for name in explain.backgrounds if name in ("reference", "matched")]
    if not wanted:
        return None
    if spec.reference is None or ("matched" in wanted and not spec.match):
        missing = (
            "cohort.match, the column that pairs them with cases" if spec.reference else "cohort.reference"
        )
        raise UserError(f"explain.backgrounds has {wanted[-1]}, which needs controls. Set {missing}.")
    reader = CohortReader(spec.model_copy(update={"strata": None, "gene_sets": None, "annotation": None}))
    pairing = (
        reader.clinical.column(spec.match, "cohort.match").levels().set_axis(reader.known)
        if spec.match
        else None
    )
    reader.kept = (
        reader.clinical.column(spec.reference.column, "cohort.reference")
        .is_among(spec.reference.values)
        .copy()
    )
    controls = reader.cohort()
    for name, layer in controls.layers.items():
        if not np.array_equal(layer.names, cases.layers[name].names):
            order = pd.Index(layer.names).get_indexer(cases.layers[name].names)
            values = np.where(order < 0, np.nan, layer.values[:, order]).astype(np.float32)
            controls.layers[name] = replace(layer, names=cases.layers[name].names, values=values)
    numeric = [name for name, column in cases.covariates.items() if pd.api.types.is_numeric_dtype(column)]
    numbers = {name: pd.to_numeric(controls.covariates[name], errors="coerce") for name in numeric}
    controls = replace(controls, covariates=controls.covariates.assign(**numbers))
    measured = np.any(
        [np.full(len(controls), not controls.layers), *(x.present for x in controls.layers.values())], 0
    )
    controls = controls.take(np.flatnonzero(measured))
    return Controls(controls, *(None if pairing is None else pairing[own.ids] for own in (controls, cases)))
