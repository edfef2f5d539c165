"""Survival curves and risk groups from any model, by what its training rows and inner validation showed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import isnan, nan

import numpy as np
import torch

from raysurv.cohort.cohort import Cohort
from raysurv.fitting.fitted import FittedModel
from raysurv.models.baselines.clinical_cox import ClinicalCox
from raysurv.models.networks.deephit import DeepHit
from raysurv.models.targets import Classifier, TimePredictor
from raysurv.stats.cox import CoxRegression
from raysurv.stats.survival import Steps, breslow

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
        model, weights = self.fitted.model, self.fitted.weights
        rows = self.fitted.rows(cohort)
        forecast = self.from_risk(model.risk(weights, rows, "cpu").astype(np.float64), cohort.strata)
        if not isinstance(model, DeepHit):
            return forecast
        (chances,) = model.infer(weights, rows, "cpu", lambda network, batch: [network.chances(batch)])
        return replace(forecast, survival=_over_spans(chances.T.astype(np.float64), weights["ends"]))

    def from_risk(self, risk: np.ndarray, strata: np.ndarray | None = None) -> Forecast:
        """Breslow's curves. A row of a stratum that training did not have gets the baseline of all rows."""
        model, weights, baselines = self.fitted.model, self.fitted.weights, self._baselines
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
            return replace(forecast, class_horizon=weights["horizon"].item())
        if isinstance(model, TimePredictor):
            return replace(forecast, time=model.scaled_time(torch.tensor(risk)).numpy() * weights["longest"])
        return forecast

    @cached_property
    def slope(self) -> float:
        """What a unit of risk is worth in log hazard.

        The training rows overstate it, as the model has seen their outcomes. So their Cox slope is only an upper
        limit, and is lowered until the curves promise no higher a C than inner validation found.
        """
        if isinstance(self.fitted.model, ClinicalCox):
            return 1.0
        training = self.fitted.training
        scores = self._score(training["risk"])
        if not (deviation := scores.std()):
            return 0.0
        cox = CoxRegression(training["time"], training["event"], training.get("strata"))
        most = max(cox.fit(scores[None, None] / deviation, 1.0).coefficients.item(), 0) / deviation
        return min(most, 1.0) if isnan(self.validation_c) else _slope_for(self.validation_c, scores, most)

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
        training = self.fitted.training
        columns = self._log_hazard(training["risk"]), training["time"], training["event"]
        strata = training.get("strata", np.empty(0, int))
        own = {int(s): breslow(*(x[strata == s] for x in columns)) for s in np.unique(strata)}
        return own | {NO_STRATUM: breslow(*columns)}


def _slope_for(c_index: float, scores: np.ndarray, most: float) -> float:
    """The slope, up to `most`, at which proportional hazards imply this C (Gönen and Heller 2005)."""
    typical = np.quantile(scores, (np.arange(64) + 0.5) / 64)
    gaps, slopes = np.abs(typical - typical[:, None]).ravel(), most * np.linspace(0, 1, 65) ** 2
    return float(np.interp(c_index, (1 / (1 + np.exp(-slopes[:, None] * gaps))).mean(1), slopes))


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
