"""A folder on a `pyarrow.fs` file system, in which a file is either whole or absent."""

import json
import os
import posixpath
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self
from uuid import uuid4

import pyarrow as pa
from pyarrow import fs

from raysurv.errors import UserError
from raysurv.storage import arrays
from raysurv.storage.locations import Location, absolute, is_uri, shown

_OBJECT_STORES = ("s3", "gcs", "abfs")  # they have no folders, and an object appears whole or not at all


@dataclass(frozen=True)
class Folder:
    filesystem: fs.FileSystem
    path: str

    @classmethod
    def at(cls, location: Location) -> Self:
        if not is_uri(location):
            return cls(fs.LocalFileSystem(), absolute(location))
        try:
            filesystem, path = fs.FileSystem.from_uri(str(location))
        except (OSError, ImportError, ValueError, pa.ArrowException) as error:
            raise UserError(
                shown(f"{location}: it cannot be reached ({error}). Check the address.")
            ) from None
        return cls(filesystem, path.rstrip("/") or "/")

    @property
    def is_local(self) -> bool:
        return self.filesystem.type_name == "local"

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.filesystem, self._at(name))

    def exists(self, name: str) -> bool:
        return self.filesystem.get_file_info(self._at(name)).type != fs.FileType.NotFound

    def names(self) -> list[str]:
        """What the folder holds, less files that are still being written."""
        try:
            found = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        except FileNotFoundError:  # Arrow still raises it if the folder is made just after it looked
            return []
        return sorted(info.base_name for info in found if not info.base_name.startswith("."))

    def read(self, name: str) -> bytes:
        with self.filesystem.open_input_stream(self._at(name), compression=None) as stream:
            return stream.read()

    def write(self, name: str, data: bytes) -> None:
        target = self._at(name)
        parent = posixpath.dirname(target)
        partial = posixpath.join(parent, f".{uuid4().hex}")
        try:
            if self.filesystem.type_name in _OBJECT_STORES:
                self._put(target, data)
            else:
                self.filesystem.create_dir(parent)
                self._put(partial, data)
                self.filesystem.move(partial, target)
        except OSError as error:
            with suppress(OSError):
                self.filesystem.delete_file(partial)
            cause = os.strerror(error.errno) if error.errno else error
            raise UserError(
                f"{target}: it cannot be written ({cause}). Make room or allow writing there, and give the same "
                "command again: finished work is kept."
            ) from None

    def _put(self, path: str, data: bytes) -> None:
        with self.filesystem.open_output_stream(path, compression=None) as stream:
            stream.write(data)

    def remove(self, name: str) -> None:
        """Removes a file or a whole folder, if it is there."""
        is_folder = self.filesystem.get_file_info(self._at(name)).type == fs.FileType.Directory
        with suppress(FileNotFoundError):
            (self.filesystem.delete_dir if is_folder else self.filesystem.delete_file)(self._at(name))

    def read_json(self, name: str) -> Any:
        return json.loads(self.read(name))

    def write_json(self, name: str, value: object, indent: int | None = None) -> None:
        self.write(name, json.dumps(value, indent=indent).encode())

    def read_arrays(self, name: str) -> arrays.Arrays:
        return arrays.decode(self.read(name))

    def write_arrays(self, name: str, values: arrays.Arrays) -> None:
        self.write(name, arrays.encode(values))

    def _at(self, name: str) -> str:
        return posixpath.join(self.path, name)
