"""Models that learn something other than a hazard: a class at a horizon, or a time."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from raysurv.features.filters import MostlyMeasured, MostVariable
from raysurv.features.scalers import Symmetric
from raysurv.features.step import Step
from raysurv.models.preparation import OmicsModel
from raysurv.nn.batches import Batch
from raysurv.nn.concordance import concordance
from raysurv.nn.rows import Rows
from raysurv.nn.stack import Known, Weights
from raysurv.parameters import OptionalAmount, Penalty
from raysurv.stats.horizon import horizon_for, labels


def mean_over(values: Tensor, counted: Tensor) -> Tensor:
    """The mean along the last axis of the values that are counted; zero if none is."""
    return (values * counted).sum(-1) / counted.sum(-1).clamp(min=1)


@dataclass(frozen=True, kw_only=True)
class Classifier(OmicsModel):
    """Its risk is the probability of an event by the horizon. Rows censored before then have no label."""

    horizon: OptionalAmount = None  # None: the mean follow-up of the training rows' survivors

    def paper_steps(self) -> tuple[Step, ...]:
        return MostlyMeasured(missing=0.2), MostVariable(self.most_features()), Symmetric()

    def learn(self, train: Rows) -> Weights:
        return {"horizon": np.array([horizon_for(train.time, train.event, self.horizon)])}

    @classmethod
    def criterion(cls, settings: Sequence[Self], known: Known, risk: Tensor, batch: Batch) -> Tensor:
        positive, labelled = labels(*batch.time_and_event(len(risk)), known["horizon"])
        return mean_over(torch.where(positive, risk, 1 - risk).clamp(min=1e-6).log(), labelled)


@dataclass(frozen=True, kw_only=True)
class TimePredictor(OmicsModel):
    """It predicts a scaled time: a share of the training rows' longest."""

    criteria: ClassVar[tuple[str, ...]] = ("c_index", "likelihood", "c_minus_mse")

    mse_weight: Penalty = 1.0  # the β of C − β × MSE

    @staticmethod
    @abstractmethod
    def scaled_time(risk: Tensor) -> Tensor: ...

    def learn(self, train: Rows) -> Weights:
        return {"longest": np.array([train.time.max() or 1.0], np.float64)}

    @classmethod
    def criterion(cls, settings: Sequence[Self], known: Known, risk: Tensor, batch: Batch) -> Tensor:
        if settings[0].select != "c_minus_mse":
            return super().criterion(settings, known, risk, batch)
        weight = risk.new_tensor([member.mse_weight for member in settings])
        return concordance(risk, batch.sets) - weight * time_error(cls.scaled_time(risk), batch, known)


def time_error(scaled: Tensor, batch: Batch, known: Known) -> Tensor:
    """(members,): the mean squared error of scaled times (members, rows), over the uncensored rows."""
    time, event = batch.time_and_event(len(scaled))
    return mean_over((scaled - (time / known["longest"]).to(scaled.dtype)).square(), event)
