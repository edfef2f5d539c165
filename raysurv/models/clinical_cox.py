"""The arm to beat: a ridge Cox model on the covariates alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import torch

from raysurv.errors import UserError
from raysurv.features.step import FeaturePlan
from raysurv.models.base import Inputs, Model
from raysurv.models.parameters import Rate
from raysurv.nn.batches import Feed
from raysurv.nn.concordance import c_index
from raysurv.nn.cox import Ties, cox_loss
from raysurv.nn.loop import Curve, Member, Outcome, Pack
from raysurv.nn.rows import CLINICAL, Rows
from raysurv.nn.stack import Weights


@dataclass(frozen=True, kw_only=True)
class ClinicalCox(Model):
    """Maximises the log partial likelihood − l2 / 2 × |coefficients|², so the penalty fades as events grow."""

    name: ClassVar[str] = "clinical_cox"

    l2: Rate = 5.0
    ties: Ties = "efron"

    def features(self, inputs: Inputs) -> FeaturePlan:
        if not inputs.clinical:
            raise UserError("clinical_cox needs covariates. Name them under cohort.covariates.")
        return FeaturePlan(clinical=True)

    @classmethod
    def fit(cls, settings: Sequence[Self], pack: Pack) -> list[Outcome]:
        return [model._fit(member) for model, member in zip(settings, pack.members, strict=True)]

    def _fit(self, member: Member) -> Outcome:
        from scipy.optimize import minimize

        batch, valid = Feed([member.train], self.ties, torch.device("cpu")).whole, member.valid
        x, penalty = batch.blocks[CLINICAL][0].double(), self.l2 / member.train.event.sum()

        def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
            beta = torch.tensor(values, requires_grad=True)
            loss = cox_loss(beta[None] @ x, batch.sets)[0] + penalty / 2 * beta.square().sum()
            return loss.item(), torch.autograd.grad(loss, beta)[0].numpy()

        coefficients = np.zeros(len(x))
        if len(x):  # there is no column if every level is too rare
            coefficients = minimize(objective, coefficients, jac=True, method="L-BFGS-B", tol=1e-14).x
        weights = {"coefficients": coefficients}
        scores = (
            []
            if valid is None
            else [c_index(self.risk(weights, valid, "cpu"), valid.time, valid.event, valid.strata)]
        )
        return Outcome(Curve(epochs=[1], scores=scores), weights)

    def risk(self, weights: Weights, rows: Rows, device: str) -> np.ndarray:
        return weights["coefficients"] @ rows.blocks[CLINICAL]
