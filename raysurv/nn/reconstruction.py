"""Autoencoder losses. Outputs are (members, features, rows), targets (groups, features, rows).

`shares` is a batch's row weights for the block, and `mask` is `Stack.mask` of its widths.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

from raysurv.nn.batches import Batch
from raysurv.nn.stack import Stack, by_group


def row_mean(values: Tensor, shares: Tensor, mask: Tensor | None = None) -> Tensor:
    """The sum over real features and the mean over real rows: (members,)."""
    per_row = (values if mask is None else values * mask).sum(1, keepdim=True)
    return (by_group(per_row, len(shares)) * shares.unsqueeze(1)).sum((2, 3)).view(-1)


class MeanSquaredError:
    """Of one block's reconstruction, over its real features and the rows that have it."""

    def __init__(self, stack: Stack, block: str) -> None:
        widths = stack.widths(block)
        self.block, self.mask, self.features = block, stack.mask(widths), stack.values(widths).view(-1)

    def __call__(self, output: Tensor, batch: Batch) -> Tensor:
        target = batch.blocks[self.block]
        return _SquaredError.apply(output, target, batch.shares[self.block], self.mask, self.features)


class _SquaredError(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, output: Tensor, target: Tensor, shares: Tensor, mask: Tensor | None, features: Tensor
    ) -> Tensor:
        error = by_group(output, len(target)) - target.unsqueeze(1)
        weighted = (error * shares.unsqueeze(1)).view_as(output)
        ctx.weighted, ctx.features = weighted if mask is None else weighted.mul_(mask), features
        return torch.linalg.vecdot(weighted.flatten(1), error.view(len(output), -1)).div_(features)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None, None]:
        return ctx.weighted * (2 * grad / ctx.features).view(-1, 1, 1), None, None, None, None


def cross_entropy(
    logits: Tensor, target: Tensor, shares: Tensor, mask: Tensor | None, *, measure: bool = True
) -> Tensor:
    """Binary cross-entropy of sigmoid(logits) against targets in [0, 1].

    Its value costs more than its gradient. Without `measure`, the value is zero and the gradient true.
    """
    return _CrossEntropy.apply(logits, target, shares, mask, measure)


class _CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, target: Tensor, shares: Tensor, mask: Tensor | None, measure: bool
    ) -> Tensor:
        ctx.save_for_backward(logits, target, shares, mask)
        if not measure:
            return logits.new_zeros(len(logits))
        grouped = by_group(logits, len(target))
        return row_mean(softplus(grouped).sub_(grouped * target.unsqueeze(1)).view_as(logits), shares, mask)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None, None]:
        logits, target, shares, mask = ctx.saved_tensors
        scale = grad.reshape(len(target), -1, 1, 1) * shares.unsqueeze(1)
        slope = by_group(logits, len(target)).sigmoid().sub_(target.unsqueeze(1)).mul_(scale).view_as(logits)
        return slope if mask is None else slope.mul_(mask), None, None, None, None
