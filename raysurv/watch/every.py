"""Work that is repeated in the background."""

from collections.abc import Callable
from threading import Event, Thread


class Every:
    """Calls `work` on a thread of its own, at once and then after each pause. `work` may return the next pause."""

    def __init__(self, seconds: float, work: Callable[[], float | None]) -> None:
        self.seconds, self.work, self.stopping = seconds, work, Event()
        self.thread = Thread(target=self._repeat, name="raysurv-watch", daemon=True)
        self.thread.start()

    def stop(self, patience: float | None = None, *, once_more: bool = True) -> None:
        """Waits for the thread to end, for at most `patience` seconds."""
        self.once_more = once_more
        self.stopping.set()
        self.thread.join(patience)

    def _repeat(self) -> None:
        while not self.stopping.wait(self.work() or self.seconds):
            pass
        if self.once_more:
            self.work()
