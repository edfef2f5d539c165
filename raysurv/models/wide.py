"""Cox perceptrons on all features at once. Under SGD, they train in the span of their rows."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
from torch import Tensor

from raysurv.features.filters import DropLowest, MostVariable
from raysurv.features.scalers import Log, Standard
from raysurv.features.step import Step
from raysurv.models.base import Footprint
from raysurv.models.neural import NeuralModel
from raysurv.nn.batches import Batch
from raysurv.nn.layers import Perceptron
from raysurv.nn.loop import Member, Outcome, Pack
from raysurv.nn.network import RiskNetwork
from raysurv.nn.row_space import RowSpace, dimensions
from raysurv.nn.rows import JOINT, Layout, Rows
from raysurv.nn.stack import Sizes, Stack, Weights, slots_of, take


def expression_steps(most: int) -> tuple[Step, ...]:
    """The preprocessing of the paper that compares Cox-nnet, DeepSurv and AECOX."""
    return DropLowest(by_mean=0.2, by_variance=0.1), Log(), MostVariable(most), Standard()


class CoxPerceptron(Perceptron, RiskNetwork):
    def __init__(
        self,
        stack: Stack,
        widths: Sequence[Sizes],
        activation: Callable[[Tensor], Tensor],
        dropout: Sequence[float],
    ) -> None:
        super().__init__(
            stack, stack.inputs(), widths, stack.same(1), activation=activation, dropout=dropout, bias=False
        )

    def forward(self, batch: Batch) -> Tensor:
        return self.through(list(batch.blocks.values())).squeeze(1)


@dataclass(frozen=True, kw_only=True)
class WideModel(NeuralModel):
    """A model whose `network` is a `CoxPerceptron`."""

    def paper_steps(self) -> tuple[Step, ...]:
        return expression_steps(self.most_features())

    def sized(self, layout: Layout) -> Self:
        """With any width that depends on the number of features filled in."""
        return self

    @property
    def in_row_space(self) -> bool:
        """Adam and L1 treat each weight by itself, and so depend on the basis."""
        return self.optimizer != "adam" and not self.l1

    def shape(self, rows: int) -> tuple[Hashable, ...]:
        return *super().shape(rows), self.in_row_space

    def footprint(self, layout: Layout, rows: int) -> Footprint:
        spanned = Layout({JOINT: dimensions(sum(layout.widths.values()), 3 * rows // 2)})
        return NeuralModel.footprint(self.sized(layout), spanned if self.in_row_space else layout, rows)

    @classmethod
    def fit_networks(cls, settings: Sequence[Self], pack: Pack) -> list[Outcome]:
        if not settings[0].in_row_space:
            return super().fit_networks(settings, pack)
        sized = [
            model.sized(member.train.layout) for model, member in zip(settings, pack.members, strict=True)
        ]
        members = [
            model._moved(member, pack.start) for model, member in zip(sized, pack.members, strict=True)
        ]
        outcomes = super().fit_networks(sized, replace(pack, members=members))
        for model, member, outcome in zip(sized, pack.members, outcomes, strict=True):
            if outcome.weights.get(_part(0)) is not member.earlier.weights.get(_part(0)):  # kept at this rung
                outcome.weights = model._moved_back(member, outcome.weights, pack.start)
        return outcomes

    def _start(self, member: Member, epoch: int) -> tuple[np.ndarray, Weights]:
        """The first layer's starting weight on all blocks side by side, and the other starting weights."""
        layout = member.train.layout
        network = self.in_training([self], Stack([layout], [member.seed]), member.train)
        weights = take(dict(slots_of(network)), 0)
        weights |= {} if epoch else member.earlier.state
        return np.hstack([weights.pop(_part(i)) for i in range(len(layout.widths))]), weights

    def _moved(self, member: Member, epoch: int) -> Member:
        space, earlier = _space(member.train, member.valid), member.earlier
        if not epoch:  # a later rung's state is in the space already
            first, others = self._start(member, epoch)
            earlier = Outcome(state=others | {_part(0): space.into(first)})
        return Member(space.sets[0], space.sets[1] if member.valid else None, member.seed, earlier)

    def _moved_back(self, member: Member, weights: Weights, epoch: int) -> Weights:
        first = _space(member.train, member.valid).back(weights[_part(0)], self._start(member, epoch)[0])
        parts = np.split(first, np.cumsum([*member.train.layout.widths.values()])[:-1], axis=1)
        return weights | {_part(i): part for i, part in enumerate(parts)}


def _part(block: int) -> str:
    return f"first.parts.{block}.weight"


@lru_cache(maxsize=6)
def _space(train: Rows, valid: Rows | None) -> RowSpace:
    return RowSpace([train, valid] if valid else [train])
