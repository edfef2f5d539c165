"""Autoencoder losses. Outputs are (members, features, rows), targets (groups, features, rows).

`shares` is a batch's row weights for the block, and `mask` is `Stack.mask` of its widths.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

from raysurv.nn.batches import Batch
from raysurv.nn.stack import Stack, by_group, by_member


def row_mean(values: Tensor, shares: Tensor, mask: Tensor | None = None) -> Tensor:
    """The sum over real features and the mean over real rows: (members,)."""
    per_row = (values if mask is None else values * mask).sum(1, keepdim=True)
    return (by_group(per_row, len(shares)) * shares.unsqueeze(1)).sum((2, 3)).view(-1)


class MeanSquaredError:
    """Of one block's reconstruction, over its real features and the rows that have it."""

    def __init__(self, stack: Stack, block: str) -> None:
        widths = stack.widths(block)
        self.block, self.mask, self.scale = block, stack.mask(widths), 2 / stack.values(widths)

    def __call__(self, output: Tensor, batch: Batch, measure: bool = True) -> Tensor:
        """Without `measure`, the value is zero and the gradient true."""
        shares = self.scale * by_member(batch.shares[self.block], output.shape[0])
        return _SquaredError.apply(output, batch.blocks[self.block], shares, self.mask, measure)


class _SquaredError(torch.autograd.Function):
    """Half of the weighted sum of squares."""

    @staticmethod
    def forward(
        ctx: Any, output: Tensor, target: Tensor, shares: Tensor, mask: Tensor | None, measure: bool
    ) -> Tensor:
        error = (by_group(output, target.shape[0]) - target.unsqueeze(1)).view_as(output)
        ctx.error, ctx.shares = error if mask is None else error.mul_(mask), shares
        return (error.square().sum(1, keepdim=True) * shares).sum((1, 2)) / 2 if measure else _nothing(output)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None, None]:
        return ctx.error * (grad.view(-1, 1, 1) * ctx.shares), None, None, None, None


def _nothing(like: Tensor) -> Tensor:
    return like.new_zeros(like.shape[0])


def cross_entropy(
    logits: Tensor, target: Tensor, shares: Tensor, mask: Tensor | None, *, measure: bool = True
) -> Tensor:
    """Binary cross-entropy of sigmoid(logits) against targets in [0, 1].

    Its value costs more than its gradient. Without `measure`, the value is zero and the gradient true.
    The backward pass overwrites `logits`.
    """
    return _CrossEntropy.apply(logits, target, shares, mask, measure)


class _CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, target: Tensor, shares: Tensor, mask: Tensor | None, measure: bool
    ) -> Tensor:
        ctx.save_for_backward(logits, target, shares, mask)
        if not measure:
            return _nothing(logits)
        grouped = by_group(logits, len(target))
        return row_mean(softplus(grouped).sub_(grouped * target.unsqueeze(1)).view_as(logits), shares, mask)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None, None]:
        logits, target, shares, mask = ctx.saved_tensors
        scale = grad.reshape(len(target), -1, 1, 1) * shares.unsqueeze(1)
        slope = by_group(logits, len(target)).sigmoid_().sub_(target.unsqueeze(1)).mul_(scale).view_as(logits)
        return slope if mask is None else slope.mul_(mask), None, None, None, None


def sample_code(moments: Tensor, noise: Tensor, shares: Tensor, measure: bool) -> tuple[Tensor, Tensor]:
    """A draw from a diagonal normal, and its KL divergence from the standard normal, (members,).

    moments: (members, 2 × units, rows), the means and then the log variances. Padding adds no divergence.
    Without `measure`, the divergence is zero and its gradient true.
    """
    return _Code.apply(moments, noise, shares, measure)


class _Code(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, moments: Tensor, noise: Tensor, shares: Tensor, measure: bool
    ) -> tuple[Tensor, Tensor]:
        mean, log_variance = moments.chunk(2, 1)
        variance = log_variance.exp()
        spread = variance.sqrt().mul_(noise)
        ctx.kept = mean, spread, variance.sub_(1), shares
        divergence = _nothing(mean)
        if measure:
            divergence = row_mean(torch.addcmul(variance - log_variance, mean, mean), shares) / 2
        return mean + spread, divergence

    @staticmethod
    def backward(ctx: Any, to_code: Tensor, to_divergence: Tensor) -> tuple[Tensor, None, None, None]:
        mean, spread, excess, shares = ctx.kept
        scale = to_divergence.view(-1, 1, 1) * by_member(shares, mean.shape[0])
        to_log_variance = (to_code * spread).addcmul_(scale, excess).mul_(0.5)
        return torch.cat([to_code.addcmul(scale, mean), to_log_variance], 1), None, None, None
