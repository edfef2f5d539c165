"""Stages and models that run on the stacked engine."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor

from raysurv.features.filters import MostVariable
from raysurv.features.scalers import LogIfRaw, Standard
from raysurv.features.step import FeaturePlan, Step
from raysurv.models.base import Footprint, Inputs, Model, Stage
from raysurv.models.parameters import BatchSize, Count, Penalty, Probability, Rate
from raysurv.nn.batches import Batch, Feed, steps_per_epoch
from raysurv.nn.cox import Ties
from raysurv.nn.loop import Outcome, Pack, train
from raysurv.nn.network import Network
from raysurv.nn.rows import Layout, Rows
from raysurv.nn.stack import Stack, Weights, put, slots_of


@dataclass(frozen=True, kw_only=True)
class NeuralStage(Stage):
    epochs: Count = 500
    batch_size: BatchSize = None
    optimizer: Literal["adam", "sgd"] = "adam"
    lr: Rate = 1e-3
    lr_decay: Penalty = 0.0
    momentum: Probability = 0.9
    l2: Penalty = 0.0
    keep: Literal["best", "last"] = "last"

    @classmethod
    @abstractmethod
    def network(cls, settings: Sequence[Self], stack: Stack) -> Network:
        """The stacked network, with one member for each of `settings`."""

    def structure(self) -> Hashable:
        """The parameters that change which layers there are. Widths and rates may differ within a stack."""
        return ()

    @property
    def ties(self) -> Ties:
        return "efron"

    @property
    def budget(self) -> int:
        return self.epochs

    @property
    def keeps_best_epoch(self) -> bool:
        return self.keep == "best"

    def shape(self, rows: int) -> Hashable:
        steps = steps_per_epoch(rows, self.batch_size)
        return type(self), self.structure(), self.optimizer, self.ties, self.batch_size, steps

    @classmethod
    def fit(cls, settings: Sequence[Self], pack: Pack) -> list[Outcome]:
        stack = pack.stack()
        return train(cls.network(settings, stack), stack, settings, pack)

    def footprint(self, layout: Layout, rows: int) -> Footprint:
        slots = dict(slots_of(self.network([self], Stack([layout], [0])))).values()
        weights = sum(slot.tensor.numel() for slot in slots)
        units = sum(slot.tensor.shape[1] for slot in slots if slot.tensor.ndim == 3)
        batch = min(rows, self.batch_size or rows)
        per_step = 3 * batch * weights + 60 * weights + 200 * batch * units
        steps = steps_per_epoch(rows, batch)
        return Footprint(20 * weights + 24 * batch * (units + 4), steps * per_step, steps)

    def infer(
        self, weights: Weights, rows: Rows, device: str, output: Callable[[Any, Batch], Sequence[Tensor]]
    ) -> list[np.ndarray]:
        """`output(network, batch)` for this one member, without the member axis and in the rows' order."""
        stack = Stack([rows.layout], [0], device=device)
        network = self.network([self], stack).eval()
        put(dict(slots_of(network)), 0, weights)
        feed = Feed([rows], self.ties, stack.device)
        with torch.no_grad():
            return [x[0].cpu().numpy()[..., feed.order[0].argsort()] for x in output(network, feed.whole)]


@dataclass(frozen=True, kw_only=True)
class NeuralModel(NeuralStage, Model):
    """A model whose `network` is a `RiskNetwork`."""

    keep: Literal["best", "last"] = "best"
    ties: Ties = "efron"
    preprocess: Literal["robust", "paper"] = "robust"
    max_features: Count = 5000

    def paper_steps(self) -> tuple[Step, ...]:
        """The preprocessing of the model's paper, for `preprocess: paper`."""
        return self.robust_steps()

    def robust_steps(self) -> tuple[Step, ...]:
        return LogIfRaw(), MostVariable(self.max_features), Standard(clip=3)

    def features(self, inputs: Inputs) -> FeaturePlan:
        steps = self.paper_steps() if self.preprocess == "paper" else self.robust_steps()
        return FeaturePlan(tuple((layer, steps) for layer in inputs.layers), clinical=inputs.clinical)

    def risk(self, weights: Weights, rows: Rows, device: str) -> np.ndarray:
        return self.infer(weights, rows, device, lambda network, batch: [network(batch)])[0]
