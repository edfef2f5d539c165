"""A masked linear layer that stores, and computes with, only the weights that its mask allows."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from raysurv.nn.stack import Layer, Sizes, Stack


class _Pattern:
    """A sparse matrix's rows in compressed form. `source` says which weight each entry holds, if not its own."""

    def __init__(
        self, rows: np.ndarray, columns: np.ndarray, source: np.ndarray, shape: tuple[int, int], device: Any
    ) -> None:
        order = np.lexsort((columns, rows))
        self.starts = torch.from_numpy(np.searchsorted(rows[order], np.arange(shape[0] + 1))).to(device)
        self.columns = torch.from_numpy(columns[order]).to(device)
        in_order = np.array_equal(source[order], np.arange(len(order)))
        self.source = None if in_order else torch.from_numpy(source[order]).to(device)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # "CSR support is in beta"
            zeros = torch.zeros(len(order), device=device)
            self.csr = torch.sparse_csr_tensor(self.starts, self.columns, zeros, shape, check_invariants=True)

    def times(self, weight: Tensor, dense: Tensor) -> Tensor:
        # A weighted sum of looked-up rows is a sparse product, and its kernel is twice as fast as CSR's.
        values = weight[: len(self.columns)] if self.source is None else weight.index_select(0, self.source)
        return torch.embedding_bag(dense, self.columns, self.starts, False, 0, False, values, True)[0]

    def sampled(self, left: Tensor, right: Tensor, weights: int) -> Tensor:
        """The entries of `left @ right.T` that the pattern has, in the order of that many weights."""
        entries = torch.sparse.sampled_addmm(self.csr, left, right.T, beta=0).values()
        if self.source is None:
            return torch.constant_pad_nd(entries, (0, weights - len(entries)))
        return entries.new_zeros(weights).scatter_(0, self.source, entries)


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, x: Tensor, pattern: _Pattern, transposed: _Pattern) -> Tensor:
        ctx.shapes, ctx.patterns = (weight.shape, x.shape), (pattern, transposed)
        ctx.weight, ctx.x = weight.detach().view(-1), x.detach().flatten(0, 1).contiguous()
        return pattern.times(ctx.weight, ctx.x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None, None]:
        pattern, transposed = ctx.patterns
        grad, to_weight, to_x = grad.contiguous(), None, None
        if ctx.needs_input_grad[0]:
            # The weights are in the order of one of the two patterns, unless there is padding among them.
            own, *sides = (transposed, ctx.x, grad) if transposed.source is None else (pattern, grad, ctx.x)
            to_weight = own.sampled(*sides, len(ctx.weight)).view(ctx.shapes[0])
        if ctx.needs_input_grad[1]:
            to_x = transposed.times(ctx.weight, grad).view(ctx.shapes[1])
        return to_weight, to_x, None, None


class SparseLinear(Layer):
    """A linear layer without bias, each member under its own mask. Weight: (members, edges).

    edges: for each member (2, edges), the output unit then the input unit of every allowed weight.

    Weights start positive, so that a pathway starts as a mean of its genes. With random signs, genes that
    move together cancel out, and a VAE can lose that pathway for good.
    """

    def __init__(self, stack: Stack, inputs: Sizes, outputs: Sizes, edges: Sequence[np.ndarray]) -> None:
        super().__init__(stack)
        self.inputs, self.outputs, self.edges = max(inputs), max(outputs), edges
        bounds = [np.bincount(to)[to] ** -0.5 for to, _ in edges]
        self.weight = self.uniform("weight", [pairs.shape[1] for pairs in edges], bounds=bounds)
        self.weight.detach().abs_()
        self._patterns: dict[int, tuple[_Pattern, _Pattern]] = {}

    def forward(self, x: Tensor) -> Tensor:
        groups, _, rows = x.shape
        if groups not in self._patterns:
            self._patterns[groups] = self._blocks(groups)
        y = _SparseProduct.apply(self.weight, x, *self._patterns[groups])
        return y.view(-1, self.outputs, rows)

    def _blocks(self, groups: int) -> tuple[_Pattern, _Pattern]:
        """All members' masks as one block matrix, and its transpose."""
        members, longest = self.weight.shape
        counts = [pairs.shape[1] for pairs in self.edges]
        member = np.repeat(np.arange(members), counts)
        to, origin = np.concatenate(self.edges, axis=1)
        rows = member * self.outputs + to
        columns = member // (members // groups) * self.inputs + origin
        source = member * longest + np.concatenate([np.arange(n) for n in counts])
        height, width = members * self.outputs, groups * self.inputs
        return (
            _Pattern(rows, columns, source, (height, width), self.stack.device),
            _Pattern(columns, rows, source, (width, height), self.stack.device),
        )
