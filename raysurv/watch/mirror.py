"""A local copy of a remote run's logs, since TensorBoard cannot read `pyarrow.fs`."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath

from pyarrow import fs

from raysurv.storage.folder import Folder
from raysurv.watch.events import TRANSFERS, grow


class Mirror:
    def __init__(self, source: Folder, target: Path, warn: Callable[[str], None]) -> None:
        self.source, self.target, self.warn, self.failing = source, target, warn, False
        self.copied: dict[str, tuple[int, int | None]] = {}

    def update(self) -> None:
        """Fetches the files that have changed, and drops those that are gone. Warns once of each outage."""
        try:
            self._copy()
            self.failing = False
        except OSError as error:
            if not self.failing:
                self.warn(f"Note: {self.source.path} cannot be copied just now ({error}). Trying again.")
            self.failing = True

    def _copy(self) -> None:
        selector = fs.FileSelector(self.source.path, allow_not_found=True, recursive=True)
        found = {}
        for info in self.source.filesystem.get_file_info(selector):
            within = PurePosixPath(info.path).relative_to(self.source.path)
            if info.is_file and not any(part.startswith(".") for part in within.parts):
                found[str(within)] = info.size, info.mtime_ns
        for gone in self.copied.keys() - found.keys():
            (self.target / gone).unlink()
            del self.copied[gone]
        changed = [name for name, stamp in found.items() if self.copied.get(name) != stamp]
        # Event files go last and oldest first: TensorBoard never returns to an earlier one, or looks twice for
        # the files beside it.
        changed.sort(key=lambda name: ("tfevents" in name, name.count("/"), name))
        pool = ThreadPoolExecutor(TRANSFERS)
        try:
            for name, data in zip(changed, pool.map(self.source.read, changed), strict=True):
                path = self.target / name
                if path.exists() and not data.startswith(path.read_bytes()):
                    path.unlink()
                grow(path, data)
                self.copied[name] = found[name]
        finally:
            pool.shutdown(cancel_futures=True)
