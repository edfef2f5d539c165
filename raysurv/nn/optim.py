"""Adam and SGD as in `torch.optim`, with each member's own rate, L2 penalty and momentum."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import accumulate, groupby
from typing import Literal, Protocol

import torch
from torch import Tensor

from raysurv.nn.stack import Slot


class Settings(Protocol):
    @property
    def optimizer(self) -> Literal["adam", "sgd"]: ...
    @property
    def lr(self) -> float: ...
    @property
    def lr_decay(self) -> float: ...
    @property
    def l2(self) -> float: ...
    @property
    def momentum(self) -> float: ...


class Optimizer(ABC):
    """`l2` is torch's `weight_decay`. `state` holds what is needed to continue, in the weights' shapes."""

    def __init__(self, slots: Mapping[str, Slot], members: Sequence[Settings]) -> None:
        self.trained = {name: slot for name, slot in slots.items() if slot.tensor.requires_grad}
        self.parameters = [slot.tensor for slot in self.trained.values()]
        self.weights = [parameter.detach() for parameter in self.parameters]
        self.members = members
        self.state: dict[str, Slot] = {}
        self.l2 = self._spread([member.l2 for member in members]) if any(m.l2 for m in members) else []
        self.rates: list[float] = []
        self.lr: list[Tensor] = []

    def start_epoch(self, epoch: int) -> None:
        rates = [member.lr / (1 + member.lr_decay * epoch) for member in self.members]
        if rates != self.rates:
            self.rates, self.lr = rates, self._spread(rates)

    def step(self, loss: Tensor, number: int) -> None:
        """loss: (members,). `number` counts the steps from 1."""
        grads = torch.autograd.grad(loss.sum(), self.parameters)
        self._update([grad.contiguous() for grad in grads], number)

    @abstractmethod
    def _update(self, grads: list[Tensor], number: int) -> None: ...

    def _penalise(self, grads: list[Tensor]) -> None:
        if self.l2:
            torch._foreach_addcmul_(grads, self.weights, self.l2)

    def _spread(self, values: Sequence[float]) -> list[Tensor]:
        """One number per member, shaped to broadcast against each weight."""
        column = self.weights[0].new_tensor(values)
        return [column.view(-1, *[1] * (weight.ndim - 1)) for weight in self.weights]

    def _buffers(self, kind: str) -> list[Tensor]:
        made = {
            f"{kind}/{name}": Slot(torch.zeros_like(s.tensor), s.axes) for name, s in self.trained.items()
        }
        self.state |= made
        return [slot.tensor for slot in made.values()]


class Sgd(Optimizer):
    def __init__(self, slots: Mapping[str, Slot], members: Sequence[Settings]) -> None:
        super().__init__(slots, members)
        self.velocity = self._buffers("velocity")
        self.momentum = self._spread([member.momentum for member in members])

    def _update(self, grads: list[Tensor], number: int) -> None:
        self._penalise(grads)
        for grad, velocity, momentum in zip(grads, self.velocity, self.momentum, strict=True):
            torch.addcmul(grad, velocity, momentum, out=velocity)
        torch._foreach_addcmul_(self.weights, self.velocity, self.lr, -1)


class Adam(Optimizer):
    """The fused kernel takes one rate and penalty, so it is called for each run of members that share them.

    If the runs are too small to repay a call, it is called once, at rate 1 and full decay on a scratch
    tensor. That leaves the bare move there, to be scaled by each member's rate.
    """

    _WORTH_A_CALL = 25_000  # weights

    def __init__(self, slots: Mapping[str, Slot], members: Sequence[Settings]) -> None:
        super().__init__(slots, members)
        self.mean, self.square = self._buffers("mean"), self._buffers("square")
        self.number = self.weights[0].new_zeros(())
        self.lengths = [len(list(run)) for _, run in groupby(members, lambda m: (m.lr, m.lr_decay, m.l2))]
        self.firsts = [0, *accumulate(self.lengths[:-1])]
        self.runs = list(zip(*map(self._by_run, (self.weights, self.mean, self.square)), strict=True))
        by_run = sum(weight.numel() for weight in self.weights) >= self._WORTH_A_CALL * (len(self.runs) - 1)
        self.moves = [] if by_run else [torch.zeros_like(weight) for weight in self.weights]

    def _by_run(self, tensors: list[Tensor]) -> list[list[Tensor]]:
        return list(
            map(list, zip(*(tensor.split_with_sizes(self.lengths) for tensor in tensors), strict=True))
        )

    def _update(self, grads: list[Tensor], number: int) -> None:
        fixed: dict = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}
        steps = [self.number.fill_(number)] * len(grads)
        if self.moves:
            self._penalise(grads)
            torch._fused_adamw_(
                self.moves, grads, self.mean, self.square, [], steps, lr=1.0, weight_decay=1.0, **fixed
            )
            torch._foreach_addcmul_(self.weights, self.moves, self.lr)
            return
        for first, (weights, mean, square), own in zip(
            self.firsts, self.runs, self._by_run(grads), strict=True
        ):
            lr, l2 = self.rates[first], self.members[first].l2
            torch._fused_adam_(weights, own, mean, square, [], steps, lr=lr, weight_decay=l2, **fixed)


def optimizer_for(slots: Mapping[str, Slot], members: Sequence[Settings]) -> Optimizer:
    return (Adam if members[0].optimizer == "adam" else Sgd)(slots, members)
