"""Is told what a run does, on its driver, and passes it on."""

import json
import sys
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from threading import Lock
from time import monotonic
from typing import Self

from raysurv.errors import UserError
from raysurv.fitting.fit import Fit
from raysurv.nn.loop import Curve
from raysurv.results.searches import finished_searches
from raysurv.search.arms import Arm
from raysurv.search.trials import Trial
from raysurv.store.run_folder import RunFolder
from raysurv.watch.events import FIXED_FILE, EventFiles, encode
from raysurv.watch.every import Every
from raysurv.watch.metrics import Metrics
from raysurv.watch.projector import write_embeddings
from raysurv.watch.tally import Tally
from raysurv.watch.tensorboard import Board

_STATE = "shown.json"
_TICK = 2  # seconds
_LONGEST_PAUSE = 60  # seconds between points, which are otherwise a hundredth of the sitting's age apart
_RATE_TICKS = 15  # packs end in bursts
_PATIENCE = 30  # seconds for the last write


class Watcher:
    """Entered once Ray is up, for the search and the refits.

    Its methods only count and queue. One thread samples the counts and another writes, so slow storage holds up
    neither the run nor its metrics, and what cannot be written is tried again.
    """

    def __init__(self, arms: Sequence[Arm], run: RunFolder) -> None:
        self.folder, self.lock = run.folder / "tensorboard", Lock()
        try:
            saved = self.folder.read_json(_STATE)
        except (OSError, ValueError):
            saved = {}
        self.tally = Tally(saved.get("tally", {}))
        self.board, self.files = Board(arms, self.tally, saved.get("board", {})), EventFiles(self.folder)
        for (arm, split), selection in finished_searches(run).items():
            for trial in selection.trials:
                self.tally.trial(arm, split, trial)
        on_ray = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        self.metrics = Metrics(run.folder.path, self.board.arms, self.tally) if on_ray else None
        self.began, self.earlier, self.due = monotonic(), self.tally.seconds, 0.0
        self.counts = deque([(self.began, self.tally.fits)], _RATE_TICKS)
        self.stored = {FIXED_FILE: b"", _STATE: b""}
        self.columns = encode([self.board.table.columns()])

    def __enter__(self) -> Self:
        self.sampler, self.writer = Every(_TICK, self._sample), Every(_TICK, self._write)
        return self

    def __exit__(self, kind: type | None, *error: object) -> None:
        self.sampler.stop(once_more=False)
        self.status(self.tally.phase, self.tally.share if kind else 1, 0)
        self._sample(last=True)
        try:
            self.writer.stop(_PATIENCE)
        finally:
            self.files.closed = True

    def trial(self, arm: Arm, split: int, trial: Trial, curve: Curve) -> None:
        """A trial has finished a rung. curve: the mean over its inner folds, from the first epoch."""
        with self.lock:
            self.board.trial(arm, split, trial, curve, leads=self.tally.trial(arm.name, split, trial))

    def refit(self, arm: str, fit: Fit, curve: Curve) -> None:
        name = f"stage-{len(fit.recipe.stages)}"
        with self.lock:
            self.tally.phase = "refit"
            self.tally.refit(arm, name, fit.fold.split)
            self.board.refit(arm, name, fit, curve)

    def pack(self, fits: Sequence[Fit]) -> None:
        """A pack of the search has finished."""
        with self.lock:
            self.tally.fits += len(fits)
            self.tally.packs += 1

    def status(self, phase: str, share: float, workers: int) -> None:
        """phase: "search" or "refit". share: of the run's work that is done. workers: how many are busy."""
        with self.lock:
            self.tally.phase, self.tally.share, self.tally.workers = phase, share, workers

    def _sample(self, *, last: bool = False) -> None:
        with self.lock:
            now, tally, (then, fits) = monotonic(), self.tally, self.counts[0]
            self.counts.append((now, tally.fits))
            if self.metrics:
                self.metrics.publish()
            if last or now >= self.due:
                self.due = now + min((now - self.began) / 100, _LONGEST_PAUSE)
                # A step that does not rise would make TensorBoard drop the point before it.
                tally.seconds = max(self.earlier + round(now - self.began), tally.seconds + 1)
                self.board.overview((tally.fits - fits) / max(now - then, 1), every_arm=last)

    def _write(self) -> float:
        """Returns the pause before the next time, which grows so that a long run rewrites few objects."""
        with self.lock:
            pending = self.board.take()
            state = json.dumps({"tally": self.tally.save(), "board": self.board.save()}).encode()
        for run, events in pending:
            self.files.add(run, events())
        with suppress(UserError):
            self._replace(FIXED_FILE, self.columns)
            if self.files.flush():
                self._replace(_STATE, state)
        return max(_TICK, self.due - monotonic())

    def _replace(self, name: str, data: bytes) -> None:
        if data != self.stored[name] and not self.files.closed:
            self.folder.write(name, data)
            self.stored[name] = data


def show_results(run: RunFolder) -> None:
    """Called when the run's tables have been written."""
    write_embeddings(run)
