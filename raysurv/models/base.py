"""What a model is: frozen parameters, feature steps, and stages that train one after another."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, Self

import numpy as np
from torch import Tensor

from raysurv.errors import UserError
from raysurv.features.step import FeaturePlan
from raysurv.nn.batches import Batch
from raysurv.nn.cox import cox_loss
from raysurv.nn.loop import Outcome, Pack
from raysurv.nn.rows import Layout, Rows
from raysurv.nn.stack import Known, Weights
from raysurv.study.space import Space


@dataclass(frozen=True)
class Inputs:
    """What an arm may use. overlap: for each layer of the cohort, its most genes in any one gene set.

    annotated: the layers that have sites in the cohort's islands.
    """

    layers: tuple[str, ...]
    clinical: bool
    overlap: dict[str, int] = field(default_factory=dict)
    annotated: tuple[str, ...] = ()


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
    gpu: ClassVar[bool] = False  # whether `fit` gains from one; if not, it is given a CPU's worker

    @classmethod
    @abstractmethod
    def fit(cls, settings: Sequence[Self], pack: Pack) -> list[Outcome]:
        """Trains one member for each of `settings`, which all have the same `shape`."""

    def learn(self, train: Rows) -> Weights:
        """What is read off the training rows before any training, such as a horizon. It is saved with the weights."""
        return {}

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

    def shape(self, rows: int) -> tuple[Hashable, ...]:
        """Equal for stages that can be stacked, given their numbers of training rows."""
        return (type(self),)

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
    criteria: ClassVar[tuple[str, ...]] = ("c_index", "likelihood")

    select: Literal["c_index", "likelihood", "c_minus_mse"] = "c_index"

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__)

    def __post_init__(self) -> None:
        if self.select not in self.criteria:
            raise UserError(
                f"select is {self.select}, which needs a model that predicts a time. "
                f"Choose {' or '.join(self.criteria)}."
            )

    @abstractmethod
    def features(self, inputs: Inputs) -> FeaturePlan: ...

    @abstractmethod
    def risk(self, weights: Weights, rows: Rows, device: str) -> np.ndarray:
        """(rows,), higher for earlier events."""

    def pretraining(self, inputs: Inputs) -> tuple[Stage, ...]:
        """The stages before this one. They never see an outcome."""
        return ()

    def shape(self, rows: int) -> tuple[Hashable, ...]:
        return *super().shape(rows), self.select

    @classmethod
    def criterion(cls, settings: Sequence[Self], known: Known, risk: Tensor, batch: Batch) -> Tensor:
        """(members,): the score of held-out risks (members, rows) under a `select` other than C."""
        return -cox_loss(risk, batch.sets)
