"""Survival curves and tests between groups. A censoring at the time of an event counts as coming after it."""

from dataclasses import dataclass
from math import exp, nan, sqrt
from statistics import NormalDist

import numpy as np
import torch

from raysurv.stats.cox import CoxRegression

Z_95 = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Steps:
    """A function of time that is `start` until the first of `times`, and continuous from the right."""

    times: np.ndarray
    values: np.ndarray
    start: float

    def at(self, times: np.ndarray | float) -> np.ndarray:
        return np.append(self.start, self.values)[np.searchsorted(self.times, times, side="right")]


def breslow(log_hazard: np.ndarray, time: np.ndarray, event: np.ndarray) -> Steps:
    """The cumulative hazard of a row whose log hazard is 0."""
    times, place = np.unique(time, return_inverse=True)
    at_risk = np.bincount(place, np.exp(log_hazard))[::-1].cumsum()[::-1]
    return Steps(times, (np.bincount(place, event) / at_risk).cumsum(), 0.0)


def product_limit(time: np.ndarray, event: np.ndarray) -> Steps:
    """The Kaplan-Meier curve alone, which spares `predict` a second of imports."""
    hazard = breslow(np.zeros(len(time)), time, event)
    return Steps(hazard.times, np.cumprod(1 - np.diff(hazard.values, prepend=0).clip(max=1)), 1.0)


def kaplan_meier(time: np.ndarray, event: np.ndarray) -> tuple[Steps, Steps, Steps]:
    """The curve, and the lower and upper ends of its pointwise 95% interval on the log-log scale."""
    from sksurv.nonparametric import kaplan_meier_estimator

    if not event.any():
        flat = Steps(np.unique(time), np.ones(len(np.unique(time))), 1.0)
        return flat, flat, flat
    times, survival, (lower, upper) = kaplan_meier_estimator(event, time, conf_type="log-log")
    return Steps(times, survival, 1.0), Steps(times, lower, 1.0), Steps(times, upper, 1.0)


def log_rank(time: np.ndarray, event: np.ndarray, groups: np.ndarray) -> tuple[float, int]:
    """The chi-square between groups, and its degrees of freedom: none if there is nothing to compare."""
    from sksurv.compare import compare_survival
    from sksurv.util import Surv

    seen = time >= time[event].min(initial=np.inf)  # a group that is gone by then has no variance
    freedom = len(np.unique(groups[seen])) - 1
    if freedom < 1:
        return 0.0, 0
    try:
        return float(compare_survival(Surv.from_arrays(event[seen], time[seen]), groups[seen])[0]), freedom
    except np.linalg.LinAlgError:  # all who were at risk had the event at once
        return 0.0, 0


def chi_square_p(statistic: float, freedom: int) -> float:
    from scipy.special import chdtrc

    return float(chdtrc(freedom, statistic)) if freedom else nan


def hazard_ratio(time: np.ndarray, event: np.ndarray, high: np.ndarray) -> tuple[float, float, float]:
    """Of the `high` rows to the others, with its 95% Wald interval. NaN where it is 0 or infinite."""
    for side in (high, ~high):
        if time[event & side].min(initial=np.inf) > time[~side].max(initial=-np.inf):
            return nan, nan, nan
    fit = CoxRegression(time, event).fit(high[None, None].astype(float))
    log, reach = fit.coefficients.item(), Z_95 * fit.standard_errors.item()
    return exp(log), exp(log - reach), exp(log + reach)


def scaled_schoenfeld(
    x: np.ndarray, time: np.ndarray, event: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The events' times in order, each one's estimate of x's coefficient then, and the p-value of a trend.

    The test is Grambsch and Therneau's (1994), against the events' ranks in time.
    """
    from scipy.stats import rankdata

    cox = CoxRegression(time, event)
    fit, ordered = cox.fit(x[None, None]), torch.from_numpy(x[cox.order]).double()
    slope, variance = fit.coefficients.item(), fit.standard_errors.item() ** 2
    means = cox.risk_set_means(ordered[None, None], slope * ordered[None])[0, 0]
    residuals, times = (ordered[cox.event] - means).numpy()[::-1], time[cox.order][cox.event.numpy()][::-1]
    ranks = rankdata(times) - (len(times) + 1) / 2
    spread = sqrt(ranks @ ranks / (len(times) * variance))
    p_value = chi_square_p((ranks @ residuals / spread) ** 2, 1) if spread and x.std() else nan
    return times, slope + len(times) * variance * residuals, p_value
