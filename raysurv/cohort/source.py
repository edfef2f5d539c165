"""An input file, on a local disk or behind a URI."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pyarrow as pa
from pyarrow import fs

from raysurv.errors import UserError


@dataclass(frozen=True)
class Source:
    """`name` is the file as the study writes it, and as messages show it."""

    name: str
    filesystem: fs.FileSystem
    path: str

    @classmethod
    def find(cls, root: str, name: str) -> Self:
        location = name if "://" in name else f"{root}/{name}" if "://" in root else str(Path(root, name))
        try:
            filesystem, path = (
                fs.FileSystem.from_uri(location) if "://" in location else (fs.LocalFileSystem(), location)
            )
            found = filesystem.get_file_info(path).is_file
        except (OSError, pa.ArrowException) as error:
            raise UserError(f"{name}: cannot reach {location} ({error}). Check the address.") from None
        if not found:
            raise UserError(
                f"{name}: there is no file at {location}. Paths start from cohort.root, which is the study "
                "file's folder unless set."
            )
        return cls(name, filesystem, path)

    def stream(self) -> pa.NativeFile:
        """The content from the start, decompressed if the name ends in .gz."""
        return self.filesystem.open_input_stream(self.path)

    def file(self) -> pa.NativeFile:
        """The stored bytes, for random access."""
        return self.filesystem.open_input_file(self.path)

    def sha256(self) -> str:
        hashed = hashlib.sha256()
        with self.file() as file:
            while chunk := file.read(1 << 22):
                hashed.update(chunk)
        return hashed.hexdigest()
