"""What a run has done so far, in numbers. Every score here is from inner validation."""

from collections import Counter, defaultdict
from math import inf, isfinite
from statistics import fmean
from typing import Any

from raysurv.search.trials import Trial

STAGES = ("pretrain", "survival", "refit")


class Tally:
    """saved: what `save` returned in an earlier sitting of the run, or nothing."""

    def __init__(self, saved: dict[str, Any]) -> None:
        self.fits: int = saved.get("fits", 0)
        self.packs: int = saved.get("packs", 0)
        self.seconds: int = saved.get("seconds", 0)
        self.phase, self.share, self.workers = "search", 0.0, 0
        self._done: Counter[tuple[str, str]] = Counter()
        self._best: dict[str, dict[int, float]] = defaultdict(dict)
        self._leading: dict[tuple[str, str, int], float] = {}
        self._scores: dict[tuple[str, str, str], dict[int, tuple[int, float]]] = defaultdict(dict)
        self._unlisted: set[tuple[str, str, str]] = set()  # what RUN/search has no trial for
        for arm, split, best in saved.get("best", ()):
            self._best[arm][split] = best
        for arm, stage, name, split, budget, score in saved.get("unlisted", ()):
            self._unlisted.add((arm, stage, name))
            self._note(arm, stage, name, split, budget, score)

    def save(self) -> dict[str, Any]:
        """All that the finished searches would not tell a later sitting."""
        return {
            "fits": self.fits,
            "packs": self.packs,
            "seconds": self.seconds,
            "best": [(arm, *entry) for arm, splits in self._best.items() for entry in splits.items()],
            "unlisted": [
                (*key, split, *entry) for key in self._unlisted for split, entry in self._scores[key].items()
            ],
        }

    def trial(self, arm: str, split: int, trial: Trial) -> bool:
        """Whether the trial now leads its search. Being told of it twice changes nothing."""
        score = trial.validation_c if trial.stage == "survival" else trial.validation_score
        self._note(arm, trial.stage, trial.trial, split, trial.budget, score)
        if trial.stage == "pretrain" and not trial.config:
            self._unlisted.add((arm, trial.stage, trial.trial))
        if trial.stage == "survival" and isfinite(score):
            self._best[arm][split] = max(score, self._best[arm].get(split, -inf))
        search = arm, trial.stage, split
        if leads := trial.status == "complete" and trial.validation_score > self._leading.get(search, -inf):
            self._leading[search] = trial.validation_score
        return leads

    def refit(self, arm: str, name: str, split: int) -> None:
        self._unlisted.add((arm, "refit", name))
        self._note(arm, "refit", name, split, 0, -inf)

    def done(self, arm: str, stage: str) -> int:
        """The trials that have a score, or the refitted stages, over all splits."""
        return self._done[arm, stage]

    def best(self, arm: str) -> float | None:
        """Each split's highest C so far, averaged over the splits that have one."""
        return fmean(splits.values()) if (splits := self._best.get(arm)) else None

    def scores(self, arm: str, stage: str, name: str) -> list[float]:
        """A configuration's score at its latest rung, in each split where it has not diverged."""
        return [score for _, score in self._scores.get((arm, stage, name), {}).values() if isfinite(score)]

    def _note(self, arm: str, stage: str, name: str, split: int, budget: int, score: float) -> None:
        splits, entry = self._scores[arm, stage, name], (budget, score if isfinite(score) else -inf)
        self._done[arm, stage] += split not in splits
        splits[split] = max(entry, splits.get(split, entry))
