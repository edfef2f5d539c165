"""Cox-nnet (Ching et al. 2018): one tanh layer of √features units, trained on the Cox loss."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, sqrt
from typing import ClassVar, Self

from raysurv.models.wide import CoxPerceptron, WideModel
from raysurv.nn.layers import tanh
from raysurv.nn.network import RiskNetwork
from raysurv.nn.optim import Kind
from raysurv.nn.rows import Layout
from raysurv.nn.stack import Stack
from raysurv.parameters import Count, OptionalCount, Penalty, Probability, Rate, Share
from raysurv.study.space import Choice, Range, Space


@dataclass(frozen=True, kw_only=True)
class CoxNnet(WideModel):
    """One tanh layer on the Cox loss. Only its L2 penalty is searched."""

    name: ClassVar[str] = "cox_nnet"
    space: ClassVar[Space] = {"l2": Choice(*Range(0.005, 2.0, "log", points=12).grid())}

    width: OptionalCount = None  # None: the root of the number of features
    dropout: Probability = 0.0
    max_features: Count = 20_000
    optimizer: Kind = "nesterov"
    lr: Rate = 1e-2
    lr_backoff: Share = 0.9
    l2: Penalty = 0.1
    epochs: Count = 4000

    def units(self, layout: Layout) -> int:
        return self.width or ceil(sqrt(sum(layout.widths.values())))

    def sized(self, layout: Layout) -> Self:
        return replace(self, width=self.units(layout))

    @classmethod
    def network(cls, settings: Sequence[Self], stack: Stack) -> RiskNetwork:
        width = [member.units(layout) for member, layout in zip(settings, stack.layouts, strict=True)]
        return CoxPerceptron(stack, [width], tanh, [member.dropout for member in settings])
