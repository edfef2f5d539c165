"""The arm to beat: a ridge Cox model on the covariates alone, fitted by scikit-survival."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from raysurv.errors import UserError
from raysurv.features.step import FeaturePlan
from raysurv.models.base import Inputs, Model
from raysurv.models.parameters import Rate
from raysurv.nn.concordance import c_index
from raysurv.nn.cox import Ties
from raysurv.nn.loop import Curve, Member, Outcome, Pack
from raysurv.nn.rows import CLINICAL, Rows
from raysurv.nn.stack import Weights


@dataclass(frozen=True, kw_only=True)
class ClinicalCox(Model):
    name: ClassVar[str] = "clinical_cox"

    l2: Rate = 5.0  # on the summed log likelihood, so it fades as events grow
    ties: Ties = "efron"

    def features(self, inputs: Inputs) -> FeaturePlan:
        if not inputs.clinical:
            raise UserError("clinical_cox needs covariates. Name them under cohort.covariates.")
        return FeaturePlan(clinical=True)

    @classmethod
    def fit(cls, settings: Sequence[Self], pack: Pack) -> list[Outcome]:
        return [model._fit(member) for model, member in zip(settings, pack.members, strict=True)]

    def _fit(self, member: Member) -> Outcome:
        from sksurv.linear_model import CoxPHSurvivalAnalysis
        from sksurv.util import Surv

        train, valid = member.train, member.valid
        x, coefficients = train.blocks[CLINICAL].T.astype(np.float64), np.empty(0)
        if x.size:  # there is no column if every level is too rare
            cox = CoxPHSurvivalAnalysis(alpha=self.l2, ties=self.ties)
            coefficients = cox.fit(x, Surv.from_arrays(train.event, train.time)).coef_
        weights = {"coefficients": coefficients}
        scores = [] if valid is None else [c_index(self.risk(weights, valid, "cpu"), valid.time, valid.event)]
        return Outcome(Curve(epochs=[1], scores=scores), weights)

    def risk(self, weights: Weights, rows: Rows, device: str) -> np.ndarray:
        return weights["coefficients"] @ rows.blocks[CLINICAL]
