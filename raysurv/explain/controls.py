"""Reads the reference controls, which have no outcome and are not modelled, to serve as a background."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysurv.cohort.clinical import Clinical
from raysurv.cohort.cohort import Cohort
from raysurv.cohort.layers import LayerReader
from raysurv.cohort.newcomers import Expected, read_layer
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
    clinical, expected = Clinical(spec, []), Expected.like(cases, spec.time_unit)
    rows = clinical.column(spec.reference.column, "cohort.reference").is_among(spec.reference.values)
    ids = np.array(clinical.ids, dtype=str)[rows]
    reader = LayerReader(spec, ids.tolist(), clinical.ids, [])
    layers = {
        name: read_layer(reader, spec.omics[name], own).widened(own) for name, own in expected.layers.items()
    }
    covariates = pd.DataFrame(index=range(len(ids)))
    for name, numeric in expected.numeric.items():  # a control's tumour size may well be a word
        column = clinical.column(name, "cohort.covariates").take(rows)
        covariates[name] = column.readable_numbers() if numeric else column.levels()
    controls = Cohort(
        ids, np.zeros(len(ids)), np.zeros(len(ids), bool), np.arange(len(ids)), covariates, layers
    )
    if layers:
        controls = controls.take(np.flatnonzero(np.any([layer.present for layer in layers.values()], 0)))
    if not spec.match:
        return Controls(controls, None, None)
    pairing = clinical.column(spec.match, "cohort.match").levels().set_axis(clinical.ids)
    return Controls(controls, pairing[controls.ids], pairing[cases.ids])
