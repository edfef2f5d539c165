"""DeepSurv (Katzman et al. 2018): a perceptron of equal layers, trained on the Cox loss."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import torch
from torch import Tensor, nn

from raysurv.features.filters import DropLowest, MostVariable
from raysurv.features.scalers import Log, Standard
from raysurv.features.step import Step
from raysurv.models.neural import NeuralModel
from raysurv.models.parameters import Count, Penalty, Probability, Rate
from raysurv.nn.batches import Batch
from raysurv.nn.layers import Dropout, Joined, Linear
from raysurv.nn.network import RiskNetwork
from raysurv.nn.stack import Stack
from raysurv.study.space import Choice, Range, Space


@dataclass(frozen=True, kw_only=True)
class DeepSurv(NeuralModel):
    name: ClassVar[str] = "deepsurv"
    space: ClassVar[Space] = {
        "lr": Range(1e-3, 1e-1, "log"),
        "l2": Range(1e-3, 1.0, "log"),
        "dropout": Range(0.0, 0.5, "uniform"),
        "layers": Choice(1, 2, 3, 4),
        "width": Range(30, 50, "int"),
    }

    layers: Count = 2
    width: Count = 48
    activation: Literal["relu", "selu"] = "relu"
    dropout: Probability = 0.2
    optimizer: Literal["adam", "sgd"] = "sgd"
    lr: Rate = 1e-2
    lr_decay: Penalty = 0.0
    l2: Penalty = 1e-2

    def paper_steps(self) -> tuple[Step, ...]:
        return DropLowest(by_mean=0.2, by_variance=0.1), Log(), MostVariable(self.max_features), Standard()

    def structure(self) -> Hashable:
        return self.layers, self.activation

    @classmethod
    def network(cls, settings: Sequence[Self], stack: Stack) -> RiskNetwork:
        return _Perceptron(settings, stack)


class _Perceptron(RiskNetwork):
    def __init__(self, settings: Sequence[DeepSurv], stack: Stack) -> None:
        super().__init__()
        shared, width = settings[0], [member.width for member in settings]
        self.activation = torch.relu_ if shared.activation == "relu" else torch.selu_
        self.first = Joined(stack, [stack.widths(block) for block in stack.layouts[0].widths], width)
        self.hidden = nn.ModuleList(Linear(stack, width, width) for _ in range(shared.layers - 1))
        self.output = Linear(stack, width, stack.same(1), bias=False)
        self.dropout = nn.ModuleList(
            Dropout(stack, [m.dropout for m in settings]) for _ in range(shared.layers)
        )

    def forward(self, batch: Batch) -> Tensor:
        x = self.first(list(batch.blocks.values()))
        for dropout, linear in zip(self.dropout, [*self.hidden, self.output], strict=True):
            x = linear(dropout(self.activation(x)))
        return x.squeeze(1)
