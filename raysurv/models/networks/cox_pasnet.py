"""Cox-PASNet (Hao et al. 2018): genes → masked pathways → two hidden layers, kept sparse, → Cox."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import torch
from torch import Tensor, nn

from raysurv.models.neural import NeuralModel
from raysurv.models.pathways import PathwayModel, gene_block, pathway_counts, pathway_linear
from raysurv.nn.batches import Batch
from raysurv.nn.cox import cox_loss
from raysurv.nn.layers import ClinicalRisk, Dropout, Joined, Linear, Risk, plus_clinical, tanh
from raysurv.nn.network import RiskNetwork
from raysurv.nn.stack import Stack
from raysurv.parameters import Count, OptionalCount, Penalty, Probability, Rate
from raysurv.study.space import Choice, Space

SPARSITIES = (0.0, 0.2, 0.4, 0.6, 0.8)


@dataclass(frozen=True, kw_only=True)
class CoxPasnet(PathwayModel, NeuralModel):
    """A masked pathway layer and two sparse tanh layers; covariates join at the output."""

    name: ClassVar[str] = "cox_pasnet"
    needs_omics: ClassVar[bool] = True
    space: ClassVar[Space] = {"lr": Choice(3e-4, 1e-3, 5e-3), "l2": Choice(1e-3, 1e-2, 5e-2, 2e-1)}

    width: Count = 100
    last_width: Count = 30
    dense_width: Count = 128  # of the layer that stands in for the pathways without gene sets
    pathway_dropout: Probability = 0.7
    dropout: Probability = 0.5
    coding_every: OptionalCount = 10  # steps; None turns sparse coding off
    lr: Rate = 1e-3
    l2: Penalty = 1e-2
    epochs: Count = 300

    def structure(self) -> Hashable:
        return self.coding_every

    @classmethod
    def network(cls, settings: Sequence[Self], stack: Stack) -> RiskNetwork:
        return _Network(settings, stack)


class _Network(RiskNetwork):
    """Omics layers other than the genes, which the paper does not have, join after the pathways."""

    def __init__(self, settings: Sequence[CoxPasnet], stack: Stack) -> None:
        super().__init__()
        self.stack, self.every, self.genes = stack, settings[0].coding_every, gene_block(stack)
        self.others = [block for block in stack.layouts[0].omics if block != self.genes]
        pathways = pathway_counts(stack, [member.dense_width for member in settings])
        width, last = [member.width for member in settings], [member.last_width for member in settings]
        self.pathways = pathway_linear(stack, stack.widths(self.genes), pathways)
        rates = [member.pathway_dropout for member in settings]
        self.pathway_dropout = nn.ModuleList(Dropout(stack, rates) for _ in range(1 + len(self.others)))
        self.first = Joined(stack, [pathways, *map(stack.widths, self.others)], width)
        self.dropout = Dropout(stack, [member.dropout for member in settings])
        self.second = Linear(stack, width, last)
        self.output = Risk(stack, last)
        self.clinical = ClinicalRisk.of(stack)

    def inputs(self, batch: Batch) -> list[Tensor]:
        xs = [tanh(self.pathways(batch.blocks[self.genes])), *(batch.blocks[block] for block in self.others)]
        return [dropout(x) for dropout, x in zip(self.pathway_dropout, xs, strict=True)]

    def hidden(self, inputs: list[Tensor]) -> Tensor:
        return self.dropout(tanh(self.first(inputs)))

    def risk(self, hidden: Tensor, batch: Batch) -> Tensor:
        risk = self.output(tanh(self.second(hidden)))
        return plus_clinical(risk, self.clinical, batch)

    def forward(self, batch: Batch) -> Tensor:
        return self.risk(self.hidden(self.inputs(batch)), batch)

    @torch.no_grad()
    def after_step(self, batch: Batch) -> None:
        """Sparse coding: each hidden layer is soft-thresholded as far as suits the step's own sub-network best."""
        if not self.every or (self.stack.step + 1) % self.every:
            return
        inputs = self.inputs(batch)
        from_pathways = self.first.parts[0]
        assert isinstance(from_pathways, Linear)
        self._thin(from_pathways, lambda: self.risk(self.hidden(inputs), batch), batch)
        hidden = self.hidden(inputs)
        self._thin(self.second, lambda: self.risk(hidden, batch), batch)

    def _thin(self, layer: Linear, risk: Callable[[], Tensor], batch: Batch) -> None:
        weight, (outputs, inputs) = layer.weight, layer.slots["weight"].axes
        whole, ascending = weight.clone(), weight.abs().flatten(1).sort().values  # padding sorts first
        size = torch.tensor([a * b for a, b in zip(outputs, inputs, strict=True)], device=weight.device)
        places = (size[:, None] * size.new_tensor(SPARSITIES, dtype=torch.float64)).long() + (
            ascending.shape[1] - size
        )[:, None]
        cuts, losses = ascending.gather(1, places).index_fill_(1, size.new_zeros(1), 0), []
        for cut in cuts.T:
            torch.sub(whole, whole.clamp(-cut.view(-1, 1, 1), cut.view(-1, 1, 1)), out=weight)
            losses.append(cox_loss(risk(), batch.sets))
        cut = cuts.gather(1, torch.stack(losses, 1).argmin(1, keepdim=True)).unsqueeze(2)
        torch.sub(whole, whole.clamp(-cut, cut), out=weight)
