"""The plain classifier network that the MDCADON paper compares with."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from torch import Tensor

from raysurv.models.fusion import ClassifierNetwork
from raysurv.models.neural import NeuralModel
from raysurv.models.targets import Classifier
from raysurv.nn.batches import Batch
from raysurv.nn.layers import Perceptron, leaky
from raysurv.nn.network import RiskNetwork
from raysurv.nn.stack import Stack
from raysurv.parameters import Count, Penalty, Probability
from raysurv.study.space import Choice, Space


@dataclass(frozen=True, kw_only=True)
class Fnn(Classifier, NeuralModel):
    """A perceptron on all features that classifies at a horizon."""

    name: ClassVar[str] = "fnn"
    space: ClassVar[Space] = {"lr": Choice(3e-4, 1e-3, 3e-3), "l2": Choice(1e-3, 1e-2, 5e-2)}

    layers: Count = 3
    width: Count = 64
    dropout: Probability = 0.2
    l2: Penalty = 1e-2
    epochs: Count = 150

    def structure(self) -> Hashable:
        return self.layers

    @classmethod
    def network(cls, settings: Sequence[Self], stack: Stack) -> RiskNetwork:
        return _Network(settings, stack)


class _Network(ClassifierNetwork):
    def __init__(self, settings: Sequence[Fnn], stack: Stack) -> None:
        super().__init__(stack)
        widths, dropout = [[m.width for m in settings]] * settings[0].layers, [m.dropout for m in settings]
        self.network = Perceptron(
            stack, stack.inputs(), widths, stack.same(1), activation=leaky, dropout=dropout
        )

    def logits(self, batch: Batch) -> Tensor:
        return self.network.through(list(batch.blocks.values()))
