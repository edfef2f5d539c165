"""An input file, on a local disk or behind a URI."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

import pyarrow as pa
from pyarrow import fs

from raysurv.errors import UserError
from raysurv.storage.locations import is_uri, shown, within


@dataclass(frozen=True)
class Source:
    """`name` is the file as the study writes it, and as messages show it."""

    name: str
    filesystem: fs.FileSystem
    path: str
    size: int
    sheet: str = ""

    @classmethod
    def find(cls, root: str, name: str) -> Self:
        file, sheet = (
            found.groups() if (found := re.fullmatch(r"(?i)(.*\.xls[xm])#(.+)", name)) else (name, "")
        )
        try:
            if is_uri(location := within(root, file)):
                filesystem, path = fs.FileSystem.from_uri(location)
            else:
                location = path = Path(location).absolute().as_posix()
                filesystem = fs.LocalFileSystem()
            info = filesystem.get_file_info(path)
        except (OSError, ImportError, ValueError, pa.ArrowException) as error:
            raise UserError(
                f"{name}: it cannot be reached ({error}). Check the address, or download it."
            ) from None
        if not info.is_file:
            raise UserError(
                f"{name}: there is no file at {shown(location)}. Paths start from cohort.root, which is the study "
                "file's folder unless set."
            )
        return cls(name, filesystem, path, info.size, sheet)

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.path).suffix.lower()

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
