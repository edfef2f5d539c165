"""MOGONET (Wang et al. 2021): a graph network for each layer on a graph of similar patients, then fusion."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from raysurv import limits
from raysurv.models.base import Footprint
from raysurv.models.fusion import FusedModel, FusedNetwork
from raysurv.models.preparation import Reduce
from raysurv.nn.batches import Batch
from raysurv.nn.cox import risk_order
from raysurv.nn.layers import Dropout, Joined, Linear, leaky
from raysurv.nn.network import RiskNetwork
from raysurv.nn.rows import CLINICAL, Layout, Rows
from raysurv.nn.stack import Stack, Weights, by_member
from raysurv.parameters import Count, Penalty
from raysurv.study.space import Choice, Space

_ITSELF = 1 - 1e-5  # a cosine above this is a row's own, or its double's


@dataclass(frozen=True, kw_only=True)
class Mogonet(FusedModel):
    """A graph classifier for each layer, fused. A new patient links to training patients only."""

    name: ClassVar[str] = "mogonet"
    derived: ClassVar[tuple[str, ...]] = (*FusedModel.derived, "batch_size")  # a graph needs all rows at once
    space: ClassVar[Space] = {"lr": Choice(1e-3, 5e-3), "l2": Choice(1e-3, 1e-2), "neighbours": Choice(2, 10)}

    reduce: Reduce = "pca"
    neighbours: Count = 5  # the links of an average training patient
    width: Count = 64
    l2: Penalty = 1e-3
    epochs: Count = 150

    def learn(self, train: Rows) -> Weights:
        """For each view its training rows, in the order of a batch, and the least cosine that makes a link."""
        limits.require_at_most("patients in a graph", len(train), self.name, "Use another model")
        known, order = super().learn(train), risk_order(train.time, train.event, train.strata)
        for block in train.layout.omics or [CLINICAL]:
            anchors = (train.blocks[block] * train.present.get(block, True))[:, order]
            unit = normalize(torch.from_numpy(anchors).double(), dim=0)
            cosines = (unit.T @ unit).triu_(1).view(-1)
            top = cosines.masked_fill_(cosines > _ITSELF, 0).topk(
                min(self.neighbours * len(train) // 2 + 1, len(cosines))
            )
            least = max(top.values[-2:].mean().item(), 1e-6)  # midway, so that rounding flips no link
            known |= {f"anchors/{block}": anchors, f"least/{block}": np.array([[least]], np.float32)}
        return known

    def footprint(self, layout: Layout, rows: int) -> Footprint:
        dense, graph = super().footprint(layout, rows), rows * rows * len(layout.widths)
        return Footprint(dense.memory + 4 * graph, dense.work + 4 * self.width * graph)

    @classmethod
    def network(cls, settings: Sequence[Self], stack: Stack) -> RiskNetwork:
        return _Network(settings, stack)


class _Links:
    """The training rows that each of some rows links to. With its link to itself, its weights sum to 1."""

    def __init__(self, anchors: Tensor, rows: Tensor, least: Tensor) -> None:
        cosines = normalize(anchors, dim=1).mT @ normalize(rows, dim=1)
        weights = cosines.masked_fill_((cosines < least) | (cosines > _ITSELF), 0)
        self.own = 1 / (1 + weights.sum(1, keepdim=True))
        self.weights = weights.mul_(self.own)

    def blend(self, of_anchors: Tensor, of_rows: Tensor) -> Tensor:
        return torch.baddbmm(of_rows * self.own, of_anchors, self.weights)


class _Graph(nn.Module):
    """Three graph convolutions. Covariates join after them, and so are not blended with the neighbours'."""

    def __init__(self, block: str, beside: list[str], settings: Sequence[Mogonet], stack: Stack) -> None:
        super().__init__()
        self.block, self.beside, self.known = block, beside, stack.known
        width = [member.width for member in settings]
        sizes = [stack.widths(block), width, width, [max(1, each // 2) for each in width]]
        self.layers = nn.ModuleList(Linear(stack, *pair) for pair in pairwise(sizes))
        self.dropout = nn.ModuleList(
            Dropout(stack, [member.dropout for member in settings]) for _ in self.layers
        )
        self.output = Joined(stack, [sizes[-1], *map(stack.widths, beside)], stack.same(1))

    @cached_property
    def among_anchors(self) -> _Links:
        anchors = self.known[f"anchors/{self.block}"]
        return _Links(anchors, anchors, self.known[f"least/{self.block}"])

    def forward(self, batch: Batch) -> Tensor:
        """In training, the batch is the anchors themselves."""
        anchors = rows = self.known[f"anchors/{self.block}"]
        if not self.training:
            rows = by_member(batch.blocks[self.block] * (batch.shares[self.block] > 0), len(anchors))
            links = _Links(anchors, rows, self.known[f"least/{self.block}"])
        for linear, dropout in zip(self.layers, self.dropout, strict=True):
            sent = linear(anchors)
            anchors = dropout(leaky(self.among_anchors.blend(sent, sent)))
            rows = anchors if self.training else leaky(links.blend(sent, linear(rows)))
        return self.output([rows, *(batch.blocks[block] for block in self.beside)])


class _Network(FusedNetwork):
    def __init__(self, settings: Sequence[Mogonet], stack: Stack) -> None:
        super().__init__(settings, stack)
        self.graphs = nn.ModuleList(_Graph(block, self.beside, settings, stack) for block in self.blocks)

    def view(self, place: int, batch: Batch) -> Tensor:
        return self.graphs[place](batch)
