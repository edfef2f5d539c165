"""Dense stacked layers. Each maps (members or groups, units, rows) to (members, units, rows)."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import sqrt
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn

from raysurv.nn.batches import Batch
from raysurv.nn.rows import CLINICAL
from raysurv.nn.stack import Layer, Sizes, Stack, by_group, by_member

Start = Literal["torch", "glorot", "zero"]
_BOUNDS: dict[Start, Callable[[int, int], float]] = {
    "torch": lambda inputs, outputs: 1 / sqrt(max(inputs, 1)),
    "glorot": lambda inputs, outputs: sqrt(6 / (inputs + outputs)),
    "zero": lambda inputs, outputs: 0.0,
}
# Reshapes a temporary; unlike a view, cheap to change in place.
_unsafe_view = torch.ops.aten._unsafe_view.default


class Linear(Layer):
    """`torch.nn.Linear` for each member. Weight: (members, outputs, inputs); the bias starts at zero."""

    def __init__(
        self,
        stack: Stack,
        inputs: Sizes,
        outputs: Sizes,
        *,
        bias: bool = True,
        start: Start = "torch",
        fan_in: Sizes | None = None,
    ) -> None:
        super().__init__(stack)
        bounds = list(map(_BOUNDS[start], fan_in or inputs, outputs))
        self.weight = self.uniform("weight", outputs, inputs, bounds=bounds)
        self.bias = self.constant("bias", outputs, value=0) if bias else None
        self.input_mask = stack.mask(inputs)

    def forward(self, x: Tensor) -> Tensor:
        return _affine(self.weight, self.bias, self.masked(x))

    def masked(self, x: Tensor) -> Tensor:
        """Data is padded with zeros already."""
        return x * self.input_mask if self.input_mask is not None and x.requires_grad else x


def _affine(weight: Tensor, bias: Tensor | None, x: Tensor) -> Tensor:
    members, outputs, inputs = weight.shape
    groups, _, rows = x.shape
    if groups == members:
        if bias is not None and bias.requires_grad:  # one call less; explanations look for a bare product
            return torch.baddbmm(bias.unsqueeze(2), weight, x)
        y = torch.bmm(weight, x)
    else:  # members that share their input are one tall matrix
        tall = weight.view(groups, members // groups * outputs, inputs)
        y = _unsafe_view(torch.bmm(tall, x), (members, outputs, rows))
    return y if bias is None else y.add_(bias.unsqueeze(2))


class Risk(Linear):
    """A last layer for pretrained features: one unit, no bias, and weights that start from zero.

    A few informative features, mixed at random, rank patients well or badly by luck. Inner validation
    would pick a lucky early epoch, and the refit, which has other luck, would predict nothing.
    """

    def __init__(self, stack: Stack, inputs: Sizes) -> None:
        super().__init__(stack, inputs, stack.same(1), bias=False, start="zero")


class ClinicalRisk(Risk):
    """Covariates that join a network linearly, at its output."""

    @classmethod
    def of(cls, stack: Stack) -> Self | None:
        return cls(stack, stack.widths(CLINICAL)) if CLINICAL in stack.layouts[0].widths else None


def plus_clinical(risk: Tensor, clinical: ClinicalRisk | None, batch: Batch) -> Tensor:
    """(members, rows), from (members, 1, rows)."""
    return (risk if clinical is None else risk + clinical(batch.blocks[CLINICAL])).squeeze(1)


class Joined(nn.Module):
    """A linear layer on several inputs as if they were concatenated, each padded by itself."""

    def __init__(self, stack: Stack, inputs: Sequence[Sizes], outputs: Sizes, *, bias: bool = True) -> None:
        super().__init__()
        total = [sum(sizes) for sizes in zip(*inputs, strict=True)]
        self.parts = nn.ModuleList(
            Linear(stack, sizes, outputs, bias=bias and i == 0, fan_in=total)
            for i, sizes in enumerate(inputs)
        )

    def forward(self, xs: Sequence[Tensor]) -> Tensor:
        pairs = enumerate(zip(self.parts, xs, strict=True))
        first, *others = (part(x) for i, (part, x) in pairs if not i or x.shape[1])
        return sum(others, first)

    def above(self, twin: "Joined", xs: Sequence[Tensor]) -> Tensor:
        """This layer's units and then those of another with the same shapes, from one product an input."""
        terms = []
        pairs: Any = zip(self.parts, twin.parts, xs, strict=True)
        for own, other, x in pairs:
            bias = None if own.bias is None or other.bias is None else torch.cat([own.bias, other.bias], 1)
            terms.append(_affine(torch.cat([own.weight, other.weight], 1), bias, own.masked(x)))
        return sum(terms[1:], terms[0])


class BatchNorm(Layer):
    """`torch.nn.BatchNorm1d` for each member, over its real rows only."""

    EPS = 1e-5
    _SMALL = 16_384  # values

    def __init__(self, stack: Stack, units: Sizes, momentum: float = 0.1) -> None:
        super().__init__(stack)
        self.momentum = momentum
        self.weight = self.constant("weight", units, value=1)
        self.bias = self.constant("bias", units, value=0)
        self.running_mean = self.constant("running_mean", units, value=0, trained=False)
        self.running_var = self.constant("running_var", units, value=1, trained=False)
        self.running = [self.running_mean.view(-1), self.running_var.view(-1)]

    def forward(self, x: Tensor, row_mask: Tensor | None) -> Tensor:
        """row_mask: (groups, 1, rows), or None if no row is padding."""
        if not self.training:
            scale = self.weight * (self.running_var + self.EPS).rsqrt()
            return (x - self.running_mean.unsqueeze(2)).mul(scale.unsqueeze(2)).add_(self.bias.unsqueeze(2))
        members, units, rows = x.shape
        if row_mask is None:
            channels, affine = members * units, (self.weight.view(-1), self.bias.view(-1))
            if channels * rows <= self._SMALL:  # fewer calls, to a slower kernel
                flat = x if members == 1 else x.reshape(1, channels, rows)
                mean, var = self.running
                y = torch.native_batch_norm(flat, *affine, mean, var, True, self.momentum, self.EPS)[0]
                return y if members == 1 else _unsafe_view(y, x.shape)
            # With one sample and a group per unit this is batch norm, through a far quicker CPU kernel.
            y, mean, scale = torch.native_group_norm(
                x.contiguous(), *affine, 1, channels, rows, channels, self.EPS
            )
            mean, var = mean.detach(), scale.detach().pow(-2).sub_(self.EPS).mul_(rows / (rows - 1))
        else:
            y, mean, var = _MaskedNorm.apply(x, self.weight, self.bias, by_member(row_mask, members))
        torch._foreach_lerp_(self.running, [mean.view(-1), var.view(-1)], self.momentum)
        return y


class _MaskedNorm(torch.autograd.Function):
    """Batch norm over the `real` rows, with their mean and unbiased variance, in half of autograd's passes."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, real: Tensor) -> tuple[Tensor, ...]:
        count, centred = real.sum(2, keepdim=True), x * real
        mean = centred.sum(2, keepdim=True) / count
        centred.addcmul_(mean, real, value=-1)
        squares = torch.linalg.vector_norm(centred, dim=2, keepdim=True).square_()
        scale = (squares / count + BatchNorm.EPS).rsqrt_()
        gain, var = weight.unsqueeze(2) * scale, squares / (count - 1)
        ctx.kept = centred, real, count, scale, gain
        ctx.mark_non_differentiable(mean, var)
        return (centred * gain).add_(bias.unsqueeze(2)), mean, var

    @staticmethod
    def backward(ctx: Any, grad: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        """No loss sees a padded row, so `grad` is zero there."""
        centred, real, count, scale, gain = ctx.kept
        to_x = grad * centred
        to_weight, to_bias = to_x.sum(2, keepdim=True) * scale, grad.sum(2, keepdim=True)
        torch.addcmul(grad, centred, to_weight * scale / count, value=-1, out=to_x)
        to_x.addcmul_(to_bias / count, real, value=-1)
        return to_x.mul_(gain), to_weight.squeeze(2), to_bias.squeeze(2), None


class Dropout(Layer):
    """Dropout at each member's own rate."""

    def __init__(self, stack: Stack, rates: Sequence[float]) -> None:
        super().__init__(stack)
        self.site = stack.site()
        self.used = any(rates)
        self.rate = stack.values(rates)
        self.gain = 1 / (1 - self.rate)

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.used):
            return x
        keep = x.new_empty(len(self.rate), *x.shape[1:])
        noise = self.stack.noise("uniform", self.site, x).contiguous()  # for one long loop a member
        torch.ge(noise, self.rate, out=keep).mul_(self.gain)
        if len(x) == len(keep):
            return x * keep
        return (x.unsqueeze(1) * by_group(keep, len(x))).view_as(keep)


def tanh(x: Tensor) -> Tensor:
    """tanh by way of the sigmoid, whose CPU kernel is up to ten times quicker."""
    return (2 * x).sigmoid_().mul(2).sub_(1)


def leaky(x: Tensor) -> Tensor:
    return nn.functional.leaky_relu_(x)


class Perceptron(nn.Module):
    """Hidden layers of `widths`, each with an activation and dropout, then a linear `output`."""

    def __init__(
        self,
        stack: Stack,
        inputs: Sequence[Sizes],
        widths: Sequence[Sizes],
        outputs: Sizes,
        *,
        activation: Callable[[Tensor], Tensor],
        dropout: Sequence[float] = (0,),
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.activation = activation
        self.first = Joined(stack, inputs, widths[0])
        self.hidden = nn.ModuleList(Linear(stack, *pair) for pair in pairwise(widths))
        self.output = Linear(stack, widths[-1], outputs, bias=bias)
        self.dropout = nn.ModuleList(Dropout(stack, dropout) for _ in widths)

    def through(self, xs: Sequence[Tensor]) -> Tensor:
        x = self.first(xs)
        for dropout, linear in zip(self.dropout, [*self.hidden, self.output], strict=True):
            x = linear(dropout(self.activation(x)))
        return x
