"""One Cox model for each feature of a layer, on all the patients who have it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr
from scipy.stats import false_discovery_control

from raysurv.cohort.cohort import Cohort
from raysurv.features.covariates import encode_covariates, fit_covariates
from raysurv.features.filters import moments
from raysurv.features.scalers import LogIfRaw, Standard
from raysurv.features.step import Block
from raysurv.stats.cox import CoxRegression
from raysurv.storage.arrays import Arrays

_CELLS = 100_000  # of the models that are solved together
_COLLINEAR = 1e-4  # a penalty on the covariates, whose levels' columns sum to zero


@dataclass(frozen=True)
class Scaled:
    """A layer with raw abundances put on the log scale, and the patients who have it."""

    block: Block
    patients: Cohort

    @classmethod
    def of(cls, cohort: Cohort, name: str) -> "Scaled":
        layer, patients = cohort.layers[name], cohort.take(np.flatnonzero(cohort.layers[name].present))
        block = Block.of(name, layer)
        return cls(LogIfRaw().apply(LogIfRaw().fit(block, patients), block), patients)

    def scores(self, columns: np.ndarray) -> np.ndarray:
        """(rows, columns) as `preprocess: robust` gives them; zeros for a feature that it would drop."""
        block, scaler = self.block.keep(columns), Standard(clip=3)
        return scaler.apply(scaler.fit(block, self.patients), block).values * (moments(block)[1] > 0)


def univariate_cox(
    scaled: Scaled, columns: np.ndarray, *, adjust: bool = False, halves: bool = False
) -> Arrays:
    """The log hazard ratio for one standard deviation, or with `halves` above the median, and its standard error."""
    patients, found = scaled.patients, np.full((2, len(columns)), np.nan)
    cox = CoxRegression(patients.time, patients.event, patients.strata)
    others = (
        encode_covariates(fit_covariates(patients.covariates), patients.covariates)
        if adjust
        else np.zeros((0, len(patients)))
    )
    penalty = np.array([0, *[_COLLINEAR] * len(others)])
    start = np.append(0, cox.fit(others[None], _COLLINEAR).coefficients if len(others) else [])
    for places in _parts(len(columns), _CELLS // (len(patients) * len(penalty))):
        x = scaled.scores(columns[places]).T
        x = x > np.median(x, axis=1, keepdims=True) if halves else x
        if (varies := x.min(1) < x.max(1)).any():
            beside = np.broadcast_to(others, (varies.sum(), *others.shape))
            fitted = cox.fit(np.concatenate([x[varies, None], beside], 1), penalty, start)
            found[:, places[varies]] = fitted.coefficients[:, 0], fitted.standard_errors[:, 0]
    return {"log_ratio": found[0], "error": found[1]}


def _parts(count: int, size: int) -> Iterator[np.ndarray]:
    return (np.arange(start, min(start + max(size, 1), count)) for start in range(0, count, max(size, 1)))


def wald_table(log_ratio: np.ndarray, error: np.ndarray) -> pd.DataFrame:
    """With 95% intervals, and Benjamini-Hochberg over all the features that could be tested."""
    z, tested = log_ratio / error, ~np.isnan(log_ratio)
    p, q = 2 * ndtr(-np.abs(z)), np.full(len(z), np.nan)
    q[tested] = false_discovery_control(p[tested])
    ratios = np.exp((log_ratio + np.multiply.outer([0, -1.959964, 1.959964], error)).clip(max=700))
    return pd.DataFrame(
        dict(zip(["hazard_ratio", "lower", "upper"], ratios, strict=True))
        | {"z": z, "p_value": p, "q_value": q}
    )
