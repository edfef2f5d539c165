"""What a feature step is, and the plan that lists a model's steps."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from raysurv.nn.rows import Pathways
from raysurv.stats.sums import Columns, over_columns

if TYPE_CHECKING:
    from raysurv.cohort.cohort import Cohort, Layer

State = dict[str, np.ndarray]


@dataclass(frozen=True)
class Block:
    """One layer on its way through the steps: the `rows` of `matrix`, or all of it. NaN where missing.

    The rows of a wide layer are not copied out until a filter has narrowed it.
    """

    layer: str
    matrix: np.ndarray
    names: np.ndarray
    pathways: Pathways | None = None
    rows: np.ndarray | None = None

    @classmethod
    def of(cls, name: str, layer: Layer) -> Self:
        """The rows that have the layer."""
        return cls(name, layer.values, layer.names, rows=layer.row[layer.present])

    def __len__(self) -> int:
        return len(self.matrix if self.rows is None else self.rows)

    @cached_property
    def values(self) -> np.ndarray:
        """(rows, features)."""
        return self.matrix if self.rows is None else self.matrix[self.rows]

    def holding(self, values: np.ndarray) -> Block:
        return Block(self.layer, values, self.names, self.pathways)

    def made(self, values: np.ndarray, word: str) -> Block:
        """New features, named by `word` and their place."""
        names = np.array([f"{word} {i}" for i in range(values.shape[1])])
        return Block(self.layer, values.astype(np.float32, copy=False), names)

    def keep(self, columns: np.ndarray) -> Block:
        values = self.matrix[:, columns] if self.rows is None else self.matrix[np.ix_(self.rows, columns)]
        return Block(self.layer, values, self.names[columns])

    def slabs(self) -> Iterator[np.ndarray]:
        """The columns, a megabyte at a time, so that wide layers need no large temporaries."""
        rows, width = slice(None) if self.rows is None else self.rows, max(1, 250_000 // max(len(self), 1))
        return (self.matrix[rows, start : start + width] for start in range(0, len(self.names), width))


@dataclass(frozen=True)
class Step(ABC):
    """Saved models name a step by its class, so that name is part of the run format."""

    kinds: ClassVar[dict[str, type[Step]]] = {}
    MOST_FEATURES: ClassVar[int] = sys.maxsize  # a layer is filtered to this many first

    def __init_subclass__(cls) -> None:
        Step.kinds[cls.__name__] = cls

    @abstractmethod
    def fit(self, block: Block, training: Cohort) -> State:
        """Learns from the training rows that have the layer: the only rows that either argument holds."""

    @abstractmethod
    def apply(self, state: State, block: Block) -> Block: ...

    def fitted_as(self) -> Self:
        """This step without the settings that only `apply` reads. Equal ones share a cached state."""
        return self

    def width(self, features: int) -> int:
        """The most features that can come out, given how many go in."""
        return features


@dataclass(frozen=True)
class Reducer(Step):
    """A step that makes up to `components` new features. It makes fewer if the training rows span fewer."""

    components: int

    @abstractmethod
    def sums(self, state: State, values: np.ndarray, columns: Columns) -> np.ndarray:
        """(rows, k): all that it reads of `values` (rows, those columns). The parts of all columns add up."""

    def finish(self, state: State, sums: np.ndarray) -> np.ndarray:
        return sums

    def reduced(self, state: State, x: Any) -> np.ndarray:
        """(rows, components), from what `over_columns` takes."""
        return self.finish(state, over_columns(partial(self.sums, state), x)).astype(np.float32, copy=False)

    def apply(self, state: State, block: Block) -> Block:
        return block.made(self.reduced(state, block.values.T), "component")

    def width(self, features: int) -> int:
        return min(features, self.components)


@dataclass(frozen=True)
class FeaturePlan:
    """Steps for each omics layer; `joint` steps, if any, then take all layers side by side."""

    layers: tuple[tuple[str, tuple[Step, ...]], ...] = ()
    joint: tuple[Step, ...] = ()
    clinical: bool = True

    def shape(self) -> Hashable:
        """Equal for plans whose results can be stacked: the same kinds of step on the same layers."""
        chains = (*self.layers, ("", self.joint))
        return self.clinical, tuple((name, tuple(map(type, steps))) for name, steps in chains)

    def to_json(self) -> dict[str, Any]:
        def listed(steps: tuple[Step, ...]) -> list:
            return [[type(step).__name__, asdict(step)] for step in steps]

        layers = {name: listed(steps) for name, steps in self.layers}
        return {"layers": layers, "joint": listed(self.joint), "clinical": self.clinical}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        def made(steps: list) -> tuple[Step, ...]:
            return tuple(Step.kinds[kind](**settings) for kind, settings in steps)

        layers = tuple((name, made(steps)) for name, steps in saved["layers"].items())
        return cls(layers, made(saved["joint"]), saved["clinical"])
