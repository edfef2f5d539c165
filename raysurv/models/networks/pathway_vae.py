"""AUTOSurv's pathway-masked variational autoencoder with cyclical KL annealing (KL-PMVAE)."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn

from raysurv.models.encoding import Encoding
from raysurv.models.pathways import gene_block, pathway_counts, pathway_linear
from raysurv.nn.batches import Batch
from raysurv.nn.layers import BatchNorm, Joined, Linear
from raysurv.nn.network import Network
from raysurv.nn.reconstruction import cross_entropy, sample_code
from raysurv.nn.rows import CLINICAL, Layout
from raysurv.nn.stack import Sizes, Stack
from raysurv.parameters import Count, Penalty, Rate, Share


@dataclass(frozen=True, kw_only=True)
class PathwayVae(Encoding):
    latent: Count = 16
    integration: Literal["entangled", "concatenated"] = "entangled"
    width: Count = 128  # of the dense layer that stands in for the pathways without gene sets
    annealing: bool = True
    cycles: Count = 4
    ratio: Share = 0.5
    epochs: Count = 400
    lr: Rate = 5e-3
    l2: Penalty = 5e-3

    def kl_weight(self, epoch: int) -> float:
        """Rises from 0 to 1 over the first `ratio` of each cycle, then stays at 1.

        It is read in the middle of the epoch. At exactly 0, μ's bias has no gradient but rounding error,
        which Adam would turn into a full step.
        """
        return min(1.0, (epoch + 0.5) * self.cycles / self.epochs % 1 / self.ratio) if self.annealing else 1.0

    def groups(self, layout: Layout) -> list[list[str]]:
        """The blocks of each VAE: one VAE for all, or one for each."""
        return [layout.omics] if self.integration == "entangled" else [[block] for block in layout.omics]

    def structure(self) -> Hashable:
        return self.integration

    @classmethod
    def network(cls, settings: Sequence[Self], stack: Stack) -> Network:
        return Vaes(settings, stack)

    def codes(self, network: Any, batch: Batch) -> dict[str, Tensor]:
        return {f"latent {i}": encoder(batch) for i, encoder in enumerate(network.encoders)}

    def encoded(self, layout: Layout) -> Layout:
        latents = {f"latent {i}": self.latent for i in range(len(self.groups(layout)))}
        return Layout(latents | {name: width for name, width in layout.widths.items() if name == CLINICAL})


def encoders_for(settings: Sequence[PathwayVae], stack: Stack) -> nn.ModuleList:
    return nn.ModuleList(Encoder(blocks, settings, stack) for blocks in settings[0].groups(stack.layouts[0]))


class _PathwayLayer(nn.Module):
    """Genes to pathways or back, then batch norm. It is dense if there are no gene sets."""

    def __init__(self, stack: Stack, inputs: Sizes, outputs: Sizes, *, to_genes: bool) -> None:
        super().__init__()
        self.linear = pathway_linear(stack, inputs, outputs, to_genes=to_genes)
        self.norm = BatchNorm(stack, outputs)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        return self.norm(self.linear(x), batch.row_mask)


class Encoder(nn.Module):
    """Genes → pathways → ReLU, joined with the other blocks → μ."""

    def __init__(self, blocks: list[str], settings: Sequence[PathwayVae], stack: Stack) -> None:
        super().__init__()
        self.blocks, self.genes = blocks, gene_block(stack)
        self.latent = [member.latent for member in settings]
        pathways = pathway_counts(stack, [member.width for member in settings])
        self.sizes = [pathways if block == self.genes else stack.widths(block) for block in blocks]
        if self.genes in blocks:
            self.pathways = _PathwayLayer(stack, stack.widths(self.genes), pathways, to_genes=False)
        self.mean = Joined(stack, self.sizes, self.latent)

    def hidden(self, batch: Batch) -> list[Tensor]:
        return [
            self.pathways(batch.blocks[block], batch).relu_() if block == self.genes else batch.blocks[block]
            for block in self.blocks
        ]

    def forward(self, batch: Batch) -> Tensor:
        return self.mean(self.hidden(batch))


class _Decoder(nn.Module):
    """The mirror image of one block's way in, from the latent code to the logits of its features."""

    def __init__(self, block: str, sizes: Sizes, encoder: Encoder, stack: Stack) -> None:
        super().__init__()
        self.block, self.mask = block, stack.mask(stack.widths(block))
        self.linear = Linear(stack, encoder.latent, sizes, bias=False)
        self.norm = BatchNorm(stack, sizes)
        self.genes = None
        if block == encoder.genes:
            self.genes = _PathwayLayer(stack, sizes, stack.widths(block), to_genes=True)

    def forward(self, code: Tensor, batch: Batch, measure: bool) -> Tensor:
        """The block's reconstruction loss, over the rows that have the block."""
        x = self.norm(self.linear(code), batch.row_mask)
        logits = x if self.genes is None else self.genes(x.relu_(), batch)
        return cross_entropy(
            logits, batch.blocks[self.block], batch.shares[self.block], self.mask, measure=measure
        )


class Vaes(Network):
    """One VAE for each group of blocks. They share no weight, so their summed loss trains each by itself."""

    def __init__(self, settings: Sequence[PathwayVae], stack: Stack) -> None:
        super().__init__()
        self.settings, self.stack = settings, stack
        self.encoders = encoders_for(settings, stack)
        self.parts = []
        self.log_variances, self.decoders = nn.ModuleList(), nn.ModuleList()
        for encoder in self.encoders:
            assert isinstance(encoder, Encoder)
            log_variance = Joined(stack, encoder.sizes, encoder.latent)
            decoders = [
                _Decoder(*pair, encoder, stack) for pair in zip(encoder.blocks, encoder.sizes, strict=True)
            ]
            self.log_variances.append(log_variance)
            self.decoders.extend(decoders)
            self.parts.append((encoder, log_variance, decoders, stack.site()))

    def loss(self, batch: Batch, measure: bool) -> Tensor:
        return self.loss_and_means(batch, measure)[0]

    def loss_and_means(self, batch: Batch, measure: bool) -> tuple[Tensor, list[Tensor]]:
        kl_weight = self.stack.values([m.kl_weight(self.stack.epoch) for m in self.settings]).view(-1)
        losses, means = [], []
        for encoder, log_variance, decoders, site in self.parts:
            moments = encoder.mean.above(log_variance, encoder.hidden(batch))
            mean = moments[:, : moments.shape[1] // 2]
            shares = reduce(torch.maximum, [batch.shares[block] for block in encoder.blocks])
            code, divergence = sample_code(moments, self.stack.noise("normal", site, mean), shares, measure)
            losses += [kl_weight * divergence, *(decoder(code, batch, measure) for decoder in decoders)]
            means.append(mean)
        return sum(losses[1:], losses[0]), means

    def score(self, batch: Batch) -> Tensor:
        """Minus the reconstruction loss from μ."""
        codes = [(encoder(batch), decoders) for encoder, _, decoders, _ in self.parts]
        return -torch.stack([d(code, batch, True) for code, decoders in codes for d in decoders]).sum(0)
