"""AUTOSurv (Jiang et al. 2024): a pathway VAE, then a small Cox network on its means (LFSurv)."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from torch import Tensor, nn

from raysurv.errors import UserError
from raysurv.features.filters import MinVariance, MostVariable
from raysurv.features.pathways import InPathways
from raysurv.features.scalers import MinMax, Squash
from raysurv.features.step import FeaturePlan, Step
from raysurv.models.base import Inputs, Stage
from raysurv.models.neural import NeuralModel
from raysurv.models.parameters import Count, OptionalProbability, Penalty, Probability, Rate
from raysurv.models.pathway_vae import PathwayVae, encoders_for
from raysurv.nn.batches import Batch
from raysurv.nn.layers import Dropout, Joined, Risk, tanh
from raysurv.nn.network import RiskNetwork
from raysurv.nn.rows import CLINICAL
from raysurv.nn.stack import Stack
from raysurv.study.space import Choice, Range, Space


@dataclass(frozen=True, kw_only=True)
class AutoSurv(NeuralModel):
    name: ClassVar[str] = "autosurv"
    pretrain_space: ClassVar[Space] = {
        "latent": Choice(8, 16, 32),
        "lr": Range(1e-3, 2e-2, "log"),
        "l2": Range(5e-4, 1e-1, "log"),
    }
    space: ClassVar[Space] = {
        "lr": Range(1e-3, 3e-2, "log"),
        "l2": Range(1e-3, 1e-1, "log"),
        "dropout": Range(0.1, 0.5, "uniform"),
        "width": Choice(8, 16, 32),
    }

    pathway_min: Count = 15
    pathway_max: Count = 300
    pretrain: PathwayVae = PathwayVae()
    finetune: bool = False
    width: Count = 16
    dropout: Probability = 0.3
    input_dropout: OptionalProbability = None  # None: the same as dropout
    lr: Rate = 5e-3
    l2: Penalty = 1e-2

    def paper_steps(self) -> tuple[Step, ...]:
        return MinMax(), MinVariance(0.02), MostVariable(self.max_features)

    def robust_steps(self) -> tuple[Step, ...]:
        return *super().robust_steps(), Squash()

    def features(self, inputs: Inputs) -> FeaturePlan:
        """The first layer that holds a pathway's worth of genes gets the pathway layer."""
        fitting = [layer for layer, genes in inputs.overlap.items() if genes >= self.pathway_min]
        if inputs.layers and inputs.overlap and not fitting:
            raise UserError(
                f"autosurv needs gene sets with {self.pathway_min} or more genes in one layer, but the most is "
                f"{max(inputs.overlap.values())}. Use a GMT file with the same kind of gene ids as the layer, "
                "lower pathway_min, or remove cohort.gene_sets."
            )
        genes = next((layer for layer in inputs.layers if layer in fitting), None)
        plan, masked = super().features(inputs), InPathways(self.pathway_min, self.pathway_max)
        return replace(
            plan, layers=tuple((n, (*steps, masked) if n == genes else steps) for n, steps in plan.layers)
        )

    def pretraining(self, inputs: Inputs) -> tuple[Stage, ...]:
        return (self.pretrain,) if inputs.layers else ()

    @property
    def frozen(self) -> bool:
        return not self.finetune

    def structure(self) -> Hashable:
        return self.finetune, self.pretrain.structure()

    @classmethod
    def network(cls, settings: Sequence[Self], stack: Stack) -> RiskNetwork:
        return _Head(settings, stack)


class _Head(RiskNetwork):
    """μ and covariates → tanh → risk. A frozen encoder's μ arrives as data; a fine-tuned one lives here."""

    def __init__(self, settings: Sequence[AutoSurv], stack: Stack) -> None:
        super().__init__()
        layout, width = stack.layouts[0], [member.width for member in settings]
        tuned = settings[0].finetune and layout.omics
        self.encoders = encoders_for([m.pretrain for m in settings], stack) if tuned else nn.ModuleList()
        self.blocks = [block for block in layout.widths if block == CLINICAL or not tuned]
        latent = [member.pretrain.latent for member in settings]
        inputs = [*[latent] * len(self.encoders), *map(stack.widths, self.blocks)]
        rates = [m.dropout if m.input_dropout is None else m.input_dropout for m in settings]
        self.input_dropout = nn.ModuleList(Dropout(stack, rates) for _ in inputs)
        self.hidden = Joined(stack, inputs, width)
        self.dropout = Dropout(stack, [member.dropout for member in settings])
        self.output = Risk(stack, width)

    def forward(self, batch: Batch) -> Tensor:
        xs = [*(encoder(batch) for encoder in self.encoders), *(batch.blocks[block] for block in self.blocks)]
        hidden = self.hidden([dropout(x) for dropout, x in zip(self.input_dropout, xs, strict=True)])
        return self.output(self.dropout(tanh(hidden))).squeeze(1)
