"""The data files that are uploaded with a job, and the study that finds them there."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from raysurv.storage.locations import is_uri, within
from raysurv.study.files import file_names, renamed
from raysurv.study.schema import Study
from raysurv.tables.source import Source

_FOLDER = "raysurv-data"  # no module can have this name


@dataclass(frozen=True)
class Inputs:
    """study: as the job reads it. files: what is uploaded, by its place there. folders: places that must exist."""

    study: dict
    files: dict[str, Path]
    folders: set[str]

    @classmethod
    def shared(cls, study: Study) -> "Inputs":
        return cls(renamed(study, str), {}, set())

    @classmethod
    def uploaded(cls, study: Study) -> "Inputs":
        """Relative names are kept, as a run knows its inputs by them. Files behind a URI stay there."""
        root = study.cohort.root
        found = {
            name: Source.find(root, name) for name in file_names(study) if not is_uri(within(root, name))
        }
        if not found:
            return cls.shared(study)

        def relative(name: str) -> str:
            if name not in found or not re.match(r"[~/\\]|[A-Za-z]:", name):
                return name
            return Path(os.path.relpath(within(root, name), root)).as_posix()

        # A name may pass through other folders on its way, as ../raw/clinical.csv does.
        passed = {
            os.path.normpath(Path(root, folder)) for name in found for folder in Path(relative(name)).parents
        }
        top = os.path.commonpath(passed)

        def place(path: str) -> str:
            return Path(_FOLDER, os.path.relpath(path, top)).as_posix()

        written = renamed(study, relative)
        written["cohort"]["root"] = place(root)
        files = {place(source.path): Path(source.path) for source in found.values()}
        return cls(written, files, set(map(place, passed)))
