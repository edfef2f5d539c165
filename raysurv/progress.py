"""The progress bar of a run. In a log file it is a line every half minute."""

from datetime import timedelta
from time import monotonic
from types import TracebackType
from typing import Self

from rich import progress
from rich.console import Console

_LOG_EVERY = 30
_SETTLING = 5  # seconds of an assumed two cores, so that start-up does not pass for the pace of the work


class Progress:
    """Work is in estimated core-seconds. The time left is the work left at the speed so far."""

    def __init__(self, console: Console) -> None:
        self.console = console
        self.bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}"),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[left]}"),
            console=console,
            transient=True,
            refresh_per_second=2,
            disable=not console.is_terminal,
        )
        self.task = self.bar.add_task("", total=1, left="")
        self.phase, self.done, self.left, self.estimated = "", 0.0, 0.0, False
        self.began = self.logged = monotonic()

    def __enter__(self) -> Self:
        self.bar.start()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self.console.is_terminal:
            self.bar.stop()

    def begin(self, phase: str, left: float) -> None:
        """`left` is the work of this phase and all later ones; 0 for a phase that has no estimate."""
        self.phase, self.left, self.estimated = phase, left, left > 0
        self.began = self.began if self.done else monotonic()
        self._show(log=True)

    def skip(self, work: float) -> None:
        """Work that an earlier run did."""
        self.left -= work

    def advance(self, work: float) -> None:
        self.done, self.left = self.done + work, self.left - work
        self._show(log=monotonic() - self.logged > _LOG_EVERY)

    @property
    def share(self) -> float:
        return self.done / (self.done + self._left) if self.done else 0

    @property
    def _left(self) -> float:
        return max(self.left, 0.01 * self.done)  # it is an estimate, and may run out

    def _show(self, *, log: bool) -> None:
        left, share = self._left, self.share
        pace = (monotonic() - self.began + _SETTLING) / (self.done + 2 * _SETTLING)
        seconds = round(left * pace) if self.done and self.estimated else None
        text = "" if seconds is None else f"about {timedelta(seconds=seconds)} left"
        self.bar.update(self.task, description=self.phase, completed=share, left=text)
        if log and not self.console.is_terminal:
            self.logged = monotonic()
            self.console.print(f"{self.phase}: {share:.0%}, {text}" if text else self.phase)
