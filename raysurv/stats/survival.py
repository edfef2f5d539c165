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


def _counts(time: np.ndarray, event: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct times, and at each the rows at risk and the events."""
    times, place, leaving = np.unique(time, return_inverse=True, return_counts=True)
    return times, leaving[::-1].cumsum()[::-1].astype(float), np.bincount(place, event)


def product_limit(time: np.ndarray, event: np.ndarray) -> Steps:
    """The Kaplan-Meier curve."""
    times, at_risk, events = _counts(time, event)
    return Steps(times, np.cumprod(1 - events / at_risk), 1.0)


def uncensored(time: np.ndarray, event: np.ndarray) -> Steps:
    """The chance of not having been censored, by the reverse Kaplan-Meier curve."""
    times, at_risk, events = _counts(time, event)
    left = at_risk - events
    return Steps(times, np.cumprod(1 - (left - np.append(at_risk[1:], 0)) / left.clip(min=1)), 1.0)


def kaplan_meier(time: np.ndarray, event: np.ndarray) -> tuple[Steps, Steps, Steps]:
    """The curve, and the lower and upper ends of its pointwise 95% interval: Greenwood's, on the log-log scale."""
    curve, (times, at_risk, events) = product_limit(time, event), _counts(time, event)
    error = np.sqrt(np.cumsum(events / (at_risk * (at_risk - events).clip(min=1))))
    reach = Z_95 * error / -np.log(curve.values.clip(1e-300, 1 - 1e-15))
    return (
        curve,
        Steps(times, curve.values ** np.exp(reach), 1.0),
        Steps(times, curve.values ** np.exp(-reach), 1.0),
    )


def log_rank(time: np.ndarray, event: np.ndarray, groups: np.ndarray) -> tuple[float, int]:
    """The chi-square between groups, and its degrees of freedom: none if there is nothing to compare."""
    seen = time >= time[event].min(initial=np.inf)  # a group that is gone by then has no variance
    others = np.unique(groups[seen])[1:]
    if not len(others):
        return 0.0, 0
    times, at_risk, events = _counts(time, event)
    members = [np.sort(time[groups == group]) for group in others]
    shares = np.array([len(own) - own.searchsorted(times) for own in members]) / at_risk
    excess = (groups[event] == others[:, None]).sum(1) - shares @ events
    weighted = shares * events * (at_risk - events) / (at_risk - 1).clip(min=1)
    try:
        return float(excess @ np.linalg.solve(np.diag(weighted.sum(1)) - weighted @ shares.T, excess)), len(
            others
        )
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
    cox = CoxRegression(time, event)
    fit, ordered = cox.fit(x[None, None]), torch.from_numpy(x[cox.order]).double()
    slope, variance = fit.coefficients.item(), fit.standard_errors.item() ** 2
    means = cox.risk_set_means(ordered[None, None], slope * ordered[None])[0, 0]
    residuals, times = (ordered[cox.event] - means).numpy()[::-1], time[cox.order][cox.event.numpy()][::-1]
    ranks = (times.searchsorted(times) + times.searchsorted(times, "right") - len(times)) / 2
    spread = sqrt(ranks @ ranks / (len(times) * variance))
    p_value = chi_square_p((ranks @ residuals / spread) ** 2, 1) if spread and x.std() else nan
    return times, slope + len(times) * variance * residuals, p_value
