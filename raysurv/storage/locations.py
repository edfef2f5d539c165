"""A location is a local path or a `pyarrow.fs` URI, whose options follow a question mark."""

import re
from os import PathLike
from pathlib import Path
from urllib.parse import quote

Location = str | PathLike[str]


def is_uri(location: Location) -> bool:
    return "://" in str(location)


def absolute(location: Location) -> str:
    return str(location) if is_uri(location) else Path(location).expanduser().resolve().as_posix()


def within(folder: Location, name: str) -> str:
    """Where `name` leads from `folder`. It may be absolute, or a URI itself."""
    if is_uri(name):
        return name
    if not is_uri(folder):
        return Path(folder, Path(name).expanduser()).as_posix()
    base, mark, options = str(folder).partition("?")
    store, parts = re.split(r"(?<=[^:/])/|(?<=://)/|$", base, maxsplit=1)
    kept: list[str] = []
    for part in f"{parts}/{quote(name)}".split("/"):
        kept = kept[:-1] if part == ".." else kept if part in ("", ".") else [*kept, part]
    return f"{store}/{'/'.join(kept)}{mark}{options}"


def parent(location: Location) -> str:
    return within(location, "..") if is_uri(location) else str(Path(location).parent)


def shown(location: Location) -> str:
    """Without any password."""
    return re.sub(r"(?<=://)([^/:@]+):[^@]+@", r"\1:***@", str(location))
