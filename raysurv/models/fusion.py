"""Classifier networks with a view for each omics layer, and a small network that fuses the views' verdicts."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from raysurv.errors import UserError
from raysurv.features.step import FeaturePlan
from raysurv.models.base import Inputs
from raysurv.models.neural import NeuralModel
from raysurv.models.targets import Classifier
from raysurv.nn.batches import Batch
from raysurv.nn.layers import Perceptron, leaky
from raysurv.nn.network import RiskNetwork
from raysurv.nn.rows import CLINICAL
from raysurv.nn.stack import Stack, by_member
from raysurv.parameters import Count, Probability, Rate
from raysurv.stats.horizon import labels

_MOST_VIEWS = 8  # the outer product has 2^views entries


@dataclass(frozen=True, kw_only=True)
class FusedModel(Classifier, NeuralModel):
    fusion: Literal["outer", "concatenate"] = "outer"
    fusion_width: Count = 100
    fusion_weight: Rate = 1.0  # the β of the fused verdict's loss
    dropout: Probability = 0.2

    def features(self, inputs: Inputs) -> FeaturePlan:
        if self.fusion == "outer" and len(inputs.layers) > _MOST_VIEWS:
            raise UserError(
                f"{self.name} fuses at most {_MOST_VIEWS} layers by their outer product, and is given "
                f"{len(inputs.layers)}. Name fewer under omics, or set fusion to concatenate."
            )
        return super().features(inputs)

    def structure(self) -> Hashable:
        return self.fusion


class ClassifierNetwork(RiskNetwork):
    """A softmax over two classes is the sigmoid of one logit, so each verdict is one logit."""

    def __init__(self, stack: Stack) -> None:
        super().__init__()
        self.stack = stack

    @abstractmethod
    def logits(self, batch: Batch) -> Tensor:
        """(members, verdicts, rows). The last verdict is the network's."""

    def weighted(self, counted: Tensor, batch: Batch) -> Tensor:
        """Each row's weight in each verdict's loss, from whether it has a label: (members, 1, rows)."""
        return counted / counted.sum(2, keepdim=True).clamp(min=1)

    def forward(self, batch: Batch) -> Tensor:
        return self.logits(batch)[:, -1].sigmoid()

    def loss(self, batch: Batch, measure: bool) -> Tensor:
        logits = self.logits(batch)
        positive, labelled = labels(*batch.time_and_event(len(logits)), self.stack.known["horizon"])
        target = positive.unsqueeze(1).float().expand_as(logits)
        weights = self.weighted(labelled.unsqueeze(1), batch)
        return binary_cross_entropy_with_logits(logits, target, weights, reduction="none").sum((1, 2))


class FusedNetwork(ClassifierNetwork):
    """blocks: the block of each view. Covariates join every view, or are the only one if there is no omics."""

    def __init__(self, settings: Sequence[FusedModel], stack: Stack) -> None:
        super().__init__(stack)
        layout = stack.layouts[0]
        self.blocks = layout.omics or [CLINICAL]
        self.beside = [CLINICAL] if CLINICAL in layout.widths and layout.omics else []
        self.outer, self.fusion, views = settings[0].fusion == "outer", None, len(self.blocks)
        if views > 1:
            inputs = stack.same(2**views if self.outer else 2 * views)
            width = [m.fusion_width for m in settings]
            self.fusion = Perceptron(stack, [inputs], [width, width], stack.same(1), activation=leaky)
            self.shares = torch.cat(
                [*[stack.values(stack.same(1))] * views, stack.values([m.fusion_weight for m in settings])], 1
            )

    @abstractmethod
    def view(self, place: int, batch: Batch) -> Tensor:
        """(members, 1, rows): the logit from one of `blocks`."""

    def logits(self, batch: Batch) -> Tensor:
        views = [self.view(place, batch) for place in range(len(self.blocks))]
        if self.fusion is None:
            return views[0]
        logits = torch.cat(views, 1)
        chances = torch.stack([-logits, logits], 2).sigmoid_()  # (members, views, 2, rows)
        if self.outer:
            joint, *others = chances.unbind(1)
            for other in others:
                joint = (joint.unsqueeze(2) * other.unsqueeze(1)).flatten(1, 2)
        else:
            joint = chances.flatten(1, 2)
        return torch.cat([logits, self.fusion.through([joint])], 1)

    def weighted(self, counted: Tensor, batch: Batch) -> Tensor:
        """A view learns only from the rows that have its layer."""
        if self.fusion is None:
            return super().weighted(counted, batch)
        present = by_member(torch.cat([batch.shares[block] for block in self.blocks], 1) > 0, len(counted))
        return super().weighted(torch.cat([counted & present, counted], 1), batch) * self.shares
