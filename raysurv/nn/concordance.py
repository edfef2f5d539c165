"""Harrell's C for all members at once, in rows × log(rows) time."""

import numpy as np
import torch
from torch import Tensor

from raysurv.nn.cox import RiskSets, risk_order
from raysurv.nn.stack import by_member

TIED_WITHIN = 1e-8


def concordance(risk: Tensor, sets: RiskSets, weights: Tensor | None = None) -> Tensor:
    """The share of comparable pairs in which the earlier event has the higher risk.

    risk: (members, rows). Returns (members,), NaN without a comparable pair or with a risk that is not
    finite. As in scikit-survival, an event is comparable with every later row and with censorings at
    its own time, and risks within 1e-8 of each other count half. weights: (members, rows), of each event's pairs.
    """
    members, rows = risk.shape
    begin, end = (by_member(x.squeeze(1), members) for x in sets.outlived_by())
    values = risk.double().nan_to_num().contiguous()
    ascending, order = values.sort(dim=1)
    rank = torch.empty_like(order).scatter_(1, order, torch.arange(rows, device=risk.device).expand_as(order))
    comparable, events = (end - begin).topk(int((end > begin).sum(1).max()), sorted=False)
    begin, end = (x.gather(1, events).repeat(1, 2) for x in (begin, end))
    own = values.gather(1, events)
    lower = torch.searchsorted(ascending, own - TIED_WITHIN)
    not_higher = torch.searchsorted(ascending, own + TIED_WITHIN, right=True)
    halves = _count_below(rank, begin, end, torch.cat([lower, not_higher], 1))
    if weights is not None:
        own = weights.gather(1, events)
        halves, comparable = halves * own.repeat(1, 2), comparable * own
    return (halves.sum(1).double() / (2 * comparable.sum(1))).where(risk.isfinite().all(1), torch.nan)


def _count_below(rank: Tensor, begin: Tensor, end: Tensor, bound: Tensor) -> Tensor:
    """For each query of each member, how many of `rank[begin:end]` are under `bound`.

    A wavelet matrix: bit by bit from the top, the ranks are stably split by that bit, and each query
    follows the stretch that still agrees with its bound.
    """
    rows = rank.shape[1]
    place = torch.arange(rows + 1, device=rank.device)
    count = torch.zeros_like(begin)
    for bit in reversed(range(rows.bit_length())):
        is_one, bound_is_one = (rank >> bit) & 1, (bound >> bit) & 1
        ones = torch.nn.functional.pad(is_one.cumsum(1), (1, 0))
        zeros = place - ones
        count += bound_is_one * (zeros.gather(1, end) - zeros.gather(1, begin))
        moved = torch.cat([zeros, zeros[:, -1:] + ones], 1)  # where a place goes, for a 0 then for a 1
        side = bound_is_one * (rows + 1)
        begin, end = moved.gather(1, begin + side), moved.gather(1, end + side)
        rank = torch.empty_like(rank).scatter_(1, moved.gather(1, place[:-1] + is_one * (rows + 1)), rank)
    return count


def c_index(
    risk: np.ndarray,
    time: np.ndarray,
    event: np.ndarray,
    strata: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> float:
    """`concordance` for one model, with rows in any order. With strata, only pairs within one count."""
    order = risk_order(time, event, strata)

    def row(x: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ravel(x)[order])[None]

    sets = RiskSets.of(*(row(x) for x in (time, event, strata) if x is not None))
    return concordance(row(risk), sets, None if weights is None else row(weights)).item()
