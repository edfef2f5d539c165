"""What the training loop asks of a network."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from raysurv.nn.batches import Batch
from raysurv.nn.concordance import concordance
from raysurv.nn.cox import cox_loss


class Network(nn.Module, ABC):
    @abstractmethod
    def loss(self, batch: Batch, measure: bool) -> Tensor:
        """The training loss, (members,). Unless `measure`, only its gradient is used."""

    @abstractmethod
    def score(self, batch: Batch) -> Tensor:
        """The score on held-out rows, (members,). Higher is better."""

    def after_step(self, batch: Batch) -> None:
        """Changes the weights by other means than a gradient."""

    def settle(self, training: Batch) -> None:
        """Given all training rows, in evaluation mode, before the network is scored or kept."""


class Reconstruction(Network):
    """A network that is scored by its own loss."""

    def score(self, batch: Batch) -> Tensor:
        return -self.loss(batch, measure=True)


class RiskNetwork(Network):
    """A network whose `forward(batch)` is (members, rows) of risks, higher for earlier events."""

    def loss(self, batch: Batch, measure: bool) -> Tensor:
        return cox_loss(self(batch), batch.sets, measure=measure)

    def score(self, batch: Batch) -> Tensor:
        return concordance(self(batch), batch.sets)
