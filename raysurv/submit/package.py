"""The one archive that is uploaded. It becomes the working folder of the job and of its workers."""

from collections.abc import Mapping
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import yaml
from ray._private.ray_constants import DASHBOARD_CLIENT_MAX_SIZE

from raysurv.errors import UserError
from raysurv.submit.inputs import Inputs

STUDY = "study.yaml"
LIMIT = DASHBOARD_CLIENT_MAX_SIZE  # bytes: the largest request that Ray's dashboard takes


def write_package(target: Path, inputs: Inputs, code: Mapping[str, Path]) -> None:
    """The same files give the same bytes, so that Ray skips an upload that it already has."""
    files = {**code, **inputs.files}
    with target.open("wb") as stream, ZipFile(stream, "w") as archive:
        archive.writestr(_entry(STUDY), yaml.safe_dump(inputs.study, sort_keys=False))
        for folder in sorted(inputs.folders):
            archive.mkdir(folder, 0o700)
        for place, file in sorted(files.items()):
            try:
                with file.open("rb") as source, archive.open(_entry(place), "w", force_zip64=True) as entry:
                    while chunk := source.read(1 << 22):
                        entry.write(chunk)
                        _require_room(stream.tell(), files)
            except OSError as error:
                raise UserError(
                    f"{file}: it cannot be packed ({error.strerror}). Allow reading it, or make room in "
                    f"{target.parent.parent}."
                ) from None
    _require_room(target.stat().st_size, files)


def _entry(place: str) -> ZipInfo:
    entry = ZipInfo(place)
    entry.compress_type = ZIP_DEFLATED
    return entry


def _require_room(size: int, files: Mapping[str, Path]) -> None:
    if size >= LIMIT:
        largest = max(files.values(), key=lambda file: file.stat().st_size)
        raise UserError(
            f"The upload is over Ray's limit of {LIMIT / 2**20:.0f} MiB after compression; {largest.name} has "
            f"{largest.stat().st_size / 2**20:,.0f} MiB before it. Copy the data to storage that the cluster reads, "
            "and give --set cohort.root=URI in place of --upload-data."
        )
