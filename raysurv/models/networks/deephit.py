"""DeepHit (Lee et al. 2018) for one kind of event: a distribution over spans of time, with a ranking loss."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from raysurv.models.neural import NeuralModel
from raysurv.models.targets import TimePredictor
from raysurv.nn.batches import Batch
from raysurv.nn.layers import Perceptron
from raysurv.nn.network import RiskNetwork
from raysurv.nn.rows import Rows
from raysurv.nn.stack import Stack, Weights, by_member
from raysurv.parameters import Blend, Count, Penalty, Probability, Rule
from raysurv.study.space import Choice, Space

Sigma = Annotated[float, Rule(lambda value: 0.05 <= value < float("inf"), "must be 0.05 or more")]


@dataclass(frozen=True, kw_only=True)
class DeepHit(TimePredictor, NeuralModel):
    """A perceptron that gives each span of time a probability. Its risk is −log of the expected time."""

    name: ClassVar[str] = "deephit"
    space: ClassVar[Space] = {
        "lr": Choice(3e-4, 1e-3, 3e-3),
        "l2": Choice(1e-2, 1e-1),
        "ranking": Choice(0.2, 0.8),
    }

    bins: Count = 10  # with equal numbers of training events; one more span holds all later times
    ranking: Blend = 0.5  # the ranking loss's share; the likelihood has the rest
    sigma: Sigma = 0.2
    layers: Count = 2
    width: Count = 32
    dropout: Probability = 0.3
    l2: Penalty = 1e-2
    epochs: Count = 200

    @staticmethod
    def scaled_time(risk: Tensor) -> Tensor:
        return (-risk).exp()

    def learn(self, train: Rows) -> Weights:
        """ends: where each span but the last ends. middles: the scaled time that stands for each span."""
        known = super().learn(train)
        ends = np.quantile(train.time[train.event], np.arange(1, self.bins + 1) / self.bins).astype(
            np.float64
        )
        edges = np.concatenate([[0], ends / known["longest"]])
        return known | {
            "ends": ends,
            "middles": np.append((edges[1:] + edges[:-1]) / 2, 1).astype(np.float32),
        }

    def structure(self) -> Hashable:
        return self.bins, self.layers

    @classmethod
    def network(cls, settings: Sequence[Self], stack: Stack) -> RiskNetwork:
        return _Network(settings, stack)


class _Network(RiskNetwork):
    def __init__(self, settings: Sequence[DeepHit], stack: Stack) -> None:
        super().__init__()
        shared, self.known = settings[0], stack.known
        widths, dropout = [[m.width for m in settings]] * shared.layers, [m.dropout for m in settings]
        spans = stack.same(shared.bins + 1)
        self.network = Perceptron(
            stack, stack.inputs(), widths, spans, activation=torch.relu_, dropout=dropout
        )
        self.ranking = stack.values([member.ranking for member in settings]).view(-1)
        self.sigma = stack.values([member.sigma for member in settings])

    def chances(self, batch: Batch) -> Tensor:
        """(members, spans, rows)."""
        return self.network.through(list(batch.blocks.values())).softmax(1)

    def forward(self, batch: Batch) -> Tensor:
        return -torch.bmm(self.known["middles"].unsqueeze(1), self.chances(batch)).squeeze(1).log()

    def loss(self, batch: Batch, measure: bool) -> Tensor:
        chances = self.chances(batch)
        members, spans, rows = chances.shape
        time, event = batch.time_and_event(members)
        span = torch.searchsorted(self.known["ends"], time.contiguous()).clamp_(max=spans - 2)
        by_then = chances.cumsum(1)
        at, until = (x.gather(1, span.unsqueeze(1)).squeeze(1) for x in (chances, by_then))
        likelihood = torch.where(event, at, 1 - until).clamp(min=1e-7).log()

        # exp((F_j − F_i) / σ) is a product, so its sum over the rows j that outlive i is a running sum.
        begin, end = (by_member(x.squeeze(1), members) for x in batch.sets.outlived_by())
        running = torch.nn.functional.pad((by_then / self.sigma).exp().double().cumsum(2), (1, 0)).flatten(1)
        outliving = running.gather(1, span * (rows + 1) + end) - running.gather(1, span * (rows + 1) + begin)
        ranking = (outliving.float() * (-until / self.sigma[:, 0]).exp()).sum(1) / (end - begin).sum(1).clamp(
            min=1
        )
        return self.ranking * ranking - (1 - self.ranking) * batch.mean(likelihood)
