"""The values that a parameter may take in a search."""

from dataclasses import dataclass, replace
from math import floor, inf, isfinite, log, prod
from typing import Any, Literal, get_args

Scale = Literal["log", "uniform", "int"]


class Choice:
    def __init__(self, *values: Any) -> None:
        self.values = tuple(dict.fromkeys(values))

    def __repr__(self) -> str:
        return f"Choice{self.values}"

    def at(self, share: float) -> Any:
        """The value at `share`, in [0, 1), of the way through the dimension."""
        return self.values[floor(share * len(self.values))]

    def grid(self) -> tuple[Any, ...]:
        return self.values


@dataclass(frozen=True)
class Range:
    """From `low` to `high`, both included. A grid takes `points` evenly spaced values."""

    low: float
    high: float
    scale: Scale
    points: int = 3
    whole: bool = False  # for a parameter that takes whole numbers

    def at(self, share: float) -> float:
        if self.scale == "log":
            value = self.low * (self.high / self.low) ** share
        elif self.scale == "int":
            value = self.low + floor(share * (self.high - self.low + 1))
        else:
            value = self.low + (self.high - self.low) * share
        value = min(max(float(f"{value:.4g}"), self.low), self.high)  # few digits, to be read and retyped
        return round(value) if self.whole or self.scale == "int" else value

    def share(self, value: float) -> float:
        """The inverse of `at`."""
        if self.scale == "log":
            return log(value / self.low) / log(self.high / self.low)
        whole = self.scale == "int"
        return (value - self.low + whole / 2) / (self.high - self.low + whole)

    def grid(self) -> tuple[float, ...]:
        return tuple(dict.fromkeys(self.at(i / (self.points - 1)) for i in range(self.points)))


Dimension = Choice | Range
Space = dict[str, Dimension]


def size(space: Space) -> float:
    """The number of points in a space; infinite if it holds a range."""
    return prod(len(values.values) if isinstance(values, Choice) else inf for values in space.values())


def capped(values: Dimension, most: int) -> Dimension:
    if isinstance(values, Choice):
        return Choice(*(min(value, most) for value in values.values))
    return Choice(most) if most <= values.low else replace(values, high=min(values.high, most))


def dimension(written: Any) -> Dimension:
    """Reads one entry of a study's `space`. Raises ValueError with the rule that it breaks."""
    if isinstance(written, list):
        if not written or any(isinstance(value, list | dict) for value in written):
            raise ValueError("a list must hold one or more plain values")
        return Choice(*written)
    if not isinstance(written, dict):
        return Choice(written)
    try:
        (scale,) = written.keys() - {"points"}
        low, high = map(float, written[scale])
        points = int(written.get("points", Range.points))
    except (TypeError, ValueError):
        scale = None
    if scale not in get_args(Scale):
        raise ValueError("write a range as {log: [low, high]}, {uniform: [low, high]} or {int: [low, high]}")
    if not (low < high and isfinite(high - low)) or points < 2:
        raise ValueError("a range needs a low end below its high end, and 2 points or more")
    if scale == "log" and low <= 0:
        raise ValueError("a log range must start above 0")
    return Range(low, high, scale, points)
