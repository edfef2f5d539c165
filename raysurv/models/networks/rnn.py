"""The recurrent network that the DeepOmicsSurv paper compares with."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import torch
from torch import Tensor

from raysurv.models.sequence import SequenceModel, SequenceNetwork
from raysurv.nn.batches import Batch
from raysurv.nn.layers import Dropout, Linear
from raysurv.nn.network import RiskNetwork
from raysurv.nn.stack import Stack
from raysurv.parameters import Count, Penalty
from raysurv.study.space import Choice, Space


@dataclass(frozen=True, kw_only=True)
class Rnn(SequenceModel):
    """A tanh recurrence over the reduced features, `chunk` at a step; it predicts a time."""

    name: ClassVar[str] = "rnn"
    space: ClassVar[Space] = {
        "lr": Choice(1e-3, 3e-3, 1e-2),
        "l2": Choice(1e-3, 1e-2, 1e-1),
        "width": Choice(16, 32),
    }

    chunk: Count = 16
    width: Count = 32
    l2: Penalty = 1e-2

    def structure(self) -> Hashable:
        return self.chunk

    @classmethod
    def network(cls, settings: Sequence[Self], stack: Stack) -> RiskNetwork:
        return _Network(settings, stack)


class _Network(SequenceNetwork):
    """The recurrent weights start near the identity, so that the first features are not forgotten."""

    def __init__(self, settings: Sequence[Rnn], stack: Stack) -> None:
        super().__init__(settings, stack)
        self.chunk, width = settings[0].chunk, [member.width for member in settings]
        self.inward = Linear(stack, stack.same(self.chunk), width)
        self.recurrent = Linear(stack, width, width, bias=False)
        for member in range(len(stack)):
            self.recurrent.slots["weight"].part(member).diagonal().add_(0.5)
        self.dropout = Dropout(stack, [member.dropout for member in settings])
        self.output = Linear(stack, width, stack.same(1))

    def time(self, features: Tensor, batch: Batch) -> Tensor:
        groups, length, rows = features.shape
        padded = torch.nn.functional.pad(features, (0, 0, 0, -length % self.chunk))
        steps = self.inward(padded.view(groups, -1, self.chunk, rows).transpose(1, 2).flatten(2))
        first, *others = steps.unflatten(2, (-1, rows)).unbind(2)
        state = first.tanh()
        for step in others:
            state = torch.baddbmm(step, self.recurrent.weight, state).tanh_()
        return self.output(self.dropout(state))
