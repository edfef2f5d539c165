"""Successive halving within one bracket: who goes on to the next rung, and when."""

from math import ceil, isnan

FACTOR = 3
_MOST_RUNGS = 3


class Ladder:
    """Candidates are numbers. `shares[rung]` is the part of its own epochs that one has had at that rung.

    `halving` promotes the best third of a rung once all its scores are in. `asha` promotes whoever is in
    the best third of the scores so far. A score of NaN is never promoted, and ties go to the lower number.
    """

    def __init__(self, scheduler: str, candidates: int, finalists: int = 1) -> None:
        rungs = 1 if scheduler == "none" else sum(candidates >= FACTOR**i for i in range(_MOST_RUNGS))
        self.shares = [FACTOR**-i for i in reversed(range(rungs))]
        self.candidates, self.finalists, self.eager = candidates, finalists, scheduler == "asha"
        self.entered: list[set[int]] = [set() for _ in self.shares]
        self.scores: list[dict[int, float]] = [{} for _ in self.shares]

    def record(self, candidate: int, rung: int, score: float) -> None:
        self.scores[rung][candidate] = score

    def promote(self) -> list[tuple[int, int]]:
        """The (candidate, rung) pairs that may start now and have not been returned before."""
        starting, due, settled = [], list(range(self.candidates)), True
        for rung, (entered, scores) in enumerate(zip(self.entered, self.scores, strict=True)):
            starting += [(candidate, rung) for candidate in sorted(due) if candidate not in entered]
            entered.update(due)
            settled = settled and len(scores) == len(entered)
            places = self._places(len(scores)) if settled else len(scores) // FACTOR if self.eager else 0
            due = sorted((c for c in scores if not isnan(scores[c])), key=lambda c: (-scores[c], c))[:places]
        return starting

    def whole_fits(self) -> float:
        """The training that `halving` does on each fold, in units of one candidate's full epochs."""
        total, entrants, reached = 0.0, self.candidates, 0.0
        for share in self.shares:
            total, entrants, reached = total + entrants * (share - reached), self._places(entrants), share
        return total

    def _places(self, entrants: int) -> int:
        return min(entrants, max(self.finalists, ceil(entrants / FACTOR)))
