"""AECOX (Huang et al. 2020): an autoencoder whose code also feeds a Cox layer, trained on both losses at once."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, ClassVar, Self

from torch import Tensor, nn

from raysurv.features.step import Step
from raysurv.models.neural import NeuralModel
from raysurv.models.wide import expression_steps
from raysurv.nn.batches import Batch
from raysurv.nn.cox import cox_loss
from raysurv.nn.layers import ClinicalRisk, Dropout, Joined, Linear, Risk, plus_clinical, tanh
from raysurv.nn.network import RiskNetwork
from raysurv.nn.reconstruction import MeanSquaredError
from raysurv.nn.stack import Stack
from raysurv.parameters import Count, Penalty, Probability, Rule
from raysurv.study.space import Choice, Range, Space

Even = Annotated[
    int, Rule(lambda value: value >= 0 and value % 2 == 0, "must be 0, 2, 4 or a higher even number")
]


@dataclass(frozen=True, kw_only=True)
class Aecox(NeuralModel):
    """A symmetric autoencoder, with a Cox layer on its code."""

    name: ClassVar[str] = "aecox"
    needs_omics: ClassVar[bool] = True
    space: ClassVar[Space] = {
        "layers": Choice(0, 2),
        "reconstruction": Range(0.3, 0.95, "uniform"),
        "lr": Range(3e-4, 5e-3, "log"),
        "l1": Range(1e-6, 1e-3, "log"),
        "l2": Range(1e-3, 1e-1, "log"),
    }

    layers: Even = 2  # hidden layers, half on each side of the code
    width: Count = 48  # of the outermost; they narrow geometrically to the code
    code: Count = 16
    reconstruction: Probability = 0.5  # the MSE's share of the loss
    dropout: Probability = 0.2
    l2: Penalty = 1e-2
    epochs: Count = 300

    @property
    def widths(self) -> list[int]:
        depth = self.layers // 2
        return [
            *(round(self.width * (self.code / self.width) ** (i / depth)) for i in range(depth)),
            self.code,
        ]

    def paper_steps(self) -> tuple[Step, ...]:
        return expression_steps(self.most_features())

    def structure(self) -> Hashable:
        return self.layers

    @classmethod
    def network(cls, settings: Sequence[Self], stack: Stack) -> RiskNetwork:
        return _Network(settings, stack)


class _Network(RiskNetwork):
    """Covariates, which the paper does not have, join linearly at the output."""

    def __init__(self, settings: Sequence[Aecox], stack: Stack) -> None:
        super().__init__()
        self.blocks = stack.layouts[0].omics
        sizes = list(zip(*(member.widths for member in settings), strict=True))
        self.first = Joined(stack, [stack.widths(block) for block in self.blocks], sizes[0])
        self.encoder = nn.ModuleList(Linear(stack, outer, inner) for outer, inner in pairwise(sizes))
        self.dropout = nn.ModuleList(Dropout(stack, [member.dropout for member in settings]) for _ in sizes)
        self.decoder = nn.ModuleList(Linear(stack, inner, outer) for inner, outer in pairwise(sizes[::-1]))
        self.last = nn.ModuleList(Linear(stack, sizes[0], stack.widths(block)) for block in self.blocks)
        self.errors = [MeanSquaredError(stack, block) for block in self.blocks]
        self.output = Risk(stack, sizes[-1])
        self.clinical = ClinicalRisk.of(stack)
        self.share = stack.values([member.reconstruction for member in settings]).view(-1)

    def code_and_risk(self, batch: Batch) -> tuple[Tensor, Tensor]:
        code = self.first([batch.blocks[block] for block in self.blocks])
        for dropout, linear in zip(self.dropout, self.encoder, strict=False):
            code = linear(dropout(code.relu()))
        risk = self.output(self.dropout[-1](tanh(code)))
        return code, plus_clinical(risk, self.clinical, batch)

    def forward(self, batch: Batch) -> Tensor:
        return self.code_and_risk(batch)[1]

    def loss(self, batch: Batch, measure: bool) -> Tensor:
        x, risk = self.code_and_risk(batch)
        for linear in self.decoder:
            x = linear(x).relu_()
        errors = [of(last(x), batch, measure) for of, last in zip(self.errors, self.last, strict=True)]
        error = sum(errors) / len(errors)
        return self.share * error + (1 - self.share) * cox_loss(risk, batch.sets, measure=measure)
