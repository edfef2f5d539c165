"""A masked linear layer that stores, and computes with, only the weights that its mask allows."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from raysurv.nn.stack import Layer, Sizes, Stack


class _Pattern:
    """A sparse matrix's rows in compressed form; `source` says which weight each entry holds."""

    def __init__(
        self, rows: np.ndarray, columns: np.ndarray, source: np.ndarray, shape: tuple[int, int], device: Any
    ) -> None:
        order = np.lexsort((columns, rows))
        self.starts = torch.from_numpy(np.searchsorted(rows[order], np.arange(shape[0] + 1))).to(device)
        self.columns = torch.from_numpy(columns[order]).to(device)
        self.source = torch.from_numpy(source[order]).to(device)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # "CSR support is in beta"
            zeros = torch.zeros(len(order), device=device)
            self.csr = torch.sparse_csr_tensor(self.starts, self.columns, zeros, shape, check_invariants=True)

    def times(self, weight: Tensor, dense: Tensor) -> Tensor:
        # A weighted sum of looked-up rows is a sparse product, and its kernel is twice as fast as CSR's.
        values = weight.view(-1).index_select(0, self.source)
        return embedding_bag(
            self.columns, dense, self.starts, mode="sum", per_sample_weights=values, include_last_offset=True
        )


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, x: Tensor, pattern: _Pattern, transposed: _Pattern) -> Tensor:
        ctx.save_for_backward(weight, x)
        ctx.patterns = pattern, transposed
        return pattern.times(weight.detach(), x.detach())

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None, None]:
        weight, x = (saved.detach() for saved in ctx.saved_tensors)
        pattern, transposed = ctx.patterns
        grad = grad.contiguous()
        to_weight = None
        if ctx.needs_input_grad[0]:
            entries = torch.sparse.sampled_addmm(pattern.csr, grad, x.T, beta=0).values()
            to_weight = (
                weight.new_zeros(weight.numel()).index_copy_(0, pattern.source, entries).view_as(weight)
            )
        return to_weight, transposed.times(weight, grad) if ctx.needs_input_grad[1] else None, None, None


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
        y = _SparseProduct.apply(self.weight, x.reshape(-1, rows).contiguous(), *self._patterns[groups])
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
