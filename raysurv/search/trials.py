"""What is known of one configuration after its inner folds, and what a search ends with."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan, nan
from typing import Any, Literal, Self

import numpy as np

from raysurv.models.base import Model, Stage
from raysurv.nn.loop import Curve
from raysurv.search.arms import Config


def mean_curve(curves: Sequence[Curve]) -> Curve:
    """The mean over folds, at the epochs that all of them share."""
    epochs = sorted(set.intersection(*(set(curve.epochs) for curve in curves)))

    def mean(lists: Sequence[list[float]]) -> list[float]:
        by_epoch = [
            dict(zip(c.epochs, values, strict=False)) for c, values in zip(curves, lists, strict=True)
        ]
        return (
            [sum(values[epoch] for values in by_epoch) / len(curves) for epoch in epochs] if lists[0] else []
        )

    series = zip(*((curve.losses, curve.scores, curve.concordances) for curve in curves), strict=True)
    return Curve(epochs, *map(mean, series))


def judge(stage: Stage, curves: Sequence[Curve], mean: Curve | None = None) -> tuple[float, int]:
    """The validation score, NaN if any fold diverged, and the epoch for a refit.

    A survival stage is scored at the one epoch that is best on average, which is the epoch of its refit:
    the mean of each fold's own peak would flatter noisy models. A pretraining stage hands on each fold's
    own best weights, and so is scored by them.
    """
    if any(curve.diverged for curve in curves):
        return nan, 0
    mean = mean or mean_curve(curves)
    if not stage.keeps_best_epoch:
        return mean.scores[-1], mean.epochs[-1]
    peak = int(np.argmax(mean.scores))
    score = mean.scores[peak] if isinstance(stage, Model) else np.mean([max(c.scores) for c in curves])
    return float(score), mean.epochs[peak]


def concordance_at(epoch: int, mean: Curve) -> float:
    """The mean validation C, whatever the model is selected by. Arms are compared on it."""
    return dict(zip(mean.epochs, mean.concordances or mean.scores, strict=True)).get(epoch, nan)


@dataclass
class Trial:
    """One row of trials.parquet. budget: the epochs that it was trained for. epoch: the one scored."""

    stage: Literal["pretrain", "survival"]
    trial: str
    config: Config
    budget: int = 0
    epoch: int = 0
    status: Literal["complete", "stopped", "diverged"] = "diverged"
    validation_score: float = nan
    seconds: float = 0.0
    chosen: bool = False
    validation_c: float = nan


def ranked(trials: Sequence[Trial]) -> list[Trial]:
    """Those that did not diverge, best first. One that was stopped early comes after all that were not."""
    sound = [trial for trial in trials if not isnan(trial.validation_score)]
    return sorted(sound, key=lambda trial: (trial.status != "complete", -trial.validation_score))


@dataclass(frozen=True)
class Selection:
    """An arm's choice in one split. config: None if everything diverged. epochs: for each stage's refit.

    curves: the chosen trials' stage, epoch, training loss and validation score, averaged over the inner folds.
    """

    config: Config | None
    epochs: list[int]
    score: float
    trials: list[Trial]
    curves: Sequence[Sequence[Any]] = ()

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        """Where `validation_c` is absent, C was the only score."""
        trials = [
            Trial(
                **{"validation_c": trial["validation_score"] if trial["stage"] == "survival" else nan} | trial
            )
            for trial in saved["trials"]
        ]
        return cls(saved["config"], saved["epochs"], saved["score"], trials, saved.get("curves", ()))

    @property
    def c_index(self) -> float:
        return next((t.validation_c for t in self.trials if t.chosen and t.stage == "survival"), nan)
