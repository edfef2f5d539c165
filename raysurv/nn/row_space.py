"""Trains a wide first layer in the few dimensions that its rows span.

SGD, with or without momentum and L2, does the same in any orthonormal basis. No gradient leaves the span
of the rows, so the part of the weights outside it only decays. One further input, zero in every row,
stands in for that part: its weight starts as the part's length, and decays just as the part would.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from raysurv.nn.rows import Rows

_JITTER = 1e-10  # centred or repeated rows make their Gram matrix singular
_MOST_ROWS = 3000  # the change of basis takes rows² × features


def dimensions(features: int, rows: int) -> int:
    """The inputs that the first layer is left with. A small saving does not repay the change of basis."""
    return rows + 1 if 3 * rows < 2 * features and rows <= _MOST_ROWS else features


def coordinates(x: Tensor) -> Tensor:
    """(rows, rows), lower triangular: the rows of x, which is float64, in an orthonormal basis of their span."""
    gram = torch.from_numpy(x.numpy() @ x.numpy().T)  # NumPy knows that it is symmetric
    gram.diagonal().add_(_JITTER * (1 + gram.diagonal().mean()))
    return torch.linalg.cholesky(gram)


class RowSpace:
    """sets: the training rows and any validation rows, each with its coordinates in its first block.
    The other blocks stay, empty, so that the network has the same parts and draws the same noise.

    The basis comes from a Cholesky factor, which is unique, so a member can continue on another machine.
    """

    def __init__(self, sets: Sequence[Rows]) -> None:
        x = torch.from_numpy(np.vstack([rows.joined() for rows in sets]))
        self.basis = None
        if dimensions(x.shape[1], len(x)) < x.shape[1]:
            factor = coordinates(x.double())
            self.basis = torch.linalg.solve_triangular(factor, x.double(), upper=False).float()
            x = torch.nn.functional.pad(factor.float(), (0, 1))
        self.sets = []
        for rows, part in zip(sets, x.split([len(rows) for rows in sets]), strict=True):
            blocks = {
                name: block[:0] if i else part.numpy().T
                for i, (name, block) in enumerate(rows.blocks.items())
            }
            self.sets.append(replace(rows, blocks=blocks, present={}, pathways=None))

    def into(self, weight: np.ndarray) -> np.ndarray:
        """(units, features) as (units, dimensions)."""
        if self.basis is None:
            return weight
        whole = torch.from_numpy(weight)
        inside = whole @ self.basis.T
        outside = (whole.square().sum(1) - inside.square().sum(1)).clamp(min=0).sqrt()
        return torch.column_stack([inside, outside]).numpy()

    def back(self, trained: np.ndarray, start: np.ndarray) -> np.ndarray:
        """(units, features), given the weight that went `into` the space."""
        if self.basis is None:
            return trained
        began = self.into(start)
        decay = trained[:, -1:] / began[:, -1:]
        return (torch.from_numpy((trained - decay * began)[:, :-1]) @ self.basis).numpy() + decay * start
