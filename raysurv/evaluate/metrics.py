"""Every score of one model on one set of held-out rows. docs/metrics.md defines each."""

from dataclasses import dataclass
from math import floor, log10, nan, sqrt
from typing import Self

import numpy as np

from raysurv.evaluate.curves import Forecast
from raysurv.nn.concordance import TIED_WITHIN, c_index
from raysurv.stats.horizon import labels
from raysurv.stats.survival import chi_square_p, hazard_ratio, log_rank, product_limit, uncensored

TITLES = {
    "c_index": "Harrell's C",
    "c_index_within_strata": "Harrell's C within strata",
    "uno_c": "Uno's C",
    "auc": "AUC at the horizon",
    "mean_auc": "Mean AUC",
    "brier": "Brier score",
    "integrated_brier": "Integrated Brier score",
    "brier_skill": "Brier skill",
    "calibration_gap": "Calibration gap",
    "accuracy": "Accuracy",
    "f1": "F1",
    "class_auc": "Class AUC",
    "mse": "MSE",
    "rmse": "RMSE",
    "mae": "MAE",
    "median_error": "Median error",
}
"""The metrics that are averaged over splits. The others are p-values, ratios and horizons."""

OF_CLASSIFIERS = ("accuracy", "f1", "class_auc", "class_horizon")
OF_TIME_PREDICTORS = ("mse", "rmse", "mae", "median_error")
GRID_POINTS, D_BINS = 50, 10


@dataclass(frozen=True)
class Outcomes:
    time: np.ndarray
    event: np.ndarray
    strata: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(
            self.time[rows], self.event[rows], None if self.strata is None else self.strata[rows]
        )


def supported_horizon(wanted: float | None, time: np.ndarray, longest: float) -> float:
    """`wanted`, or else the time that a quarter of the rows outlast; but always short of `longest`."""
    if wanted and wanted < longest:
        return wanted
    return round_down(min(wanted or np.quantile(time, 0.75) or longest, 0.999 * longest))


def round_down(time: float) -> float:
    """To two digits."""
    unit = 10.0 ** (floor(log10(time)) - 1) if time else 1
    return float(f"{floor(round(time / unit, 9)) * unit:.2g}")


def scores(
    forecast: Forecast,
    test: Outcomes,
    censoring: Outcomes,
    horizon: float,
    rows: np.ndarray | slice = slice(None),
) -> dict[str, float]:
    """The metrics of `TITLES` that apply, on `rows` of `test`. censoring: the rows that estimate it."""
    kept = np.arange(len(test.time))[rows]
    risk, test = forecast.risk[kept], test.take(kept)
    found = {"c_index": c_index(risk, test.time, test.event)}
    if test.strata is not None:
        found["c_index_within_strata"] = c_index(risk, test.time, test.event, test.strata)
    if test.time[test.event].min(initial=np.inf) < horizon < test.time.max():
        times = np.linspace(test.time.min(), horizon, GRID_POINTS)
        found |= _up_to_horizon(risk, forecast.survival(times[None])[kept], times, test, censoring)
    if forecast.class_horizon is not None:
        found |= _of_classes(risk, test, forecast.class_horizon)
    if forecast.time is not None and test.event.any():
        errors = np.abs(forecast.time[kept] - test.time)[test.event]
        squared = float(np.mean(errors**2))
        found |= {
            "mse": squared,
            "rmse": sqrt(squared),
            "mae": errors.mean(),
            "median_error": np.median(errors),
        }
    return found


def tests(forecast: Forecast, test: Outcomes, horizon: float) -> dict[str, float]:
    """The tests of one set of rows, and the horizons that its scores were taken at."""
    found = {
        "hazard_ratio": hazard_ratio(test.time, test.event, forecast.high)[0],
        "logrank_p": chi_square_p(*log_rank(test.time, test.event, forecast.high)),
        "d_calibration_p": d_calibration(forecast.survival(test.time[:, None])[:, 0], test.event)[1],
        "horizon": horizon,
    }
    return found if forecast.class_horizon is None else found | {"class_horizon": forecast.class_horizon}


def _up_to_horizon(
    risk: np.ndarray, survival: np.ndarray, times: np.ndarray, test: Outcomes, censoring: Outcomes
) -> dict[str, float]:
    horizon = times[-1]
    followed = uncensored(censoring.time, censoring.event)
    curve = product_limit(test.time, test.event)
    # What happens after the horizon does not count, and the censoring there may be unknown.
    weights = (test.event & (test.time <= horizon)) / followed.at(test.time.clip(max=horizon))
    controls = test.time[:, None] > times
    cases = weights[:, None] * ~controls
    aucs, falls = _aucs(risk, cases, controls), -np.diff(curve.at(times), prepend=1)
    own, plain = (
        (cases * curves**2 + controls * (1 - curves) ** 2 / followed.at(times)).mean(0)
        for curves in (survival, product_limit(censoring.time, censoring.event).at(times))
    )
    return {
        "uno_c": c_index(risk, test.time, test.event, weights=weights**2 * (test.time < horizon)),
        "auc": aucs[-1],
        "mean_auc": aucs @ falls / falls.sum(),
        "brier": own[-1],
        "integrated_brier": np.trapezoid(own, times) / (horizon - times[0]),
        "brier_skill": 1 - np.trapezoid(own, times) / np.trapezoid(plain, times),
        "calibration_gap": curve.at(horizon).item() - survival[:, -1].mean(),
    }


def _aucs(risk: np.ndarray, cases: np.ndarray, controls: np.ndarray) -> np.ndarray:
    """For each column of the weights `cases` and `controls` (rows, k), how often a case has the higher risk.

    Ties count half. It is zero for a column without a case.
    """
    order = risk.argsort()
    distinct = np.flatnonzero(np.diff(risk[order], prepend=-np.inf) > TIED_WITHIN)
    cases, controls = (np.add.reduceat(own[order], distinct, dtype=float) for own in (cases, controls))
    return (cases * (controls.cumsum(0) - controls / 2)).sum(0) / (cases.sum(0) * controls.sum(0)).clip(
        min=1e-300
    )


def _of_classes(chance: np.ndarray, test: Outcomes, horizon: float) -> dict[str, float]:
    positive, known = labels(test.time, test.event, horizon)
    truth, chance = positive[known], chance[known]
    if not len(truth):
        return {}
    said, both = chance > 0.5, 0 < truth.sum() < len(truth)
    return {
        "accuracy": np.mean(said == truth),
        "f1": 2 * (said & truth).sum() / max(said.sum() + truth.sum(), 1),
        "class_auc": _aucs(chance, truth[:, None], ~truth[:, None]).item() if both else nan,
    }


def d_calibration(survival: np.ndarray, event: np.ndarray) -> tuple[np.ndarray, float]:
    """The rows in each tenth of predicted survival at their own time, and the p-value that all hold as many.

    A censored row is spread evenly over the values below its own (Haider et al. 2020).
    """
    edges = np.linspace(0, 1, D_BINS + 1)
    spread = np.diff((edges / survival[~event, None].clip(min=1e-300)).clip(max=1), axis=1).sum(0)
    counts, even = np.histogram(survival[event], edges)[0] + spread, len(survival) / D_BINS
    return counts, chi_square_p(((counts - even) ** 2).sum() / even, D_BINS - 1)
