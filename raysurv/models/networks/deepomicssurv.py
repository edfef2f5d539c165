"""DeepOmicsSurv: residual convolutions over the reduced features, attention, then dense blocks."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, Literal, Self

from torch import Tensor, nn

from raysurv.errors import UserError
from raysurv.models.sequence import SequenceModel, SequenceNetwork
from raysurv.nn.batches import Batch
from raysurv.nn.layers import BatchNorm, Dropout, Linear
from raysurv.nn.network import RiskNetwork
from raysurv.nn.sequences import Convolution, PooledAttention, Positions, SequenceDropout, max_pool
from raysurv.nn.stack import Sizes, Stack
from raysurv.parameters import Count, Odd, OptionalCount, Penalty, Rate
from raysurv.study.space import Choice, Space


@dataclass(frozen=True, kw_only=True)
class DeepOmicsSurv(SequenceModel):
    """Convolutions and attention over the reduced features; it predicts a time."""

    name: ClassVar[str] = "deepomicssurv"
    space: ClassVar[Space] = {"lr": Choice(3e-3, 1e-2), "l2": Choice(3e-3, 2e-2), "kernel": Choice(5, 7)}

    select: Literal["c_index", "likelihood", "c_minus_mse"] = "c_minus_mse"
    components: OptionalCount = 16
    convolutions: Count = 2
    filters: Count = 16
    kernel: Odd = 5
    positions: bool = True
    heads: Count = 2
    layers: Count = 2
    width: Count = 32
    lr: Rate = 3e-3
    l2: Penalty = 1e-2

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.filters % self.heads:
            raise UserError(
                f"filters is {self.filters}, but must be a multiple of heads, which is {self.heads}."
            )

    def structure(self) -> Hashable:
        return self.convolutions, self.filters, self.kernel, self.positions, self.heads, self.layers

    @classmethod
    def network(cls, settings: Sequence[Self], stack: Stack) -> RiskNetwork:
        return _Network(settings, stack)


class _Dense(nn.Module):
    def __init__(self, stack: Stack, inputs: Sizes, outputs: Sizes, dropout: Sequence[float]) -> None:
        super().__init__()
        self.linear, self.norm = Linear(stack, inputs, outputs), BatchNorm(stack, outputs, momentum=1)
        self.dropout = Dropout(stack, dropout)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        return self.dropout(self.norm(self.linear(x).relu_(), batch.row_mask))


class _Network(SequenceNetwork):
    def __init__(self, settings: Sequence[DeepOmicsSurv], stack: Stack) -> None:
        super().__init__(settings, stack)
        shared, rates = settings[0], [member.dropout for member in settings]
        channels = [1, *[shared.filters] * shared.convolutions]
        self.convolutions = nn.ModuleList(
            Convolution(stack, *pair, shared.kernel) for pair in pairwise(channels)
        )
        self.positions = Positions(stack, shared.filters, self.length) if shared.positions else None
        self.dropout = nn.ModuleList(SequenceDropout(stack, rates) for _ in self.convolutions)
        self.attention = PooledAttention(stack, shared.filters, shared.heads)
        self.pooled = BatchNorm(stack, stack.same(shared.filters), momentum=1)
        sizes = [stack.same(shared.filters), *[[member.width for member in settings]] * shared.layers]
        self.dense = nn.ModuleList(_Dense(stack, *pair, rates) for pair in pairwise(sizes))
        self.output = Linear(stack, sizes[-1], stack.same(1), start="zero")

    def settle(self, training: Batch) -> None:
        """Batch norm takes its statistics afresh from all training rows.

        After pooling, patients differ far less than one step moves their mean, so a running average is stale.
        """
        for norm in self.modules():
            if isinstance(norm, BatchNorm):
                norm.train()
        self(training)
        self.eval()

    def time(self, features: Tensor, batch: Batch) -> Tensor:
        x = self.as_channel(features)
        for i, (convolution, dropout) in enumerate(zip(self.convolutions, self.dropout, strict=True)):
            y = convolution(x) if i or self.positions is None else self.positions(convolution(x))
            x = dropout(max_pool(y).relu()) + max_pool(x)
        x = self.pooled(self.attention(x), batch.row_mask)
        for dense in self.dense:
            x = dense(x, batch)
        return self.output(x)
