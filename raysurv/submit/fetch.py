"""Copies a run to a folder of its own on this machine."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from pyarrow import fs

from raysurv.errors import UserError, some
from raysurv.storage.folder import Folder
from raysurv.storage.locations import is_uri, shown
from raysurv.store.run_folder import RunFolder, open_run_folder

_RECORD = "run.json"


def fetch_run(location: str, target: Path) -> RunFolder:
    """All of it or nothing, less the cache. The run may be going: its record is then older than its files."""
    if not is_uri(location) and not Path(location).expanduser().exists():
        raise UserError(
            f"{location} is not on this machine. If it is on the cluster's own disks, copy it with rsync or "
            "`ray rsync-down`."
        )
    source = open_run_folder(location).folder
    try:
        if target.exists() and (others := sorted(file.name for file in target.iterdir())):
            raise UserError(f"{target} holds other files ({some(others)}). Give --out a new or empty folder.")
        record, names = source.read(_RECORD), _files(source)
        target.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".fetching-", dir=target) as partial:
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(lambda name: _copy(source, name, Path(partial)), names))
            for part in Path(partial).iterdir():
                part.rename(target / part.name)
        Folder.at(target).write(_RECORD, record)  # only now is the folder a run
    except OSError as error:
        raise UserError(
            f"Cannot copy {shown(location)} to {target} ({error.strerror or error}). Check both, and try again."
        ) from None
    return open_run_folder(target)


def _files(source: Folder) -> list[PurePosixPath]:
    listed = source.filesystem.get_file_info(fs.FileSelector(source.path, recursive=True))
    names = (PurePosixPath(info.path).relative_to(source.path) for info in listed if info.is_file)
    return [
        name
        for name in names
        if name.parts[0] not in ("cache", _RECORD) and not any(part.startswith(".") for part in name.parts)
    ]


def _copy(source: Folder, name: PurePosixPath, target: Path) -> None:
    with suppress(FileNotFoundError):  # a run that is going has removed it
        content = source.read(str(name))
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).write_bytes(content)
