"""What a model is: frozen parameters, feature steps, and stages that train one after another."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np

from raysurv.features.step import FeaturePlan
from raysurv.nn.loop import Outcome, Pack
from raysurv.nn.rows import Layout, Rows
from raysurv.nn.stack import Weights
from raysurv.study.space import Space


@dataclass(frozen=True)
class Inputs:
    """What an arm may use. overlap: for each layer of the cohort, its most genes in any one gene set."""

    layers: tuple[str, ...]
    clinical: bool
    overlap: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Footprint:
    """What one member takes: bytes in use during a step, and the multiplications and steps of an epoch."""

    memory: float
    work: float
    steps: int = 1


@dataclass(frozen=True, kw_only=True)
class Stage(ABC):
    """One spell of training. Its fields are all that its weights depend on, and name them in the cache."""

    derived: ClassVar[tuple[str, ...]] = ()  # fields that the model sets, and a study may not

    @classmethod
    @abstractmethod
    def fit(cls, settings: Sequence[Self], pack: Pack) -> list[Outcome]:
        """Trains one member for each of `settings`, which all have the same `shape`."""

    @property
    def budget(self) -> int:
        """The epochs of a whole fit."""
        return 1

    @property
    def keeps_best_epoch(self) -> bool:
        return False

    @property
    def frozen(self) -> bool:
        """Whether this stage sees the previous stage's `encode`, rather than starting from its weights."""
        return False

    def shape(self, rows: int) -> Hashable:
        """Equal for stages that can be stacked, given their numbers of training rows."""
        return type(self)

    def footprint(self, layout: Layout, rows: int) -> Footprint:
        cells = rows * sum(layout.widths.values())
        return Footprint(memory=8 * cells, work=1e4 * cells)

    def encode(self, weights: Weights, rows: Rows, device: str) -> Rows:
        """What a frozen stage after this one is given in place of `rows`."""
        return rows

    def encoded(self, layout: Layout) -> Layout:
        """The layout of what `encode` returns."""
        return layout


@dataclass(frozen=True, kw_only=True)
class Model(Stage):
    """A model is its survival stage. If it pretrains, a field `pretrain` holds those parameters."""

    name: ClassVar[str]
    space: ClassVar[Space] = {}
    pretrain_space: ClassVar[Space] = {}

    @abstractmethod
    def features(self, inputs: Inputs) -> FeaturePlan: ...

    @abstractmethod
    def risk(self, weights: Weights, rows: Rows, device: str) -> np.ndarray:
        """(rows,), higher for earlier events."""

    def pretraining(self, inputs: Inputs) -> tuple[Stage, ...]:
        """The stages before this one. They never see an outcome."""
        return ()
