"""Stages and models that run on the stacked engine."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor

from raysurv.models.base import Footprint, Stage
from raysurv.models.preparation import OmicsModel
from raysurv.nn.batches import Batch, Feed, steps_per_epoch
from raysurv.nn.cox import Ties
from raysurv.nn.loop import Outcome, Pack, Training, train
from raysurv.nn.network import Network
from raysurv.nn.rows import Layout, Rows
from raysurv.nn.stack import Stack, Weights, put, slots_of
from raysurv.parameters import Count


@dataclass(frozen=True, kw_only=True)
class NeuralStage(Training, Stage):
    epochs: Count = 500

    @classmethod
    @abstractmethod
    def network(cls, settings: Sequence[Self], stack: Stack) -> Network:
        """The stacked network, with one member for each of `settings`."""

    def structure(self) -> Hashable:
        """The parameters that change which layers there are. Widths and rates may differ within a stack."""
        return ()

    @property
    def budget(self) -> int:
        return self.epochs

    @property
    def keeps_best_epoch(self) -> bool:
        return self.keep == "best"

    def shape(self, rows: int) -> tuple[Hashable, ...]:
        steps = steps_per_epoch(rows, self.batch_size)
        return *super().shape(rows), self.structure(), self.optimizer, self.ties, self.batch_size, steps

    @classmethod
    def fit(cls, settings: Sequence[Self], pack: Pack) -> list[Outcome]:
        known = [stage.learn(member.train) for stage, member in zip(settings, pack.members, strict=True)]
        stack = pack.stack(known)
        outcomes = train(cls.network(settings, stack), stack, settings, pack, cls._judge(settings, stack))
        for outcome, own in zip(outcomes, known, strict=True):
            outcome.weights = outcome.weights and outcome.weights | own
        return outcomes

    @classmethod
    def _judge(cls, settings: Sequence[Self], stack: Stack) -> Callable[[Tensor, Batch], Tensor] | None:
        return None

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
        stack = Stack([rows.layout], [0], device=device, known=[weights])
        network = self.network([self], stack).eval()
        put(dict(slots_of(network)), 0, weights)
        feed = Feed([rows], self.ties, stack.device)
        with torch.no_grad():
            return [x[0].cpu().numpy()[..., feed.order[0].argsort()] for x in output(network, feed.whole)]


@dataclass(frozen=True, kw_only=True)
class NeuralModel(NeuralStage, OmicsModel):
    """A model whose `network` is a `RiskNetwork`."""

    keep: Literal["best", "last"] = "best"
    ties: Ties = "efron"

    @classmethod
    def _judge(cls, settings: Sequence[Self], stack: Stack) -> Callable[[Tensor, Batch], Tensor] | None:
        return None if settings[0].select == "c_index" else partial(cls.criterion, settings, stack.known)

    def risk(self, weights: Weights, rows: Rows, device: str) -> np.ndarray:
        return self.infer(weights, rows, device, lambda network, batch: [network(batch)])[0]
