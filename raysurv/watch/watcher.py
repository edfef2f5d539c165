"""Is told what a run does, on its driver, and passes it on."""

from collections.abc import Sequence
from typing import Self

from raysurv.fitting.fit import Fit
from raysurv.nn.loop import Curve
from raysurv.search.arms import Arm
from raysurv.search.trials import Trial
from raysurv.store.run_folder import RunFolder
from raysurv.watch.tensorboard import Board


class Watcher:
    """Entered once Ray is up, for the search and the refits."""

    def __init__(self, arms: Sequence[Arm], run: RunFolder) -> None:
        varied = (name for arm in arms for name in arm.space | arm.pretrain_space)
        self.board = Board(run.folder / "tensorboard", varied)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def trial(self, arm: Arm, split: int, trial: Trial, curve: Curve) -> None:
        """A trial has finished a rung. curve: the mean over its inner folds, from the first epoch."""
        own = {k: v for k, v in trial.config.items() if trial.stage == "pretrain" or k in arm.space}
        score = trial.validation_c if trial.stage == "survival" else trial.validation_score
        self.board.trial(arm.name, trial.stage, trial.trial, own, split, curve, score)

    def refit(self, arm: str, fit: Fit, curve: Curve) -> None:
        self.board.refit(arm, len(fit.recipe.stages), fit.fold.split, curve)

    def pack(self, fits: Sequence[Fit]) -> None:
        """A pack of the search has finished."""

    def status(self, phase: str, share: float, workers: int) -> None:
        """phase: "search" or "refit". share: of the run's work that is done. workers: how many are busy."""


def show_results(run: RunFolder) -> None:
    """Called when the run's tables have been written."""
