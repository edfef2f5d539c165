"""LFSurv, AUTOSurv's small survival network: a few summary features and the covariates → tanh → risk."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from torch import Tensor, nn

from raysurv.models.neural import NeuralModel
from raysurv.nn.batches import Batch
from raysurv.nn.layers import Dropout, Joined, Risk, tanh
from raysurv.nn.network import RiskNetwork
from raysurv.nn.stack import Sizes, Stack
from raysurv.parameters import Count, OptionalProbability, Penalty, Probability, Rate
from raysurv.study.space import Choice, Range, Space


@dataclass(frozen=True, kw_only=True)
class LfSurv(NeuralModel):
    space: ClassVar[Space] = {
        "lr": Range(1e-3, 3e-2, "log"),
        "l2": Range(1e-3, 1e-1, "log"),
        "dropout": Range(0.1, 0.5, "uniform"),
        "width": Choice(8, 16, 32),
    }

    width: Count = 16
    dropout: Probability = 0.3
    input_dropout: OptionalProbability = None  # None: the same as dropout
    lr: Rate = 5e-3
    l2: Penalty = 1e-2

    @classmethod
    def network(cls, settings: Sequence[Self], stack: Stack) -> RiskNetwork:
        return Head(settings, stack, stack.inputs())


class Head(RiskNetwork):
    def __init__(self, settings: Sequence[LfSurv], stack: Stack, inputs: Sequence[Sizes]) -> None:
        super().__init__()
        width = [member.width for member in settings]
        rates = [m.dropout if m.input_dropout is None else m.input_dropout for m in settings]
        self.input_dropout = nn.ModuleList(Dropout(stack, rates) for _ in inputs)
        self.hidden = Joined(stack, inputs, width)
        self.dropout = Dropout(stack, [member.dropout for member in settings])
        self.output = Risk(stack, width)

    def forward(self, batch: Batch) -> Tensor:
        return self.through(list(batch.blocks.values()))

    def through(self, xs: Sequence[Tensor]) -> Tensor:
        hidden = self.hidden([dropout(x) for dropout, x in zip(self.input_dropout, xs, strict=True)])
        return self.output(self.dropout(tanh(hidden))).squeeze(1)
