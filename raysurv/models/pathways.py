"""What the models with a pathway layer share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torch import nn

from raysurv.errors import UserError
from raysurv.features.pathways import InPathways
from raysurv.features.step import FeaturePlan
from raysurv.models.base import Inputs
from raysurv.models.preparation import OmicsModel
from raysurv.nn.layers import Linear
from raysurv.nn.sparse import SparseLinear
from raysurv.nn.stack import Sizes, Stack
from raysurv.parameters import Count


@dataclass(frozen=True, kw_only=True)
class PathwayModel(OmicsModel):
    pathway_min: Count = 15
    pathway_max: Count = 300

    def features(self, inputs: Inputs) -> FeaturePlan:
        """The first layer that holds a pathway's worth of genes, and is not reduced, gets the pathway layer."""
        fitting = [layer for layer, genes in inputs.overlap.items() if genes >= self.pathway_min]
        if inputs.layers and inputs.overlap and not fitting:
            raise UserError(
                f"{self.name} needs gene sets with {self.pathway_min} or more genes in one layer, but the most is "
                f"{max(inputs.overlap.values())}. Use a GMT file with the same kind of gene ids as the layer, "
                "lower pathway_min, or remove cohort.gene_sets."
            )
        genes = next(
            (layer for layer in inputs.layers if layer in fitting and self._keeps_genes(layer, inputs)), None
        )
        plan, masked = super().features(inputs), InPathways(self.pathway_min, self.pathway_max)
        return replace(
            plan, layers=tuple((n, (*steps, masked) if n == genes else steps) for n, steps in plan.layers)
        )

    def _keeps_genes(self, layer: str, inputs: Inputs) -> bool:
        own = self.for_layer(layer)
        return own.reduce == "none" and not (own.islands and layer in inputs.annotated)


def gene_block(stack: Stack) -> str:
    """The block that the pathway layer takes. Without gene sets it is the first."""
    first = stack.layouts[0]
    return first.pathways.block if first.pathways else first.omics[0]


def pathway_counts(stack: Stack, dense: Sequence[int]) -> Sizes:
    """dense: the width of the layer that stands in for the pathways without gene sets."""
    return [x.pathways.count if x.pathways else width for x, width in zip(stack.layouts, dense, strict=True)]


def pathway_linear(stack: Stack, inputs: Sizes, outputs: Sizes, *, to_genes: bool = False) -> nn.Module:
    """Genes to pathways or back, without bias. It is dense if there are no gene sets."""
    if edges := [layout.pathways.edges for layout in stack.layouts if layout.pathways]:
        return SparseLinear(stack, inputs, outputs, [pairs[::-1] if to_genes else pairs for pairs in edges])
    return Linear(stack, inputs, outputs, bias=False)
