"""Adam and SGD as in `torch.optim`, with each member's own rate, penalties and momentum."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, compress, groupby
from typing import Literal

import torch
from torch import Tensor

from raysurv.nn.stack import Slot
from raysurv.parameters import Penalty, Probability, Rate, Share

Kind = Literal["adam", "sgd", "nesterov"]

REVIEW_EVERY = 10  # epochs
_RISE = 1 + 1e-4  # a smaller one may be rounding


@dataclass(frozen=True, kw_only=True)
class Settings:
    optimizer: Kind = "adam"
    lr: Rate = 1e-3
    lr_decay: Penalty = 0.0
    lr_backoff: Share = 1.0
    momentum: Probability = 0.9
    l1: Penalty = 0.0
    l2: Penalty = 0.0


class Optimizer(ABC):
    """`l2` is torch's `weight_decay`. `state` holds what is needed to continue, in the weights' shapes."""

    def __init__(self, slots: Mapping[str, Slot], members: Sequence[Settings]) -> None:
        self.trained = {name: slot for name, slot in slots.items() if slot.tensor.requires_grad}
        self.parameters = [slot.tensor for slot in self.trained.values()]
        self.weights = [parameter.detach() for parameter in self.parameters]
        self.members = members
        self.state: dict[str, Slot] = {}
        self.l2 = self._spread([member.l2 for member in members]) if any(m.l2 for m in members) else []
        self.l1 = self._spread([member.l1 for member in members]) if any(m.l1 for m in members) else []
        self.rates: list[float] = []
        self.lr: list[Tensor] = []
        self.reviews = any(member.lr_backoff < 1 for member in members)
        self.decays, self.stale = any(member.lr_decay for member in members), True
        if self.reviews:
            self.backoff = self.weights[0].new_tensor([member.lr_backoff for member in members])
            self.gain, self.objective = self._number("gain", 1), self._number("objective", torch.inf)

    def review(self, loss: Tensor) -> None:
        """From the next epoch, cuts the rate of each member whose penalised loss rose since the last review."""
        objective = loss.detach().clone()
        for penalties, power in ((self.l1, 1), (self.l2, 2)):
            for weight, penalty in zip(self.weights, penalties, strict=False):
                objective += weight.abs().pow_(power).flatten(1).sum(1) * penalty.view(-1) / power
        self.gain *= self.backoff.where(objective > _RISE * self.objective, 1)
        self.objective.copy_(objective)
        self.stale = True

    def start_epoch(self, epoch: int) -> None:
        if not self.stale:
            return
        self.stale = self.decays
        rates = [member.lr / (1 + member.lr_decay * epoch) for member in self.members]
        if self.reviews:
            rates = [rate * gain for rate, gain in zip(rates, self.gain.tolist(), strict=True)]
        if rates != self.rates:
            self.rates, self.lr = rates, self._spread(rates)

    def step(self, loss: Tensor, number: int) -> None:
        """loss: (members,). `number` counts the steps from 1."""
        # Of the sum: given gradients to start from, torch would first import SymPy.
        found = torch.autograd.grad(loss.sum(), self.parameters, materialize_grads=True)
        grads = [grad.contiguous() for grad in found]
        if self.l1:
            torch._foreach_addcmul_(grads, torch._foreach_sign(self.weights), self.l1)
        self._update(grads, number)

    @abstractmethod
    def _update(self, grads: list[Tensor], number: int) -> None: ...

    def _penalise(self, grads: list[Tensor]) -> None:
        if self.l2:
            torch._foreach_addcmul_(grads, self.weights, self.l2)

    def _spread(self, values: Sequence[float]) -> list[Tensor]:
        """One number per member, shaped to broadcast against each weight."""
        column = self.weights[0].new_tensor(values)
        return [column.view(-1, *[1] * (weight.ndim - 1)) for weight in self.weights]

    def _number(self, name: str, value: float) -> Tensor:
        """One number of state for each member."""
        self.state[name] = Slot(
            self.weights[0].new_full((len(self.members), 1), value), ([1] * len(self.members),)
        )
        return self.state[name].tensor.view(-1)

    def _buffers(self, kind: str) -> list[Tensor]:
        made = {
            f"{kind}/{name}": Slot(torch.zeros_like(s.tensor), s.axes) for name, s in self.trained.items()
        }
        self.state |= made
        return [slot.tensor for slot in made.values()]


def _runs(members: Sequence[Settings]) -> list[int]:
    """The lengths of the runs of members whose steps have the same settings at every epoch."""
    alike = (i if m.lr_backoff < 1 else (m.lr, m.lr_decay, m.l2, m.momentum) for i, m in enumerate(members))
    return [len(list(run)) for _, run in groupby(alike)]


class Sgd(Optimizer):
    def __init__(self, slots: Mapping[str, Slot], members: Sequence[Settings]) -> None:
        super().__init__(slots, members)
        self.velocity = self._buffers("velocity")
        self.alike = len(_runs(members)) == 1
        self.momentum = self._spread([member.momentum for member in members])

    def _update(self, grads: list[Tensor], number: int) -> None:
        if self.alike:  # as in a refit; torch's fused kernel takes one rate, penalty and momentum
            first = self.members[0]
            rates: dict = {
                "lr": self.rates[0],
                "weight_decay": first.l2,
                "momentum": first.momentum,
                "dampening": 0,
            }
            flags: dict = {
                "nesterov": first.optimizer == "nesterov",
                "maximize": False,
                "is_first_step": False,
            }
            torch._fused_sgd_(self.weights, grads, self.velocity if first.momentum else [], **rates, **flags)
            return
        self._penalise(grads)
        for grad, velocity, momentum in zip(grads, self.velocity, self.momentum, strict=True):
            torch.addcmul(grad, velocity, momentum, out=velocity)
        if nesterov := self.members[0].optimizer == "nesterov":
            torch._foreach_addcmul_(grads, self.velocity, self.momentum)
        torch._foreach_addcmul_(self.weights, grads if nesterov else self.velocity, self.lr, -1)


class Adam(Optimizer):
    """The fused kernel takes one rate and penalty, so it is called for each run of members that share them.

    Tensors that are too small to repay so many calls share one, at rate 1 and full decay on scratch
    tensors. That leaves the bare move there, to be scaled by each member's rate.
    """

    _WORTH_A_CALL = 5_000  # weights, on a CPU

    def __init__(self, slots: Mapping[str, Slot], members: Sequence[Settings]) -> None:
        super().__init__(slots, members)
        self.mean, self.square = self._buffers("mean"), self._buffers("square")
        self.number = self.weights[0].new_zeros(())
        self.lengths = _runs(members)
        self.firsts = [0, *accumulate(self.lengths[:-1])]
        extra_calls = len(self.lengths) - 1
        self.large = [
            not extra_calls or (weight.is_cpu and weight.numel() >= self._WORTH_A_CALL * extra_calls)
            for weight in self.weights
        ]
        self.small = [not large for large in self.large]
        self.runs = list(zip(*map(self._by_run, (self.weights, self.mean, self.square)), strict=True))
        self.moves = [torch.zeros_like(weight) for weight in self._small(self.weights)]

    def _by_run(self, tensors: list[Tensor]) -> list[list[Tensor]]:
        """For each run, its part of the large ones."""
        if len(self.lengths) == 1:
            return [tensors]
        parts = (tensor.split_with_sizes(self.lengths) for tensor in compress(tensors, self.large))
        return list(map(list, zip(*parts, strict=True)))

    def _small(self, tensors: list[Tensor]) -> list[Tensor]:
        return list(compress(tensors, self.small))

    def _update(self, grads: list[Tensor], number: int) -> None:
        fixed: dict = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}
        self.number.fill_(number)
        for first, (weights, mean, square), own in zip(
            self.firsts, self.runs, self._by_run(grads), strict=False
        ):
            lr, l2, steps = self.rates[first], self.members[first].l2, [self.number] * len(own)
            torch._fused_adam_(weights, own, mean, square, [], steps, lr=lr, weight_decay=l2, **fixed)
        if self.moves:
            weights, own, mean, square = map(self._small, (self.weights, grads, self.mean, self.square))
            if self.l2:
                torch._foreach_addcmul_(own, weights, self._small(self.l2))
            steps = [self.number] * len(own)
            torch._fused_adamw_(self.moves, own, mean, square, [], steps, lr=1.0, weight_decay=1.0, **fixed)
            torch._foreach_addcmul_(weights, self.moves, self._small(self.lr))


def optimizer_for(slots: Mapping[str, Slot], members: Sequence[Settings]) -> Optimizer:
    return (Adam if members[0].optimizer == "adam" else Sgd)(slots, members)
