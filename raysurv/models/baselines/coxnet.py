"""The elastic-net Cox model (Simon et al. 2011), from scikit-survival."""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import ceil, log10
from typing import ClassVar, Self

import numpy as np

from raysurv.models.estimated import Linear, survival_outcome
from raysurv.models.preparation import OmicsModel
from raysurv.nn.rows import CLINICAL, Rows
from raysurv.nn.stack import Weights
from raysurv.parameters import Rate, Share
from raysurv.study.space import Choice, Range, Space

_TOP, _PER_DECADE = 1, 12  # every path starts at 10^_TOP and has the same steps, wherever it ends


@dataclass(frozen=True, kw_only=True)
class Coxnet(Linear, OmicsModel):
    """An elastic-net Cox model, with the covariates lightly penalised."""

    name: ClassVar[str] = "coxnet"
    space: ClassVar[Space] = {"alpha": Choice(*Range(10**-1.5, 1.0, "log", points=19).grid())}

    alpha: Rate = 0.2
    l1_ratio: Share = 0.5
    clinical_penalty: Share = 0.05  # as a share of an omics feature's

    def estimate(self, train: Rows, seed: int) -> Weights:
        (weights,) = self.estimate_all([self], train, seed)
        return weights

    @classmethod
    def estimate_all(cls, settings: Sequence[Self], train: Rows, seed: int) -> Iterable[Weights]:
        """One path serves all alphas. Between its steps, coefficients are interpolated."""
        paths = {}
        for model in sorted(settings, key=lambda model: model.alpha):
            if (model.l1_ratio, model.clinical_penalty) not in paths:
                paths[model.l1_ratio, model.clinical_penalty] = model._path(train)
        for model in settings:
            path = paths[model.l1_ratio, model.clinical_penalty]
            step, beyond = divmod(min(model._place, len(path) - 1), 1)
            yield {"coefficients": (1 - beyond) * path[int(step)] + beyond * path[ceil(step + beyond)]}

    @property
    def _place(self) -> float:
        return max(0.0, round(_PER_DECADE * (_TOP - log10(self.alpha)), 2))

    def _path(self, train: Rows) -> np.ndarray:
        """(steps, features) down to this alpha, or as far as the solver can go."""
        from sksurv.linear_model import CoxnetSurvivalAnalysis

        x, outcome = train.joined().astype(np.float64), survival_outcome(train)
        penalty = np.ones(x.shape[1])
        penalty[x.shape[1] - len(train.blocks.get(CLINICAL, ())) :] = self.clinical_penalty
        for steps in range(ceil(self._place) + 1, 0, -1):
            alphas = 10 ** (_TOP - np.arange(steps) / _PER_DECADE)
            net = CoxnetSurvivalAnalysis(
                alphas=alphas, l1_ratio=self.l1_ratio, penalty_factor=penalty, tol=1e-5
            )
            # It warns if no feature has entered yet, and raises once a small penalty lets the risks overflow.
            with warnings.catch_warnings(action="ignore"), suppress(ArithmeticError):
                return net.fit(x, outcome).coef_.T
        return np.full((1, x.shape[1]), np.nan)
