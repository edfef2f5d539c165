"""The layout of a study in TensorBoard: what gets a run and a curve, and under which tag.

The first tab sorts its groups of tags by name and opens the first two, hence their numbers.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import starmap
from math import ceil
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event

from raysurv.errors import UserError
from raysurv.fitting.fit import Fit, Recipe
from raysurv.keys import digest
from raysurv.nn.loop import Curve
from raysurv.search.arms import Arm
from raysurv.search.trials import Trial
from raysurv.splits.folds import label
from raysurv.study.space import size
from raysurv.watch import hparams
from raysurv.watch.events import scalars
from raysurv.watch.tally import STAGES, Tally

STUDY = "all arms"  # no arm has a space in its own name
FIRST_CONFIGURATIONS = 200  # shared among the arms' stages; a later one gets a run only by leading its search
MOST_CONFIGURATIONS = 400  # TensorBoard ticks no run at all if there are over 500
MOST_SPLITS = 10
_MOST_VARIANTS = 3  # of one configuration in one split: on other encoders, or other features
_MOST_SCHEDULES = 12
_SCHEDULE_POINTS = 200

Pending = list[tuple[str, Callable[[], Iterable[Event]]]]
"""Runs and their new events, which are made only when they are written: that is the slow part."""


class Board:
    """Touches no storage. saved: what `save` returned in an earlier sitting of the run, or nothing."""

    def __init__(self, arms: Sequence[Arm], tally: Tally, saved: dict[str, Any]) -> None:
        self.tally, self.table, self.pending = tally, hparams.Table(arms), Pending()
        searches = sum(size(space) > 1 for arm in arms for space in (arm.space, arm.pretrain_space))
        self.share = max(1, FIRST_CONFIGURATIONS // max(searches, 1))
        # By arm, stage and configuration: the scores in its row of HPARAMS.
        self.rows: dict[str, dict[str, dict[str, list[float]]]] = saved.get("rows", {})
        self.room = MOST_CONFIGURATIONS - sum(
            len(r) for stages in self.rows.values() for r in stages.values()
        )
        # By run and split, then by the first loss, which tells variants apart: the last epoch drawn.
        self.drawn: dict[str, dict[str, int]] = saved.get("drawn", {})
        self.schedules: list[str] = saved.get("schedules", [])
        self.arms = [arm.name for arm in arms]
        self.changed = set(self.arms)
        self.pending += [(arm, tuple) for arm in self.arms]  # runs that begin together get different colours

    def save(self) -> dict[str, Any]:
        return {"rows": self.rows, "drawn": self.drawn, "schedules": self.schedules}

    def take(self) -> Pending:
        taken, self.pending = self.pending, []
        return taken

    def trial(self, arm: Arm, split: int, trial: Trial, curve: Curve, *, leads: bool) -> None:
        self.changed.add(arm.name)
        stage, run = trial.stage, f"{arm.name}/{trial.stage}/{trial.trial}"
        rows = self.rows.setdefault(arm.name, {}).setdefault(stage, {})
        if trial.trial not in rows:
            if self.room <= 0 or not (len(rows) < self.share or (leads and split < MOST_SPLITS)):
                return
            rows[trial.trial], self.room = [], self.room - 1
            own = {k: v for k, v in trial.config.items() if stage == "pretrain" or k in arm.space}
            self._add(run, partial(self.table.row, run, own | {"arm": arm.name, "stage": stage}))
            if trial.config or stage == "survival":  # else its parameters are not known here
                with suppress(UserError):  # an encoder need not suit the typical head
                    self._schedules(arm.name, run, arm.recipe(arm.typical | trial.config))
        self._curve(run, split, curve, stage)

    def refit(self, arm: str, name: str, fit: Fit, curve: Curve) -> None:
        self.changed.add(arm)
        self._schedules(arm, f"{arm}/refit/{name}", fit.recipe)
        self._curve(f"{arm}/refit/{name}", fit.fold.split, curve, "refit")

    def overview(self, fits_per_second: float, *, every_arm: bool = False) -> None:
        """A point for the study, and for each arm that has news. The step is the run's seconds."""
        tally = self.tally
        study = {
            "1-study/fits_per_second": fits_per_second,
            "1-study/percent_done": 100 * tally.share,
            "1-study/workers_busy": tally.workers,
        }
        self._add(STUDY, partial(scalars, tally.seconds, study))
        for arm in self.arms if every_arm else self.changed:
            names = ("1_pretraining_trials", "2_survival_trials", "3_refitted_stages")
            values: dict[str, float] = {
                f"2-stages/{name}": done
                for name, stage in zip(names, STAGES, strict=True)
                if (done := tally.done(arm, stage))
            }
            if (best := tally.best(arm)) is not None:
                values["1-study/best_validation_c"] = best
            if values:
                self._add(arm, partial(scalars, tally.seconds, values))
            for stage, rows in self.rows.get(arm, {}).items():
                for name, shown in rows.items():
                    if (scores := sorted(tally.scores(arm, stage, name))) and scores != shown:
                        rows[name] = scores
                        self._add(
                            f"{arm}/{stage}/{name}", partial(hparams.metrics, tally.seconds, stage, scores)
                        )
        self.changed = set()

    def _add(self, run: str, event: Callable[[], Event]) -> None:
        self.pending.append((run, lambda: [event()]))

    def _curve(self, run: str, split: int, curve: Curve, stage: str) -> None:
        if split >= MOST_SPLITS or not (curve.losses or curve.scores):
            return
        variants = self.drawn.setdefault(f"{run} {split}", {})
        variant = f"{curve.losses[0]:.6g}" if curve.losses else ""
        if variant not in variants and len(variants) == _MOST_VARIANTS:
            return
        if (after := variants.setdefault(variant, -1)) < curve.epochs[-1]:
            variants[variant], number = curve.epochs[-1], list(variants).index(variant)
            where = label(split) + f" ({number + 1})" * bool(number)
            self.pending.append((run, partial(_points, curve, after, stage, where)))

    def _schedules(self, arm: str, run: str, recipe: Recipe) -> None:
        """Each of an arm's KL schedules is drawn once, in the first run that has it."""
        for stage in recipe.stages:
            if (weight := getattr(stage, "kl_weight", None)) and len(self.schedules) < _MOST_SCHEDULES:
                epochs = range(0, stage.budget, ceil(stage.budget / _SCHEDULE_POINTS))
                points = [(epoch + 1, {"2-stages/kl_weight": weight(epoch)}) for epoch in epochs]
                if (key := digest(arm, points)) not in self.schedules:
                    self.schedules.append(key)
                    self.pending.append((run, partial(starmap, scalars, points)))


def _points(curve: Curve, after: int, stage: str, where: str) -> Iterator[Event]:
    series = {"training_loss": curve.losses}
    if stage == "pretrain":
        series["reconstruction_loss"] = [-score for score in curve.scores]
    else:
        series["validation_c"] = curve.concordances or curve.scores
        series["selection_score"] = curve.scores if curve.concordances else []
    for i, epoch in enumerate(curve.epochs):
        if epoch > after:
            yield scalars(epoch, {f"{tag}/{where}": values[i] for tag, values in series.items() if values})
