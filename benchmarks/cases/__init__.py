"""What everything.py times. Each module's `CASES` holds, by name, functions from `Inputs` to a `Case`."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))


@dataclass(frozen=True)
class Peer:
    """name: says what sample it is timed on. parts: samples of the work, each with how many times it stands for."""

    name: str
    parts: list[tuple[Callable[[], object], float]]


@dataclass(frozen=True)
class Case:
    """Only `work` and the peer's parts are timed. `peer` and `operations` are called after `work`.

    elsewhere: whether `work` runs in other processes, and so returns their peak MB.
    """

    work: Callable[[], object]
    peer: Callable[[], Peer] | None = None
    operations: Callable[[], float] | None = None
    note: str = ""
    elsewhere: bool = False


def against(name, work, times=1):
    """A peer that needs no preparing."""
    return lambda: Peer(name, [(work, times)])
