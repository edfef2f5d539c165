"""AUTOSurv (Jiang et al. 2024): a pathway VAE, then a small Cox network on its means (LFSurv)."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from torch import Tensor, nn

from raysurv.features.filters import MinVariance, MostVariable
from raysurv.features.scalers import MinMax, Squash, Standard, Unscaled
from raysurv.features.step import Reducer, Step
from raysurv.models.base import Inputs, Stage
from raysurv.models.networks.lfsurv import Head, LfSurv
from raysurv.models.networks.pathway_vae import PathwayVae, encoders_for
from raysurv.models.pathways import PathwayModel
from raysurv.nn.batches import Batch
from raysurv.nn.network import RiskNetwork
from raysurv.nn.rows import CLINICAL
from raysurv.nn.stack import Stack
from raysurv.study.space import Choice, Range, Space


@dataclass(frozen=True, kw_only=True)
class AutoSurv(PathwayModel, LfSurv):
    """A pathway-masked variational autoencoder, then one tanh layer on its means."""

    name: ClassVar[str] = "autosurv"
    pretrain_space: ClassVar[Space] = {
        "latent": Choice(8, 16, 32),
        "lr": Range(1e-3, 2e-2, "log"),
        "l2": Range(5e-4, 1e-1, "log"),
    }

    pretrain: PathwayVae = PathwayVae()
    finetune: bool = False

    def paper_steps(self) -> tuple[Step, ...]:
        return MinMax(), MinVariance(0.02), MostVariable(self.most_features())

    def last_steps(self, steps: tuple[Step, ...]) -> tuple[Step, ...]:
        """The VAE's cross-entropy needs values from 0 to 1."""
        if isinstance(steps[-1], Reducer):
            return *super().last_steps(steps), Squash()
        return () if MinMax() in steps else (Standard(), Squash()) if Unscaled() in steps else (Squash(),)

    def pretraining(self, inputs: Inputs) -> tuple[Stage, ...]:
        return (self.pretrain,) if inputs.layers else ()

    @property
    def frozen(self) -> bool:
        return not self.finetune

    def structure(self) -> Hashable:
        return self.finetune, self.pretrain.structure()

    @classmethod
    def network(cls, settings: Sequence[Self], stack: Stack) -> RiskNetwork:
        """A frozen encoder's μ arrives as data."""
        if settings[0].frozen or not stack.layouts[0].omics:
            return super().network(settings, stack)
        return FineTuned(settings, stack, encoders_for([member.pretrain for member in settings], stack))


class FineTuned(Head):
    def __init__(self, settings: Sequence[AutoSurv], stack: Stack, encoders: nn.ModuleList) -> None:
        latent = [member.pretrain.latent for member in settings]
        beside = [CLINICAL] if CLINICAL in stack.layouts[0].widths else []
        super().__init__(settings, stack, [*[latent] * len(encoders), *map(stack.widths, beside)])
        self.encoders, self.beside = encoders, beside

    def forward(self, batch: Batch) -> Tensor:
        return self.on_means([encoder(batch) for encoder in self.encoders], batch)

    def on_means(self, means: list[Tensor], batch: Batch) -> Tensor:
        return self.through([*means, *(batch.blocks[block] for block in self.beside)])
