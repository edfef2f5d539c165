"""MOCSC, as the MDCADON paper ran it: a sparse denoising autoencoder for each layer, linear classifiers, fusion."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from raysurv.models.base import Inputs, Stage
from raysurv.models.encoding import Encoding
from raysurv.models.fusion import FusedModel, FusedNetwork
from raysurv.nn.batches import Batch
from raysurv.nn.layers import Dropout, Joined, Perceptron, leaky, tanh
from raysurv.nn.network import Network, Reconstruction, RiskNetwork
from raysurv.nn.reconstruction import MeanSquaredError, row_mean
from raysurv.nn.rows import Layout
from raysurv.nn.stack import Stack
from raysurv.parameters import Count, Penalty, Probability, Rate
from raysurv.study.space import Choice, Space


@dataclass(frozen=True, kw_only=True)
class Denoising(Encoding):
    """For each layer three layers in and three out, which restore the features that `corruption` drops."""

    width: Count = 64
    latent: Count = 16
    corruption: Probability = 0.2
    sparsity: Penalty = 1e-3  # on the code's summed absolute values
    epochs: Count = 200
    lr: Rate = 2e-3
    l2: Penalty = 1e-4

    @classmethod
    def network(cls, settings: Sequence[Self], stack: Stack) -> Network:
        return _Autoencoders(settings, stack)

    def codes(self, network: Any, batch: Batch) -> dict[str, Tensor]:
        return {part.block: part.code(batch) for part in network.parts}

    def encoded(self, layout: Layout) -> Layout:
        return Layout(layout.widths | dict.fromkeys(layout.omics, self.latent))


@dataclass(frozen=True, kw_only=True)
class Mocsc(FusedModel):
    """A sparse denoising autoencoder and a linear classifier for each layer, fused."""

    name: ClassVar[str] = "mocsc"
    pretrain_space: ClassVar[Space] = {"latent": Choice(16, 32)}
    space: ClassVar[Space] = {"lr": Choice(3e-3, 1e-2, 3e-2), "l2": Choice(1e-4, 1e-3, 1e-2)}

    pretrain: Denoising = Denoising()
    dropout: Probability = 0.1
    lr: Rate = 1e-2
    l2: Penalty = 1e-3
    epochs: Count = 200

    def pretraining(self, inputs: Inputs) -> tuple[Stage, ...]:
        return (self.pretrain,) if inputs.layers else ()

    @property
    def frozen(self) -> bool:
        return True

    @classmethod
    def network(cls, settings: Sequence[Self], stack: Stack) -> RiskNetwork:
        return _Classifiers(settings, stack)


class _Autoencoder(nn.Module):
    def __init__(self, block: str, settings: Sequence[Denoising], stack: Stack) -> None:
        super().__init__()
        self.block, features = block, stack.widths(block)
        width, latent = [member.width for member in settings], [member.latent for member in settings]
        self.corrupt = Dropout(stack, [member.corruption for member in settings])
        self.encoder = Perceptron(stack, [features], [width, width], latent, activation=leaky)
        self.decoder = Perceptron(stack, [latent], [width, width], features, activation=leaky)
        self.error = MeanSquaredError(stack, block)
        self.sparsity = stack.values([member.sparsity for member in settings]).view(-1)

    def code(self, batch: Batch) -> Tensor:
        return tanh(self.encoder.through([self.corrupt(batch.blocks[self.block])]))

    def forward(self, batch: Batch, measure: bool) -> Tensor:
        """The loss. Held-out rows are judged by their reconstruction alone."""
        code = self.code(batch)
        error = self.error(self.decoder.through([code]), batch, measure)
        return (
            error + self.sparsity * row_mean(code.abs(), batch.shares[self.block]) if self.training else error
        )


class _Autoencoders(Reconstruction):
    def __init__(self, settings: Sequence[Denoising], stack: Stack) -> None:
        super().__init__()
        self.parts = nn.ModuleList(_Autoencoder(block, settings, stack) for block in stack.layouts[0].omics)

    def loss(self, batch: Batch, measure: bool) -> Tensor:
        return torch.stack([part(batch, measure) for part in self.parts]).sum(0)


class _Classifiers(FusedNetwork):
    def __init__(self, settings: Sequence[Mocsc], stack: Stack) -> None:
        super().__init__(settings, stack)
        self.dropout = nn.ModuleList(
            Dropout(stack, [member.dropout for member in settings]) for _ in self.blocks
        )
        self.linear = nn.ModuleList(
            Joined(stack, [*map(stack.widths, (block, *self.beside))], stack.same(1)) for block in self.blocks
        )

    def view(self, place: int, batch: Batch) -> Tensor:
        code = self.dropout[place](batch.blocks[self.blocks[place]])
        return self.linear[place]([code, *(batch.blocks[block] for block in self.beside)])
