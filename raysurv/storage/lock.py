"""Keeps a second run out of a run folder."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from time import sleep
from uuid import uuid4

from filelock import FileLock, Timeout
from pyarrow import fs

from raysurv.errors import UserError
from raysurv.storage.folder import Folder

RENEWAL, EXPIRY = 2.0, 20.0  # seconds


@contextmanager
def locked(folder: Folder, name: str) -> Iterator[None]:
    """name: what messages call the folder."""
    busy = UserError(f"{name} is in use by another run. Wait for it to end, or choose another --out.")
    if not folder.is_local:
        with _leased(folder / ".leases", busy):
            yield
        return
    Path(folder.path).mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(Path(folder.path, ".lock"), blocking=False).acquire()
    except Timeout:
        raise busy from None
    with lock:
        yield


@contextmanager
def _leased(leases: Folder, busy: UserError) -> Iterator[None]:
    """For stores without locks. Each run writes a lease and then lists them, so of two at least one sees the other.

    A lease that is no longer renewed is removed. Should its run only have been asleep, that run stops on waking.
    """
    own, ended, lost = uuid4().hex, Event(), Event()

    def renew() -> None:
        while not ended.wait(RENEWAL):
            with suppress(OSError, UserError):  # the run's own writes report a store that is down
                if not leases.exists(own):
                    lost.set()
                    return signal.raise_signal(signal.SIGTERM)
                leases.write(own, b"")

    leases.write(own, b"")
    renewing = Thread(target=renew, daemon=True)
    renewing.start()
    try:
        if _held_by_another(leases, own):
            raise busy
        yield
    except KeyboardInterrupt:
        if lost.is_set():
            raise busy from None
        raise
    finally:
        ended.set()
        renewing.join()
        with suppress(OSError):
            leases.remove(own)


def _held_by_another(leases: Folder, own: str) -> bool:
    """Waits for each other lease to be renewed or to expire. All times are the store's, so no clocks need agree."""
    first: dict[str, int] = {}
    while True:
        listed = leases.filesystem.get_file_info(fs.FileSelector(leases.path))
        times = {info.base_name: info.mtime_ns for info in listed if not info.base_name.startswith(".")}
        if own not in times:
            return True
        now = times.pop(own)
        for other, renewed in list(times.items()):
            if renewed != first.setdefault(other, renewed):
                return True
            if now - renewed > EXPIRY * 1e9:
                leases.remove(other)
                del times[other]
        if not times:
            return False
        sleep(RENEWAL / 4)
