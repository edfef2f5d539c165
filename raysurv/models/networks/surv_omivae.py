"""Surv-OmiVAE (Jiang et al. 2024, after Zhang et al. 2019): AUTOSurv's VAE, then VAE and Cox losses together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from torch import Tensor

from raysurv.models.networks.autosurv import AutoSurv, FineTuned
from raysurv.models.networks.pathway_vae import Vaes
from raysurv.nn.batches import Batch
from raysurv.nn.cox import cox_loss
from raysurv.nn.network import RiskNetwork
from raysurv.nn.stack import Stack
from raysurv.parameters import Count, Penalty, Rate
from raysurv.study.space import Choice, Space


@dataclass(frozen=True, kw_only=True)
class SurvOmiVae(AutoSurv):
    """AUTOSurv whose whole VAE goes on training beside the survival layer."""

    name: ClassVar[str] = "surv_omivae"
    needs_omics: ClassVar[bool] = True
    derived: ClassVar[tuple[str, ...]] = (*AutoSurv.derived, "finetune")
    space: ClassVar[Space] = {
        "lr": Choice(2e-3, 1e-2),
        "l2": Choice(3e-3, 3e-2),
        "vae_weight": Choice(0.01, 0.1, 1.0),
    }

    finetune: bool = True
    vae_weight: Penalty = 0.1  # the VAE's loss is a sum over features, and so dwarfs the Cox loss
    lr: Rate = 5e-3
    epochs: Count = 200

    @classmethod
    def network(cls, settings: Sequence[Self], stack: Stack) -> RiskNetwork:
        return _Joint(settings, stack)


class _Joint(FineTuned):
    """The VAE's parts keep the names that they have in pretraining, which is how they get its weights."""

    def __init__(self, settings: Sequence[SurvOmiVae], stack: Stack) -> None:
        vaes = Vaes([replace(member.pretrain, annealing=False) for member in settings], stack)
        super().__init__(settings, stack, vaes.encoders)
        self.log_variances = vaes.log_variances
        self.decoders = vaes.decoders
        self.vae_loss = vaes.loss_and_means
        self.vae_weight = stack.values([member.vae_weight for member in settings]).view(-1)

    def loss(self, batch: Batch, measure: bool) -> Tensor:
        vae, means = self.vae_loss(batch, measure)
        return self.vae_weight * vae + cox_loss(self.on_means(means, batch), batch.sets, measure=measure)
