"""Batched matrix products, through the quickest kernel that torch has for the shape."""

from typing import Any

import torch
from torch import Tensor

# `bmm` calls MKL, which leaves AVX-512 unused on AMD processors; oneDNN is twice as fast there. It takes
# one matrix at a time, so it only pays from about this many multiplications per matrix.
_ONEDNN_FROM = 2_000_000 if torch.backends.mkldnn.is_available() else float("inf")


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """(batch, n, k) @ (batch, k, m)."""
    if a.is_cpu and a.shape[1] * a.shape[2] * b.shape[2] >= _ONEDNN_FROM:
        return _LargeProduct.apply(a, b)
    return torch.bmm(a, b)


def _onednn(a: Tensor, b: Tensor) -> Tensor:
    if not a.is_contiguous():  # oneDNN would copy a transposed left side, but reads either right side
        return _onednn(b.mT.contiguous(), a.mT).mT.contiguous()
    linear = torch.ops.mkldnn._linear_pointwise
    products = [linear(left, right.T, None, "none", [], "") for left, right in zip(a, b, strict=True)]
    return torch.stack(products) if len(products) > 1 else products[0].unsqueeze(0)


class _LargeProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        ctx.save_for_backward(a, b)
        return _onednn(a, b).detach()  # not a view, so that callers may add to it in place

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
        a, b = ctx.saved_tensors
        grad = grad.contiguous()
        needs_a, needs_b = ctx.needs_input_grad
        return _onednn(grad, b.mT) if needs_a else None, _onednn(a.mT, grad) if needs_b else None
