"""The elastic-net Cox model (Simon et al. 2011), from scikit-survival."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10
from typing import ClassVar, Self

import numpy as np

from raysurv.models.baselines.shared import Shared
from raysurv.models.estimated import Linear, survival_outcome
from raysurv.models.preparation import OmicsModel
from raysurv.nn.rows import CLINICAL, Rows
from raysurv.nn.stack import Weights
from raysurv.parameters import Rate, Share
from raysurv.stats.cox import CoxRegression
from raysurv.study.space import Choice, Range, Space

_PER_DECADE = 12


@dataclass(frozen=True, kw_only=True)
class Coxnet(Linear, Shared, OmicsModel):
    """An elastic-net Cox model, with the covariates lightly penalised."""

    name: ClassVar[str] = "coxnet"
    space: ClassVar[Space] = {"alpha": Choice(*Range(0.0316, 1.0, "log", points=19).grid())}

    alpha: Rate = 0.2
    l1_ratio: Share = 0.5
    clinical_penalty: Share = 0.05  # as a share of an omics feature's

    @classmethod
    def estimate_all(cls, settings: Sequence[Self], train: Rows, seed: int) -> Iterable[Weights]:
        """One path serves all alphas. Between its steps, coefficients are interpolated."""
        paths = {}
        for model in sorted(settings, key=lambda model: model.alpha):
            if (model.l1_ratio, model.clinical_penalty) not in paths:
                paths[model.l1_ratio, model.clinical_penalty] = model._path(train)
        for model in settings:
            first, path = paths[model.l1_ratio, model.clinical_penalty]
            place = np.clip(_step(model.alpha) - first, 0, len(path) - 1)
            yield {"coefficients": (1 - place % 1) * path[floor(place)] + place % 1 * path[ceil(place)]}

    def _path(self, train: Rows) -> tuple[int, np.ndarray]:
        """The step at which nothing has entered yet, and (steps, features) from there down to this alpha."""
        from sksurv.linear_model import CoxnetSurvivalAnalysis

        x, outcome = train.joined().astype(np.float64), survival_outcome(train)
        penalty = np.ones(x.shape[1])
        penalty[x.shape[1] - len(train.blocks.get(CLINICAL, ())) :] = self.clinical_penalty
        slopes = np.abs(CoxRegression(train.time, train.event, ties="breslow").residuals() @ x) / len(x)
        first = floor(_step((slopes * penalty.mean() / penalty).max() / self.l1_ratio + 1e-9))
        path, last = [np.zeros(x.shape[1])], ceil(_step(self.alpha))
        # The library ends a path wherever the fit stalls, as it does once the covariates are in. It is then resumed.
        while (resumed := first + len(path)) <= last:
            alphas = 10 ** (-np.arange(resumed, last + 1) / _PER_DECADE)
            net = CoxnetSurvivalAnalysis(
                alphas=alphas, l1_ratio=self.l1_ratio, penalty_factor=penalty, tol=1e-6
            )
            try:
                with warnings.catch_warnings(action="ignore"):  # that no feature has entered yet
                    path += list(net.fit(x, outcome).coef_.T)
            except ArithmeticError:  # so small a penalty lets the risks overflow
                last -= 1
        return first, np.array(path)


def _step(alpha: float) -> float:
    """Every path takes the same steps, so that no member's result depends on which others share it."""
    return round(-_PER_DECADE * log10(alpha), 2)
