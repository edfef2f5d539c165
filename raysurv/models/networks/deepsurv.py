"""DeepSurv (Katzman et al. 2018): a perceptron of equal layers, trained on the Cox loss."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import torch

from raysurv.models.wide import CoxPerceptron, WideModel
from raysurv.nn.network import RiskNetwork
from raysurv.nn.optim import Kind
from raysurv.nn.stack import Stack
from raysurv.parameters import Count, Penalty, Probability, Rate
from raysurv.study.space import Choice, Range, Space


@dataclass(frozen=True, kw_only=True)
class DeepSurv(WideModel):
    """A perceptron of equal layers on the Cox loss."""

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
    optimizer: Kind = "sgd"
    lr: Rate = 1e-2
    l2: Penalty = 1e-2

    def structure(self) -> Hashable:
        return self.layers, self.activation

    @classmethod
    def network(cls, settings: Sequence[Self], stack: Stack) -> RiskNetwork:
        shared, width = settings[0], [member.width for member in settings]
        activation = torch.relu_ if shared.activation == "relu" else torch.selu_
        return CoxPerceptron(stack, [width] * shared.layers, activation, [m.dropout for m in settings])
