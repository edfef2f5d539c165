"""The arm to beat: a ridge Cox model on the covariates alone."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from raysurv.errors import UserError
from raysurv.features.step import FeaturePlan
from raysurv.models.base import Inputs
from raysurv.models.estimated import Linear
from raysurv.nn.cox import Ties
from raysurv.nn.rows import CLINICAL, Rows
from raysurv.nn.stack import Weights
from raysurv.parameters import Rate
from raysurv.stats.cox import CoxRegression


@dataclass(frozen=True, kw_only=True)
class ClinicalCox(Linear):
    """A ridge Cox model on the covariates alone."""

    name: ClassVar[str] = "clinical_cox"

    l2: Rate = 5.0  # beside the summed likelihood, so the penalty fades as events grow
    ties: Ties = "efron"

    def features(self, inputs: Inputs) -> FeaturePlan:
        if not inputs.clinical:
            raise UserError("clinical_cox needs covariates. Name them under cohort.covariates.")
        return FeaturePlan(clinical=True)

    def estimate(self, train: Rows, seed: int) -> Weights:
        x = train.blocks[CLINICAL]
        if not len(x):  # every level is too rare
            return {"coefficients": np.zeros(0)}
        cox = CoxRegression(train.time, train.event, train.strata, self.ties)
        return {"coefficients": cox.fit(x[None], self.l2).coefficients[0]}
