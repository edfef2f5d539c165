"""What search and refit know of a split. Nothing here refers to a test row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raysurv.keys import digest

ALL_ROWS = -1  # the number of the split that has no test rows, and gives the final model


@dataclass(frozen=True, eq=False)
class Fold:
    """Rows of the cohort to train on, and to validate on unless this is a refit."""

    split: int
    train: np.ndarray
    valid: np.ndarray | None
    seed: int

    @cached_property
    def key(self) -> str:
        return digest(self.seed, self.train.tobytes(), None if self.valid is None else self.valid.tobytes())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fold) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


@dataclass(frozen=True)
class TrainingSet:
    """An outer split's training rows: in inner folds for the search, and whole for the refit."""

    inner: tuple[Fold, ...]
    whole: Fold

    @property
    def split(self) -> int:
        return self.whole.split


def label(split: int) -> str:
    return "all-rows" if split == ALL_ROWS else f"split-{split}"


def split_of(name: str) -> int:
    """From the name of a file that begins with a `label`."""
    own = name.partition(".")[0]
    return ALL_ROWS if own == label(ALL_ROWS) else int(own.removeprefix("split-"))
