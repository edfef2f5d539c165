"""What the columns of the clinical block stand for, and the order of levels such as stage I to IV."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from raysurv.features.step import State
from raysurv.nn.rows import CLINICAL, Rows

_ROMAN = {"i": 1, "ii": 2, "iii": 3, "iv": 4, "v": 5}
_NUMBERED = re.compile(r"(\D*?)(\d+(?:\.\d+)?|\b(?:iv|i{1,3}|v)(?=[a-d]?\d?\b))([a-d]?)")
_WORDS = (
    r"\b(none|absent|never)\b",
    r"\b(low|mild|well|small|good)",
    r"\b(intermed|moderat|medium|former)",
    r"\b(high|severe|poor|large|current)",
    r"\b(undifferentiated|anaplastic)",
)


@dataclass(frozen=True)
class Covariate:
    """levels: one for each of its columns, or None for a number, which has one column."""

    name: str
    levels: tuple[str, ...] | None = None

    @property
    def columns(self) -> int:
        return 1 if self.levels is None else len(self.levels)


@dataclass(frozen=True, eq=False)
class DescribedRows(Rows):
    """Training rows that also say which `covariates` their clinical block holds, in its order."""

    covariates: tuple[Covariate, ...] = ()

    @classmethod
    def of(cls, rows: Rows, names: Iterable[str], state: State) -> Self:
        """state: that of the fitted feature plan."""
        levels = {name: state.get(f"{CLINICAL}/levels/{name}") for name in names if CLINICAL in rows.blocks}
        found = (
            Covariate(name, None if own is None else tuple(own.tolist())) for name, own in levels.items()
        )
        return cls(**vars(rows), covariates=tuple(found))


def covariates_of(rows: Rows) -> tuple[Covariate, ...]:
    """Where the rows do not say, each clinical column is a number."""
    if isinstance(rows, DescribedRows):
        return rows.covariates
    return tuple(Covariate(f"covariate {i + 1}") for i in range(len(rows.blocks.get(CLINICAL, ()))))


def places(levels: Sequence[str]) -> np.ndarray:
    """Each level's place in their order, one apart; IIA and IIB are a quarter apart.

    It is NaN for a level such as "GX", and for all unless three or more, and most, have a place.
    """
    for found in (_by_number(levels), _by_word(levels)):
        if len(set(found[~np.isnan(found)])) >= max(3, len(levels) / 2):
            return found
    return np.full(len(levels), np.nan)


def _by_number(levels: Sequence[str]) -> np.ndarray:
    """Only numbers that follow the commonest word count, so that "her2" is not placed among grades."""
    parts = {i: match.groups() for i, level in enumerate(levels) if (match := _NUMBERED.match(level))}
    stems = {i: re.sub("[^a-z]", "", stem) for i, (stem, _, _) in parts.items()}
    usual = max(stems.values(), key=list(stems.values()).count, default="")
    numbers = {i: _ROMAN.get(parts[i][1]) or float(parts[i][1]) for i in parts if stems[i] == usual}
    found, distinct = np.full(len(levels), np.nan), sorted(set(numbers.values()))
    for i, number in numbers.items():
        found[i] = distinct.index(number) + max("abcd".find(parts[i][2]), 0) / 4
    return found


def _by_word(levels: Sequence[str]) -> np.ndarray:
    hits = ([i for i, words in enumerate(_WORDS) if re.search(words, level)] for level in levels)
    return np.array([np.mean(own) if own else np.nan for own in hits])
