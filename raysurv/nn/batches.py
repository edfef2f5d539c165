"""Several sets of rows as padded tensors, whole or in mini-batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
import torch
from torch import Tensor

from raysurv.nn.cox import RiskSets, Ties, risk_order
from raysurv.nn.rows import Rows
from raysurv.nn.stack import by_member, padding_mask

_CELLS, _FEW_ROWS = 250_000, 64


@dataclass(frozen=True)
class Batch:
    """The rows of one step, in `risk_order`.

    blocks: (groups, features, rows).
    shares: for each block (groups, 1, rows), a row's weight in a mean over the real rows.
        It is zero for padding, and for a row that lacks the block.
    row_mask: (groups, 1, rows), or None if no row is padding.
    outcomes: (groups, 2 or 3, rows), the time, the event and any stratum. Padding is censored at time 0.
    """

    blocks: dict[str, Tensor]
    shares: dict[str, Tensor]
    row_mask: Tensor | None
    sets: RiskSets
    outcomes: Tensor

    def mean(self, values: Tensor) -> Tensor:
        """(members,): the mean of (members, rows) over the real rows."""
        if self.row_mask is None:
            return values.mean(1)
        real = by_member(self.row_mask.squeeze(1), len(values))
        return (values * real).sum(1) / real.sum(1)

    def time_and_event(self, members: int) -> tuple[Tensor, Tensor]:
        """(members, rows) twice."""
        outcomes = by_member(self.outcomes, members)
        return outcomes[:, 0], outcomes[:, 1] != 0


def steps_per_epoch(rows: int, batch_size: int | None) -> int:
    return ceil(rows / batch_size) if batch_size else 1


class Feed:
    """One set of rows per group. `order[g]` lists the rows of set g as they stand in `whole`."""

    def __init__(self, groups: Sequence[Rows], ties: Ties, device: torch.device) -> None:
        self.ties, self.device = ties, device
        self.order = [risk_order(rows.time, rows.event, rows.strata) for rows in groups]
        outcomes = [
            [rows.time, rows.event, *([] if rows.strata is None else [rows.strata])] for rows in groups
        ]
        self.outcomes = self._pad([np.stack(list(map(np.ravel, parts))) for parts in outcomes], np.float64)
        names = list(groups[0].blocks)
        self.present = {
            name: self._pad([rows.present.get(name, np.ones(len(rows)))[None] for rows in groups])
            for name in names
        }
        sizes = [len(rows) for rows in groups]
        count = torch.tensor(sizes, device=device).view(-1, 1, 1)
        mask = padding_mask(sizes, device)
        self.whole = Batch(
            {name: self._pad([rows.blocks[name] for rows in groups]) for name in names},
            {name: present / count for name, present in self.present.items()},
            None if mask is None else mask.mT,
            RiskSets.of(*self.outcomes.unbind(1), ties=ties),
            self.outcomes,
        )

    def epochs(self, numbers: range, batch_size: int | None, seeds: Sequence[int]) -> Iterator[list[Batch]]:
        """The batches of each epoch. All groups must need the same number of them.

        Every batch is full: the last is topped up with rows from the first. So none is too small for
        batch norm, and none needs a mask. Small epochs are cut several at a time, which saves calls.
        """
        (steps,) = {steps_per_epoch(len(order), batch_size) for order in self.order}
        if batch_size is None or steps == 1:
            yield from ([self.whole] for _ in numbers)
            return
        groups, _, rows = self.outcomes.shape
        together = 1 + _CELLS // (
            groups * rows * (_FEW_ROWS + sum(x.shape[1] for x in self.whole.blocks.values()))
        )
        for start in range(0, len(numbers), together):
            shuffles = [
                [
                    np.resize(
                        np.random.default_rng([seed, number]).permutation(len(order)), (steps, batch_size)
                    )
                    for number in numbers[start : start + together]
                ]
                for seed, order in zip(seeds, self.order, strict=True)
            ]
            batches = self._picked(np.sort(np.stack(list(map(np.vstack, shuffles)), 1)))
            yield from (batches[first : first + steps] for first in range(0, len(batches), steps))

    def _picked(self, places: np.ndarray) -> list[Batch]:
        """places: (batches, groups, rows)."""
        index = torch.from_numpy(places).to(self.device).unsqueeze(2)

        def pick(x: Tensor) -> Tensor:
            return x.expand(len(index), *x.shape).gather(3, index.expand(-1, -1, x.shape[1], -1))

        blocks = {name: pick(x).unbind() for name, x in self.whole.blocks.items()}
        shares = {name: pick(x / places.shape[2]).unbind() for name, x in self.present.items()}
        outcomes = pick(self.outcomes)
        sets = RiskSets.of(*outcomes.unbind(2), ties=self.ties)
        sets = sets.tabulated() if places.shape[2] <= _FEW_ROWS else sets
        return [
            Batch({k: x[i] for k, x in blocks.items()}, {k: x[i] for k, x in shares.items()}, None, *own)
            for i, own in enumerate(zip(sets.unbind(), outcomes.unbind(), strict=True))
        ]

    def _pad(self, matrices: Sequence[np.ndarray], dtype: type = np.float32) -> Tensor:
        height, width = np.max([matrix.shape for matrix in matrices], axis=0)
        padded: np.ndarray = np.zeros((len(matrices), height, width), dtype)
        for target, matrix, order in zip(padded, matrices, self.order, strict=True):
            target[: len(matrix), : len(order)] = matrix[:, order]
        return torch.from_numpy(padded).to(self.device)
