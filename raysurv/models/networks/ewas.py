"""The Deep Survival EWAS network: Ward clusters, layer-wise autoencoders, then Cox fine-tuning."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar, Self

from torch import Tensor, nn

from raysurv.features.clusters import WardMeans
from raysurv.features.filters import MostVariable
from raysurv.features.scalers import BetaValues
from raysurv.features.step import FeaturePlan, Step
from raysurv.models.base import Inputs, Stage
from raysurv.models.neural import NeuralModel, NeuralStage
from raysurv.nn.batches import Batch
from raysurv.nn.layers import BatchNorm, ClinicalRisk, Dropout, Linear, Risk, plus_clinical
from raysurv.nn.network import Network, Reconstruction, RiskNetwork
from raysurv.nn.optim import Kind
from raysurv.nn.reconstruction import MeanSquaredError
from raysurv.nn.rows import JOINT
from raysurv.nn.stack import Sizes, Stack
from raysurv.parameters import BatchSize, Count, Probability, Rate


@dataclass(frozen=True, kw_only=True)
class Autoencoding(NeuralStage):
    """One depth of pretraining: reconstruct the input through layers of `widths`, set by the model."""

    widths: tuple[int, ...] = ()
    epochs: Count = 150
    batch_size: BatchSize = 32
    optimizer: Kind = "sgd"
    lr: Rate = 0.1

    derived: ClassVar[tuple[str, ...]] = ("widths",)

    def structure(self) -> Hashable:
        return self.widths

    @classmethod
    def network(cls, settings: Sequence[Self], stack: Stack) -> Network:
        return _Autoencoder(settings[0].widths, stack)


@dataclass(frozen=True, kw_only=True)
class Ewas(NeuralModel):
    """Ward clusters through sigmoid layers that autoencoders pretrain, then the Cox loss."""

    name: ClassVar[str] = "ewas"
    needs_omics: ClassVar[bool] = True

    clusters: Count = 128
    embedding: Count = 16
    pretrained: bool = True
    pretrain: Autoencoding = Autoencoding()
    dropout: Probability = 0.1
    epochs: Count = 150
    batch_size: BatchSize = 32
    lr: Rate = 1e-4

    @property
    def widths(self) -> tuple[int, ...]:
        """Halves from the clusters down to the embedding."""
        halves = (self.clusters >> times for times in range(1, self.clusters.bit_length()))
        return *(width for width in halves if width > self.embedding), self.embedding

    def paper_steps(self) -> tuple[Step, ...]:
        return MostVariable(self.most_features()), BetaValues()

    def features(self, inputs: Inputs) -> FeaturePlan:
        return replace(super().features(inputs), joint=(WardMeans(self.clusters),))

    def most_features(self) -> int:
        return min(super().most_features(), WardMeans.MOST_FEATURES)

    def pretraining(self, inputs: Inputs) -> tuple[Stage, ...]:
        depths = range(1, len(self.widths) + 1) if self.pretrained else ()
        return tuple(replace(self.pretrain, widths=self.widths[:depth]) for depth in depths)

    def structure(self) -> Hashable:
        return self.widths

    @classmethod
    def network(cls, settings: Sequence[Self], stack: Stack) -> RiskNetwork:
        return _Survival(settings, stack)


class _Dense(nn.Module):
    def __init__(self, stack: Stack, inputs: Sizes, outputs: Sizes) -> None:
        super().__init__()
        self.linear = Linear(stack, inputs, outputs, start="glorot")
        self.norm = BatchNorm(stack, outputs)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        return self.norm(self.linear(x).sigmoid_(), batch.row_mask)


class _Encoder(nn.ModuleList):
    def __init__(self, widths: Sequence[int], stack: Stack) -> None:
        sizes = [stack.widths(JOINT), *map(stack.same, widths)]
        super().__init__(_Dense(stack, inputs, outputs) for inputs, outputs in pairwise(sizes))

    def forward(self, batch: Batch) -> Tensor:
        x = batch.blocks[JOINT]
        for layer in self:
            x = layer(x, batch)
        return x


class _Autoencoder(Reconstruction):
    """Layers are numbered from the outside in, so a deeper autoencoder inherits all of the last one's."""

    def __init__(self, widths: Sequence[int], stack: Stack) -> None:
        super().__init__()
        sizes, features = [stack.same(width) for width in widths], stack.widths(JOINT)
        self.encoder = _Encoder(widths, stack)
        self.decoder = nn.ModuleList(_Dense(stack, inner, outer) for outer, inner in pairwise(sizes))
        self.output = Linear(stack, sizes[0], features, start="glorot")
        self.error = MeanSquaredError(stack, JOINT)

    def loss(self, batch: Batch, measure: bool) -> Tensor:
        x = self.encoder(batch)
        for layer in reversed(self.decoder):
            x = layer(x, batch)
        return self.error(self.output(x), batch, measure)


class _Survival(RiskNetwork):
    """Covariates, which the paper does not have, join linearly at the output."""

    def __init__(self, settings: Sequence[Ewas], stack: Stack) -> None:
        super().__init__()
        widths = settings[0].widths
        self.encoder = _Encoder(widths, stack)
        self.dropout = Dropout(stack, [member.dropout for member in settings])
        self.risk = Risk(stack, stack.same(widths[-1]))
        self.clinical = ClinicalRisk.of(stack)

    def forward(self, batch: Batch) -> Tensor:
        risk = self.risk(self.dropout(self.encoder(batch)))
        return plus_clinical(risk, self.clinical, batch)
