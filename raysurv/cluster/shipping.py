"""What the driver hands to workers."""

import sys
from dataclasses import dataclass
from typing import Generic, TypeVar

from raysurv import __version__
from raysurv.errors import UserError
from raysurv.storage.folder import Folder

T = TypeVar("T")


class ImportPath:
    """Unpickling it lets a worker import whatever the driver can, so it travels ahead of the user's own classes."""

    def __reduce__(self) -> tuple:
        return _extend_path, (sys.path,)


def _extend_path(folders: list[str]) -> ImportPath:
    sys.path += [folder for folder in folders if folder not in sys.path]
    return ImportPath()


class Shared(Generic[T]):
    """A value in Ray's object store. It reaches a node once, and all workers there read its arrays from that copy."""

    def __init__(self, value: T) -> None:
        import ray

        self._path, self._reference = ImportPath(), ray.put(value)

    def get(self) -> T:
        import ray

        return ray.get(self._reference)


@dataclass(frozen=True)
class Mark:
    """A file that the driver has just written to the run folder, and the driver's version."""

    folder: Folder
    name: str
    version: str = __version__

    def require(self) -> None:
        """On a worker. A node that lacks the folder would otherwise write to one of its own."""
        import ray

        node = f"The node at {ray.util.get_node_ip_address()}"
        if self.version != __version__:
            raise UserError(
                f"{node} has raysurv {__version__}, and the driver {self.version}. Install the same on every node, "
                "or use `raysurv submit`, which ships it."
            )
        try:
            seen, cause = self.folder.exists(self.name), ""
        except OSError as error:
            seen, cause = False, f" ({error})"
        if not seen:
            raise UserError(
                f"{node} does not share the run folder {self.folder.path}{cause}. Give --out a folder that every "
                "node mounts at the same path, or a URI such as s3://bucket/run that every node may write to."
            )
