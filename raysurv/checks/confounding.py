"""Notes on things other than biology that predict the outcome."""

import numpy as np
import pandas as pd

from raysurv.cohort.cohort import Cohort
from raysurv.stats.survival import chi_square_p, log_rank

_LEVEL = 0.01
_FEWEST, _MOST_LEVELS = 5, 50


def confounding_notes(cohort: Cohort, batches: dict[str, pd.Series]) -> list[str]:
    """batches: the levels of each column that the study names as a batch."""
    notes = []
    for name, levels in batches.items():
        if (p := _log_rank(cohort, levels.fillna("missing"))) < _LEVEL:
            notes.append(
                f'Batch "{name}" predicts the outcome (log-rank p = {p:.1g}), so a model may score by recognising '
                "the batch. Name the column as splits.group or cohort.strata."
            )
    for name, layer in cohort.layers.items():
        if (p := _log_rank(cohort, pd.Series(layer.present).astype(str))) < _LEVEL:
            notes.append(
                f'Lacking the layer "{name}" predicts the outcome (log-rank p = {p:.1g}), so a model may score by '
                "noticing its absence. Compare with an arm that leaves the layer out."
            )
    return notes


def _log_rank(cohort: Cohort, levels: pd.Series) -> float:
    """Rare levels are pooled. NaN if there is nothing to compare."""
    counts = levels.value_counts().head(_MOST_LEVELS)
    groups = pd.factorize(levels.where(levels.isin(counts.index[counts >= _FEWEST])))[0]
    if (np.unique(groups, return_counts=True)[1] >= _FEWEST).sum() < 2:
        return np.nan
    return chi_square_p(*log_rank(cohort.time, cohort.event, groups))
