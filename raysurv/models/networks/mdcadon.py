"""MDCADON: RLASSO, a network for each layer, and a fusion of their outer product."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from torch import Tensor, nn

from raysurv.models.fusion import FusedModel, FusedNetwork
from raysurv.models.preparation import Reduce
from raysurv.nn.batches import Batch
from raysurv.nn.layers import Perceptron, leaky
from raysurv.nn.network import RiskNetwork
from raysurv.nn.stack import Stack
from raysurv.parameters import BatchSize, Count, Penalty, Rate
from raysurv.study.space import Choice, Space


@dataclass(frozen=True, kw_only=True)
class Mdcadon(FusedModel):
    """A classifier for each layer's RLASSO features, fused through their outer product."""

    name: ClassVar[str] = "mdcadon"
    space: ClassVar[Space] = {"lr": Choice(1e-3, 1e-2), "l2": Choice(1e-3, 1e-2, 5e-2)}

    reduce: Reduce = "rlasso"
    first_width: Count = 200
    width: Count = 100
    lr: Rate = 1e-2
    l2: Penalty = 1e-3
    batch_size: BatchSize = 32
    epochs: Count = 50

    @classmethod
    def network(cls, settings: Sequence[Self], stack: Stack) -> RiskNetwork:
        return _Network(settings, stack)


class _Network(FusedNetwork):
    def __init__(self, settings: Sequence[Mdcadon], stack: Stack) -> None:
        super().__init__(settings, stack)
        widths = [[m.first_width for m in settings], *[[m.width for m in settings]] * 2]
        dropout = [member.dropout for member in settings]
        self.views = [
            Perceptron(
                stack,
                [*map(stack.widths, (block, *self.beside))],
                widths,
                stack.same(1),
                activation=leaky,
                dropout=dropout,
            )
            for block in self.blocks
        ]
        self.networks = nn.ModuleList(self.views)

    def view(self, place: int, batch: Batch) -> Tensor:
        return self.views[place].through(
            [batch.blocks[block] for block in (self.blocks[place], *self.beside)]
        )
