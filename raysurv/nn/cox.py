"""The Cox partial likelihood for all members at once, in time linear in the rows."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor

Ties = Literal["efron", "breslow"]

_UNDERFLOW, _CANCELLATION, _ROUNDING = 1e-250, 1e-6, 1e-9


def risk_order(time: np.ndarray, event: np.ndarray, strata: np.ndarray | None = None) -> np.ndarray:
    """By stratum, latest first, censorings before events: a risk set is then the front of its stratum."""
    return np.lexsort((np.ravel(event) != 0, -np.ravel(time), *([] if strata is None else [strata])))


@dataclass(frozen=True)
class RiskSets:
    """Who is at risk at each event, for rows in `risk_order`. The leading axes are (..., groups, 1).

    With S the running sum of exp(risk), a row's denominator is a blend of two values of S: at the last
    of the events that share its time, and just before the first. That is Efron's correction. With strata,
    a third is taken off: S just before the row's stratum.

    ends, shares: (..., 2 or 3 × rows), those places for every row, and their parts in the blend.
    weight: (..., rows), 1 / the number of events for an event, and 0 for any other row.
    table: (..., groups, rows, rows) if `tabulated`, each row's part in each denominator.
    """

    ends: Tensor
    shares: Tensor
    weight: Tensor
    table: Tensor | None = None

    @classmethod
    def of(cls, time: Tensor, event: Tensor, strata: Tensor | None = None, *, ties: Ties = "efron") -> Self:
        """time, event, strata: (..., groups, rows) in `risk_order`. Padding goes last, with no event."""
        time, event = time.unsqueeze(-2), event.unsqueeze(-2) != 0
        rows = time.shape[-1]
        place = torch.arange(rows, device=time.device)
        follows = place > 0 if strata is None else (place > 0) & (strata == strata.roll(1, -1)).unsqueeze(-2)
        tied = follows & (time == time.roll(1, -1)) & event & event.roll(1, -1)  # with the row before
        first = torch.where(tied, 0, place).cummax(-1).values
        last = torch.where(tied.roll(-1, -1), rows, place).flip(-1).cummin(-1).values.flip(-1)
        removed = (place - first).double() / (last - first + 1) * (ties == "efron")
        ends, shares = [last, torch.where(first > 0, first - 1, last)], [1 - removed, removed * (first > 0)]
        if strata is not None:
            start = torch.where(follows, 0, place).cummax(-1).values
            ends, shares = [*ends, (start - 1).clamp(min=0)], [*shares, -(start > 0).double()]
        weight = event.double() / event.sum(-1, keepdim=True).clamp(min=1)
        return cls(torch.cat(ends, -1), torch.cat(shares, -1), weight)

    def outlived_by(self) -> tuple[Tensor, Tensor]:
        """(..., rows) twice: the stretch of rows that outlive an event. It is empty for any other row."""
        rows = self.weight.shape[-1]
        last, before, *outside = self.ends.split(rows, -1)
        begin = (outside[0] + 1) * (self.shares[..., -rows:] < 0) if outside else torch.zeros_like(last)
        return begin, torch.where((before < last) & (self.weight > 0), before + 1, begin)

    def unbind(self) -> list[Self]:
        """The sets along the leading axis, such as the batches of an epoch."""
        return list(map(type(self), *(part.unbind() for part in vars(self).values() if part is not None)))

    def tabulated(self) -> Self:
        """With the blend written out as a matrix. For a few rows, one product is quicker than the sums' calls."""
        rows = self.weight.shape[-1]
        summed = torch.arange(rows, device=self.ends.device).unsqueeze(1) <= self.ends
        table = (summed * self.shares).unflatten(-1, (-1, rows)).sum(-2)
        return replace(self, table=table.masked_fill_(table < _ROUNDING, 0))

    def denominators(self, hazard: Tensor) -> tuple[Tensor, Tensor]:
        """(groups, members in each, rows) like `hazard`, and which underflow, or drown in earlier strata."""
        if self.table is not None:
            total = torch.bmm(hazard, self.table)
            return total, total < _UNDERFLOW
        rows = hazard.shape[2]
        values = hazard.cumsum(2).gather(2, self.ends.expand(-1, hazard.shape[1], -1))
        terms = (values * self.shares).chunk(values.shape[2] // rows, 2)
        floor = _UNDERFLOW - (1 + _CANCELLATION) * terms[2] if terms[2:] else _UNDERFLOW
        return sum(terms[1:], terms[0]), values[:, :, :rows] < floor

    def pulls(self, values: Tensor) -> Tensor:
        """The transpose of `denominators`: for each row, the sum of `values` by its part in theirs."""
        if self.table is not None:
            return torch.bmm(values, self.table.mT)
        parts = torch.cat([values] * (self.ends.shape[2] // values.shape[2]), 2).mul_(self.shares)
        at_ends = torch.zeros_like(values).scatter_add_(2, self.ends.expand_as(parts), parts)
        return at_ends.flip(2).cumsum_(2).flip(2)


def cox_loss(risk: Tensor, sets: RiskSets, *, measure: bool = True) -> Tensor:
    """Negative log partial likelihood per event, exact under ties.

    risk: (members, rows), higher for earlier events. Returns (members,); zero without events.
    Without `measure`, the value is not worked out and is zero, but the gradient is true.
    """
    return _CoxLoss.apply(risk, sets, measure)


def loss_and_slope(risk: Tensor, sets: RiskSets, measure: bool = True) -> tuple[Tensor, Tensor]:
    """`cox_loss`, and its derivative by each risk."""
    weight, (members, rows) = sets.weight, risk.shape
    r = risk.reshape(weight.shape[0], -1, rows)
    loss = -(weight * r).sum(2) if measure else None
    slope = -weight
    for _ in range(rows + 1):
        hazard, now = r.softmax(2, torch.float64), weight
        level = r.amax(2, keepdim=True) - hazard.amax(2, keepdim=True).log_() if measure else 0
        total, far = sets.denominators(hazard)
        if again := bool(far.any()):  # risk sets far below the top are left for a pass with their own top
            r = r.masked_fill(sets.pulls(far.double()) < _ROUNDING, torch.finfo(r.dtype).min)
            now, weight = weight * ~far, weight * far
            total.masked_fill_(far, 1)
        slope = torch.addcmul(slope, sets.pulls(now / total), hazard)
        if loss is not None:
            loss += total.log_().add_(level).mul_(now).sum(2)
        if not again:
            break
    value = risk.new_zeros(members) if loss is None else loss.to(risk.dtype).view(-1)
    return value, slope.to(risk.dtype).view_as(risk)


class _CoxLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, risk: Tensor, sets: RiskSets, measure: bool) -> Tensor:
        loss, ctx.slope = loss_and_slope(risk, sets, measure)
        return loss

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return ctx.slope * grad.unsqueeze(1), None, None
