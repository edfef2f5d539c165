"""Baselines whose members share most of their work."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Self

from raysurv.models.estimated import Estimated
from raysurv.nn.rows import Rows
from raysurv.nn.stack import Weights


class Shared(Estimated):
    """A model that defines `estimate_all`, of which one estimate is the special case."""

    @classmethod
    @abstractmethod
    def estimate_all(cls, settings: Sequence[Self], train: Rows, seed: int) -> Iterable[Weights]: ...

    def estimate(self, train: Rows, seed: int) -> Weights:
        (weights,) = self.estimate_all([self], train, seed)
        return weights
