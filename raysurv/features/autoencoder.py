"""The step that replaces features by an autoencoder's code."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from raysurv.features.projections import Projection
from raysurv.features.step import Block, State
from raysurv.nn.batches import Batch
from raysurv.nn.layers import Linear, tanh
from raysurv.nn.loop import Member, Pack, Training, train
from raysurv.nn.network import Reconstruction
from raysurv.nn.reconstruction import MeanSquaredError
from raysurv.nn.rows import JOINT, Rows
from raysurv.nn.stack import Stack

if TYPE_CHECKING:
    from raysurv.cohort.cohort import Cohort

_EPOCHS = 150


@dataclass(frozen=True)
class Autoencoder(Projection):
    """One tanh layer in and a linear one out, trained by Adam on all training rows at once."""

    def fit(self, block: Block, training: Cohort) -> State:
        centre, scale = block.values.mean(0), np.sqrt(block.values.var(0).mean(keepdims=True)).clip(min=1e-12)
        blank = np.zeros(len(block))
        pack = Pack(
            [Member(Rows({JOINT: ((block.values - centre) / scale).T}, blank, blank), None, 0)], 0, _EPOCHS
        )
        stack = pack.stack()
        network = _Network(stack, self.width(len(centre)))
        (outcome,) = train(network, stack, [Training(lr=0.1 / len(centre) ** 0.5, l2=1e-4)], pack)
        axes = outcome.weights["encoder.weight"].T / scale
        return {"centre": centre, "axes": axes, "bias": outcome.weights["encoder.bias"]}

    def finish(self, state: State, sums: np.ndarray) -> np.ndarray:
        return np.tanh(sums + state["bias"])


class _Network(Reconstruction):
    def __init__(self, stack: Stack, components: int) -> None:
        super().__init__()
        self.encoder = Linear(stack, stack.widths(JOINT), stack.same(components))
        self.decoder = Linear(stack, stack.same(components), stack.widths(JOINT))
        self.error = MeanSquaredError(stack, JOINT)

    def loss(self, batch: Batch, measure: bool) -> Tensor:
        return self.error(self.decoder(tanh(self.encoder(batch.blocks[JOINT]))), batch, measure)
