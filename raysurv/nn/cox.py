"""The Cox partial likelihood for all members at once, in time linear in the rows."""

from dataclasses import dataclass, fields
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor

from raysurv.nn.stack import by_group

Ties = Literal["efron", "breslow"]

_UNDERFLOW = 1e-250


def risk_order(time: np.ndarray, event: np.ndarray) -> np.ndarray:
    """Latest first, and censorings before events at one time: each risk set is then a prefix."""
    return np.lexsort((np.ravel(event) != 0, -np.ravel(time)))


@dataclass(frozen=True)
class RiskSets:
    """Who is at risk at each event, for rows in `risk_order`. Every field is (..., groups, 1, rows).

    The events at one time fill the places `first` to `last`. With S the running sum of exp(risk), an
    event's denominator is `last_share * S[last] + before_share * S[before]`; `before` is `first - 1`.
    """

    first: Tensor
    last: Tensor
    before: Tensor
    last_share: Tensor
    before_share: Tensor
    weight: Tensor  # 1 / the number of events for an event, 0 for any other row

    @classmethod
    def of(cls, time: Tensor, event: Tensor, ties: Ties = "efron") -> Self:
        """time, event: (..., groups, rows) in `risk_order`. Padding goes last, with no event."""
        time, event = time.unsqueeze(-2), event.unsqueeze(-2) != 0
        rows = time.shape[-1]
        place = torch.arange(rows, device=time.device)
        tied = (time == time.roll(1, -1)) & event & event.roll(1, -1) & (place > 0)  # with the row before
        first = torch.where(tied, 0, place).cummax(-1).values
        last = torch.where(tied.roll(-1, -1), rows, place).flip(-1).cummin(-1).values.flip(-1)
        removed = (place - first).double() / (last - first + 1) * (ties == "efron")
        weight = event.double() / event.sum(-1, keepdim=True).clamp(min=1)
        return cls(first, last, (first - 1).clamp(min=0), 1 - removed, removed * (first > 0), weight)

    def unbind(self) -> list[Self]:
        """The sets along the leading axis, such as the batches of an epoch."""
        columns = (getattr(self, field.name).unbind() for field in fields(self))
        return [type(self)(*values) for values in zip(*columns, strict=True)]


def cox_loss(risk: Tensor, sets: RiskSets) -> Tensor:
    """Negative log partial likelihood per event, exact under ties.

    risk: (members, rows), higher for earlier events. Returns (members,); zero without events.
    """
    return _CoxLoss.apply(risk, sets)


class _CoxLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, risk: Tensor, sets: RiskSets) -> Tensor:
        r = by_group(risk.double().clamp(min=-1e300), len(sets.weight))  # −inf would never stop being far
        last, before, weight = sets.last.expand_as(r), sets.before.expand_as(r), sets.weight
        loss, slope = -(weight * r).sum(2), -weight
        while True:
            top = r.amax(2, keepdim=True)
            hazard = (r - top).exp_()
            running = hazard.cumsum(2)
            at_last = running.gather(2, last)
            # Risk sets far below the top underflow. They are left for another pass, with their own top.
            far = at_last < _UNDERFLOW
            again = bool(far.any())
            now = weight * ~far if again else weight
            total = at_last.mul_(sets.last_share).add_(running.gather(2, before).mul_(sets.before_share))
            total = total.masked_fill_(far, 1) if again else total
            pull = now / total
            loss = loss + total.log_().add_(top).mul_(now).sum(2)
            ends = torch.zeros_like(r).scatter_add_(2, last, pull * sets.last_share)
            ends.scatter_add_(2, before, pull.mul_(sets.before_share))
            slope = slope + ends.flip(2).cumsum(2).flip(2).mul_(hazard)
            if not again:
                ctx.slope = slope.to(risk.dtype).view_as(risk)
                return loss.to(risk.dtype).view(-1)
            r, weight = r.masked_fill(~far, torch.finfo(r.dtype).min), weight * far

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.slope * grad.unsqueeze(1), None
