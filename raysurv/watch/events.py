"""TensorBoard's event files, on any file system."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path
from time import time, time_ns

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from raysurv.errors import UserError
from raysurv.storage.folder import Folder

FIXED_FILE = "events.out.tfevents.0.raysurv"  # for events that are replaced, and not added to
TRANSFERS = 8  # files in flight at once


def scalars(step: int, values: Mapping[str, float]) -> Event:
    summary = Summary(value=[Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()])
    return Event(step=step, summary=summary)


def encode(events: Iterable[Event], *, begin: bool = True) -> bytes:
    """begin: whether these are a file's first bytes."""
    data = BytesIO()
    writer = RecordWriter(data)
    for event in [Event(file_version="brain.Event:2"), *events] if begin else events:
        event.wall_time = time()
        writer.write(event.SerializeToString())
    return data.getvalue()


def grow(path: Path, data: bytes) -> None:
    """Adds what a local file lacks of `data`. TensorBoard keeps its files open, and would miss a replaced one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(data[file.tell() :])


class EventFiles:
    """One new file for each TensorBoard run. An object store cannot append, so there it is written whole again."""

    def __init__(self, folder: Folder) -> None:
        self.folder, self.name = folder, f"events.out.tfevents.{time_ns()}.raysurv"
        self.data: dict[str, bytes] = defaultdict(bytes)
        self.behind: set[str] = set()
        self.closed = False

    def add(self, run: str, events: Iterable[Event]) -> None:
        self.data[run] += encode(events, begin=run not in self.data)
        self.behind.add(run)

    def flush(self) -> bool:
        """Whether all is stored. What is not is tried again next time."""
        runs = sorted(self.behind, key=lambda run: run.count("/"))  # the overview first
        if runs and self._store(runs[0]):  # a store that is away is asked only once
            with ThreadPoolExecutor(TRANSFERS) as pool:
                list(pool.map(self._store, runs[1:]))
        return not self.behind

    def _store(self, run: str) -> bool:
        if self.closed:
            return False
        try:
            if self.folder.is_local:
                grow(Path(self.folder.path, run, self.name), self.data[run])
            else:
                self.folder.write(f"{run}/{self.name}", self.data[run])
        except (OSError, UserError):
            return False
        self.behind.remove(run)
        return True
