"""Survival curves and risk groups from any model, by what its training rows and inner validation showed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from math import isnan, nan

import numpy as np
import torch

from raysurv.cohort.cohort import Cohort
from raysurv.fitting.fitted import FittedModel
from raysurv.models.baselines.clinical_cox import ClinicalCox
from raysurv.models.targets import Classifier, TimePredictor
from raysurv.stats.cox import CoxRegression
from raysurv.stats.survival import Steps, breslow, product_limit

NO_STRATUM = -1
_SUREST = 0.005  # a classifier's 0 or 1 is taken for this far from certain


@dataclass(frozen=True)
class Forecast:
    """What a model says of some rows. high: whether the risk is above the training rows' median.

    survival: from times (rows or 1, k) to the chances (rows, k) of no event by then.
    class_horizon: for a classifier, by when its risk is the chance of an event.
    time: for a model that predicts one, each row's, in the cohort's unit.
    """

    risk: np.ndarray
    high: np.ndarray
    survival: Callable[[np.ndarray], np.ndarray]
    class_horizon: float | None = None
    time: np.ndarray | None = None

    @property
    def groups(self) -> np.ndarray:
        return np.where(self.high, "high", "low")


@dataclass(frozen=True)
class Forecaster:
    """validation_c: the C of the model's configuration in inner validation, or NaN if it had none."""

    fitted: FittedModel
    validation_c: float = nan

    def forecast(self, cohort: Cohort) -> Forecast:
        return self.in_parts([cohort], cohort.strata)

    def in_parts(self, parts: Iterable[Cohort], strata: np.ndarray | None) -> Forecast:
        """For the rows of all `parts`, of which only one needs to be in memory at a time."""
        fitted, risks, chances = self.fitted, [], []
        for rows in map(fitted.rows, parts):
            risks.append(fitted.model.risk(fitted.weights, rows, "cpu").astype(np.float64))
            chances.append(fitted.chances(rows))
        forecast = self.from_risk(np.concatenate(risks), strata)
        if not chances[0].size:
            return forecast
        return replace(
            forecast, survival=_over_spans(self._rebalanced(np.vstack(chances)), fitted.known["ends"])
        )

    def _rebalanced(self, chances: np.ndarray) -> np.ndarray:
        """Weights the spans so that the training rows' mean curve is their Kaplan-Meier curve.

        A network that is stopped by its C has learnt the order of the patients, but often not how common events are.
        """
        training = self.fitted.training
        if "chances" not in training:
            return chances
        survival = product_limit(training["time"], training["event"]).at(self.fitted.known["ends"])
        shares, weights = -np.diff(survival, prepend=1, append=0), np.ones(chances.shape[1])
        for _ in range(50):
            weights *= shares / _summing_to_1(training["chances"] * weights).mean(0).clip(min=1e-300)
        return _summing_to_1(chances * weights)

    def from_risk(self, risk: np.ndarray, strata: np.ndarray | None = None) -> Forecast:
        """Proportional hazards. A row of a stratum that training did not have gets the baseline of all rows."""
        model, known, baselines = self.fitted.model, self.fitted.known, self._baselines
        hazard = np.exp(self._log_hazard(risk))[:, None]
        own = np.full(len(risk), NO_STRATUM) if strata is None else strata
        own = np.where(np.isin(own, list(baselines)), own, NO_STRATUM)

        def survival(times: np.ndarray) -> np.ndarray:
            cumulative = np.empty((len(risk), times.shape[1]))
            for stratum in np.unique(own):
                rows = own == stratum
                cumulative[rows] = baselines[stratum].at(times if len(times) == 1 else times[rows])
            return np.exp(-cumulative * hazard)

        forecast = Forecast(risk, risk > np.median(self.fitted.training["risk"]), survival)
        if isinstance(model, Classifier):
            return replace(forecast, class_horizon=known["horizon"].item())
        if isinstance(model, TimePredictor):
            return replace(forecast, time=model.scaled_time(torch.tensor(risk)).numpy() * known["longest"])
        return forecast

    @cached_property
    def slope(self) -> float:
        """What a unit of risk is worth in log hazard.

        The training rows overstate it, as the model has seen their outcomes. So their Cox slope is only an upper
        limit, and is lowered until the curves promise no higher a C than inner validation found.
        """
        training, most = self.fitted.training, self._training_slope
        if isnan(self.validation_c) or isinstance(self.fitted.model, ClinicalCox):
            return min(most, 1.0)
        return _slope_for(self.validation_c, self._score(training["risk"]), training["event"].mean(), most)

    @cached_property
    def _training_slope(self) -> float:
        training = self.fitted.training
        scores = self._score(training["risk"])
        if isinstance(self.fitted.model, ClinicalCox) or not (deviation := scores.std()):
            return 1.0
        cox = CoxRegression(training["time"], training["event"], training.get("strata"))
        return max(cox.fit(scores[None, None] / deviation, 1.0).coefficients.item(), 0) / deviation

    def _score(self, risk: np.ndarray) -> np.ndarray:
        """A probability of an event by some time is 1 − exp(−the cumulative hazard)."""
        if isinstance(self.fitted.model, Classifier):
            return np.log(-np.log1p(-risk.clip(_SUREST, 1 - _SUREST)))
        return risk

    def _log_hazard(self, risk: np.ndarray) -> np.ndarray:
        centre = np.median(self._score(self.fitted.training["risk"]))
        return (self.slope * (self._score(risk) - centre)).clip(-50, 50)

    @cached_property
    def _baselines(self) -> dict[int, Steps]:
        """Breslow's, unless the slope was lowered: it would then expect too much of the rows that are left late on."""
        training = self.fitted.training
        estimate = breslow if self.slope == self._training_slope else _averaging_to_kaplan_meier
        columns = self._log_hazard(training["risk"]), training["time"], training["event"]
        strata = training.get("strata", np.empty(0, int))
        own = {int(s): estimate(*(x[strata == s] for x in columns)) for s in np.unique(strata)}
        return own | {NO_STRATUM: estimate(*columns)}


def _averaging_to_kaplan_meier(log_hazard: np.ndarray, time: np.ndarray, event: np.ndarray) -> Steps:
    """The baseline under which the mean of these rows' curves is their Kaplan-Meier curve."""
    curve, typical = product_limit(time, event), _typical(log_hazard, 256)
    tried = np.linspace(-typical.max() - 12, 4 - typical.min(), 400)
    mean = np.exp(-np.exp(tried[:, None] + typical)).mean(1)
    return Steps(curve.times, np.exp(np.interp(-curve.values, -mean, tried)) * (curve.values < 1), 0.0)


def _slope_for(c_index: float, scores: np.ndarray, event_share: float, most: float) -> float:
    """The slope, up to `most`, at which proportional hazards imply this C.

    With constant hazards a and b, and censoring at the rate c that gives this share of events, a pair is comparable
    with the chance (a + b) / (a + b + 2c), and in the right order with the chance max(a, b) / (a + b + 2c).
    """
    slopes, typical, implied = most * np.linspace(0, 1, 33) ** 2, _typical(scores, 64), []
    rates = np.exp(np.linspace(-20, 20, 161))
    for slope in slopes:
        hazard = np.exp((slope * (typical - np.median(typical))).clip(-50, 50))
        censoring = np.interp(-event_share, -(hazard / (hazard + rates[:, None])).mean(1), rates)
        both = hazard + hazard[:, None]
        weights = 1 / (both + 2 * censoring)
        implied.append((np.maximum(hazard, hazard[:, None]) * weights).sum() / (both * weights).sum())
    return float(np.interp(c_index, np.maximum.accumulate(implied), slopes))


def _typical(values: np.ndarray, count: int) -> np.ndarray:
    """At most `count` values that stand for them all."""
    return values if len(values) <= count else np.quantile(values, (np.arange(count) + 0.5) / count)


def _summing_to_1(chances: np.ndarray) -> np.ndarray:
    return chances / chances.sum(1, keepdims=True)


def _over_spans(chances: np.ndarray, ends: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """From each span's chance (rows, spans), spread evenly over it. The last span has no end."""
    starts = np.append(0, ends[:-1])

    def survival(times: np.ndarray) -> np.ndarray:
        left = np.ones((len(chances), times.shape[1]))
        for chance, start, end in zip(chances.T, starts, ends, strict=False):
            passed = ((times - start) / (end - start)).clip(0, 1) if end > start else times >= end
            left -= chance[:, None] * passed
        return left.clip(0, 1)

    return survival
