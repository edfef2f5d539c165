"""A saved network, with any frozen encoder before it, as one torch function."""

from typing import Any

import torch
from torch import Tensor

from raysurv.explain.edited import taking_edits
from raysurv.fitting.fitted import FittedModel
from raysurv.models.encoding import Encoding
from raysurv.models.neural import NeuralModel
from raysurv.nn.batches import Batch
from raysurv.nn.rows import Layout
from raysurv.nn.sparse import SparseLinear

Blocks = dict[str, Tensor]
"""By name, each (1, columns, rows)."""


def batch_of(blocks: Blocks, present: dict[str, Tensor]) -> Batch:
    """Rows without outcomes, which no forward pass reads. present: (rows,) for the blocks that some rows lack."""
    first = next(iter(blocks.values()))
    everyone = torch.ones(first.shape[2], device=first.device)
    unknown: Any = None
    return Batch(
        blocks, {name: present.get(name, everyone).view(1, 1, -1) for name in blocks}, None, unknown, unknown
    )


class LoadedNetwork:
    def __init__(self, fitted: FittedModel, layout: Layout, device: str) -> None:
        model, self.encoding = fitted.model, None
        assert isinstance(model, NeuralModel)
        if fitted.encoder:
            self.encoding = model.pretraining(fitted.inputs)[-1]
            assert isinstance(self.encoding, Encoding)
            self.encoder = self.encoding.loaded(fitted.encoder, layout, device)
            layout = self.encoding.encoded(layout)
        self.layout, self.head = layout, model.loaded(fitted.weights, layout, device)
        for layer in (self.encoder if self.encoding else self.head).modules():
            if isinstance(layer, SparseLinear):
                layer.forward = taking_edits(layer.forward)  # type: ignore[method-assign, assignment]

    def __call__(self, blocks: Blocks, present: dict[str, Tensor]) -> Tensor:
        """(rows,) of risks."""
        if isinstance(self.encoding, Encoding):
            coded = blocks | self.encoding.codes(self.encoder, batch_of(blocks, present))
            blocks = {name: coded[name] for name in self.layout.widths}
        return self.head(batch_of(blocks, present)).mean(0)
