"""Types for models' parameters, with the rule that each value must meet."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any


@dataclass(frozen=True)
class Rule:
    holds: Callable[[Any], bool]
    text: str


Count = Annotated[int, Rule(lambda value: value >= 1, "must be 1 or more")]
Rate = Annotated[float, Rule(lambda value: 0 < value < float("inf"), "must be above 0")]
Penalty = Annotated[float, Rule(lambda value: 0 <= value < float("inf"), "must be 0 or more")]
Share = Annotated[float, Rule(lambda value: 0 < value <= 1, "must be above 0 and at most 1")]

_BELOW_ONE = Rule(lambda value: value is None or 0 <= value < 1, "must be 0 or more and below 1")
Probability = Annotated[float, _BELOW_ONE]
OptionalProbability = Annotated[float | None, _BELOW_ONE]

BatchSize = Annotated[
    int | None,
    Rule(
        lambda value: value is None or value >= 2,
        "must be 2 or more, or null for all rows: the Cox loss and batch norm compare the rows of a batch",
    ),
]

_POSITIVE = Rule(lambda value: value is None or 0 < value < float("inf"), "must be above 0, or null")
OptionalCount = Annotated[int | None, _POSITIVE]
OptionalAmount = Annotated[float | None, _POSITIVE]
Odd = Annotated[int, Rule(lambda value: value >= 1 and value % 2 == 1, "must be an odd number")]
Blend = Annotated[float, Rule(lambda value: 0 <= value <= 1, "must be from 0 to 1")]
OptionalShare = Annotated[
    float | None, Rule(lambda value: value is None or 0 < value <= 1, "must be above 0 and at most 1")
]
