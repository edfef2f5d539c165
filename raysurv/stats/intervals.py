"""Intervals for a mean over splits that share patients, and tests between two arms' scores."""

from dataclasses import dataclass
from math import nan, sqrt

import numpy as np


@dataclass(frozen=True)
class Estimate:
    """A mean with its 95% interval, and the two-sided p-value against 0."""

    mean: float
    lower: float = nan
    upper: float = nan
    p_value: float = nan

    @classmethod
    def of(cls, mean: float, variance: float, freedom: int) -> "Estimate":
        from scipy.special import stdtr, stdtrit

        if freedom < 1 or np.isnan(variance):
            return cls(mean)
        reach = stdtrit(freedom, 0.975) * sqrt(variance)
        p_value = 2 * stdtr(freedom, -abs(mean) / sqrt(variance)) if variance else float(mean == 0)
        return cls(mean, mean - reach, mean + reach, float(p_value))


def over_splits(values: np.ndarray, correlation: float) -> Estimate:
    """The corrected resampled t interval (Nadeau and Bengio 2003), for one score from each split.

    correlation: between two splits' scores. At 0 this is the plain t interval.
    """
    count = len(values)
    variance = values.var(ddof=1) * (1 / count + correlation / (1 - correlation)) if count > 1 else nan
    return Estimate.of(float(values.mean()), variance, count - 1)


def over_patients(values: np.ndarray, without: np.ndarray) -> Estimate:
    """For splits that are tested on the same patients, whose spread says nothing of other patients.

    values: (splits,). without: (splits, blocks), the scores with each block of patients left out in turn.
    The variance is the jackknife's over the blocks, plus that of the mean over the splits.
    """
    blocks = without.shape[1]
    between = values.var(ddof=1) / len(values) if len(values) > 1 else 0
    return Estimate.of(float(values.mean()), (blocks - 1) * without.mean(0).var() + between, blocks - 1)


def wilcoxon_p(differences: np.ndarray) -> float:
    """The signed-rank test, two-sided, without the differences that are zero."""
    from scipy.stats import wilcoxon

    differing = differences[differences != 0]
    method = "exact" if len(differing) <= 50 else "asymptotic"
    return float(wilcoxon(differing, method=method).pvalue) if len(differing) else 1.0


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's correction over those that are not NaN."""
    order = np.argsort(p_values)[: (~np.isnan(p_values)).sum()]
    corrected = np.full(len(p_values), nan)
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return corrected
