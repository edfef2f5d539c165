"""Layers for features that are read as a sequence. Activations are (members, channels, rows, length).

All members of a stack must have the same length and the same numbers of channels.
"""

import torch
from torch import Tensor, nn

from raysurv.nn.layers import Dropout, Linear
from raysurv.nn.stack import Layer, Stack


class Convolution(Linear):
    """`torch.nn.Conv1d` with same padding for each member. Weight: (members, outputs, inputs × kernel)."""

    def __init__(self, stack: Stack, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__(stack, stack.same(inputs * kernel), stack.same(outputs))
        self.kernel = kernel

    def forward(self, x: Tensor) -> Tensor:
        groups, channels, rows, length = x.shape
        assert self.bias is not None
        weight, padding = self.weight.view(-1, channels, 1, self.kernel), (0, self.kernel // 2)
        y = nn.functional.conv2d(
            x.reshape(1, -1, rows, length), weight, self.bias.view(-1), 1, padding, 1, groups
        )
        return y.view(len(self.weight), -1, rows, length)


class Positions(Layer):
    """A learned gain for each channel at each place, by which a convolution can tell features apart."""

    def __init__(self, stack: Stack, channels: int, length: int) -> None:
        super().__init__(stack)
        self.gain = self.uniform("gain", stack.same(channels), stack.same(length), bounds=[2.0] * len(stack))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gain.unsqueeze(2)


class SequenceDropout(Dropout):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.flatten(2)).view_as(x)


def max_pool(x: Tensor) -> Tensor:
    """Halves the length. An odd last place is kept."""
    return nn.functional.max_pool2d(x, (1, 2), ceil_mode=True)


class PooledAttention(nn.Module):
    """`torch.nn.MultiheadAttention` of a sequence on itself, then the mean over places: (members, channels, rows)."""

    def __init__(self, stack: Stack, channels: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.inward = Linear(stack, stack.same(channels), stack.same(3 * channels), start="glorot")
        self.outward = Linear(stack, stack.same(channels), stack.same(channels))

    def forward(self, x: Tensor) -> Tensor:
        members, channels, rows, length = x.shape
        assert self.inward.bias is not None
        parts = torch.baddbmm(self.inward.bias.unsqueeze(1), x.flatten(2).mT, self.inward.weight.mT)
        query, key, value = parts.view(members * rows, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(query, key, value)
        # Linear, so the mean may come first.
        return self.outward(mixed.mean(2).view(members, rows, channels).mT)
