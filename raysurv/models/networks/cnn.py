"""The convolutional network that the DeepOmicsSurv paper compares with."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from typing import ClassVar, Self

import torch
from torch import Tensor, nn

from raysurv.models.sequence import SequenceModel, SequenceNetwork
from raysurv.nn.batches import Batch
from raysurv.nn.layers import Perceptron
from raysurv.nn.network import RiskNetwork
from raysurv.nn.sequences import Convolution, max_pool
from raysurv.nn.stack import Stack
from raysurv.parameters import Count, Odd, Penalty
from raysurv.study.space import Choice, Space


@dataclass(frozen=True, kw_only=True)
class Cnn(SequenceModel):
    """Convolutions and pooling over the reduced features, then a dense layer; it predicts a time."""

    name: ClassVar[str] = "cnn"
    space: ClassVar[Space] = {"lr": Choice(1e-3, 3e-3, 1e-2), "l2": Choice(1e-3, 1e-2, 1e-1)}

    convolutions: Count = 2
    filters: Count = 16
    kernel: Odd = 3
    width: Count = 32
    l2: Penalty = 1e-2

    def structure(self) -> Hashable:
        return self.convolutions, self.filters, self.kernel

    @classmethod
    def network(cls, settings: Sequence[Self], stack: Stack) -> RiskNetwork:
        return _Network(settings, stack)


class _Network(SequenceNetwork):
    def __init__(self, settings: Sequence[Cnn], stack: Stack) -> None:
        super().__init__(settings, stack)
        shared = settings[0]
        channels = [1, *[shared.filters] * shared.convolutions]
        self.convolutions = nn.ModuleList(
            Convolution(stack, *pair, shared.kernel) for pair in pairwise(channels)
        )
        flat = stack.same(shared.filters * ceil(self.length / 2**shared.convolutions))
        width, dropout = [member.width for member in settings], [member.dropout for member in settings]
        self.dense = Perceptron(
            stack, [flat], [width], stack.same(1), activation=torch.relu_, dropout=dropout
        )

    def time(self, features: Tensor, batch: Batch) -> Tensor:
        x = self.as_channel(features)
        for convolution in self.convolutions:
            x = max_pool(convolution(x)).relu()
        return self.dense.through([x.mT.flatten(1, 2)])
