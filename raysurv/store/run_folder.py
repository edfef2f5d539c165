"""The run folder: which study it belongs to, and whether that study has finished."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from io import BytesIO
from typing import Any

import pandas as pd
import yaml

from raysurv import __version__
from raysurv.errors import UserError, some
from raysurv.splits.folds import label
from raysurv.storage.folder import Folder
from raysurv.storage.locations import Location, shown
from raysurv.storage.lock import locked
from raysurv.store.changes import change_from, grown, identity_of
from raysurv.study.schema import Study

FORMAT_VERSION = 2
FIGURE_MARK = "raysurv-figure"  # begins the id of a figure that a report drew

_RESULTS = (
    *("cache", "search", "models", "tables", "tensorboard", "study.yaml"),
    *("explain", "scalings", "report.html", "results.xlsx"),
)
_PACKAGES = ("torch", "ray", "numpy", "pandas", "scipy", "scikit-survival", "optuna")
_REMEDY = "Choose another --out, or add --overwrite to replace its results."


@dataclass(frozen=True)
class RunFolder:
    folder: Folder

    @property
    def record(self) -> dict[str, Any]:
        return self.folder.read_json("run.json")

    @property
    def study(self) -> Study:
        return Study.model_validate(yaml.safe_load(self.folder.read("study.yaml")))

    def table_names(self) -> list[str]:
        names = (self.folder / "tables").names()
        return [name.removesuffix(".parquet") for name in names if name.endswith(".parquet")]

    def remove_figures(self) -> None:
        """Leaves any that the user has put there."""
        figures = self.folder / "figures"
        for name in figures.names():
            if name.endswith(".svg") and f'id="{FIGURE_MARK}-{name[:-4]}"'.encode() in figures.read(name):
                figures.remove(name)

    def remove_model(self, arm: str, split: int) -> None:
        """With whatever explains it."""
        folders = [self.folder / "models" / arm]
        for method in (self.folder / "explain").names():
            own = self.folder / "explain" / method / arm
            folders += [own / background for background in own.names()]
        for folder in folders:
            for name in folder.names():
                if name.startswith(f"{label(split)}."):
                    folder.remove(name)

    def update(self, **entries: Any) -> None:
        self.folder.write_json("run.json", self.record | entries, indent=1)

    def table(self, name: str) -> pd.DataFrame:
        return pd.read_parquet(BytesIO(self.folder.read(f"tables/{name}.parquet")))

    def write_table(self, name: str, table: pd.DataFrame) -> None:
        self.folder.write(f"tables/{name}.parquet", table.to_parquet(index=False))


def search_file(arm: str, split: int) -> str:
    return f"search/{arm}/{label(split)}.json"


def open_run_folder(location: Location) -> RunFolder:
    """For reading. The run may be unfinished, or still going."""
    run, path = RunFolder(Folder.at(location)), shown(location)
    try:
        found = _is_run(run) and run.folder.exists("study.yaml")
    except OSError as error:
        raise UserError(f"{path}: it cannot be read ({error}). Check the address and your access.") from None
    if not found:
        raise UserError(
            f"{path} is not a run: it needs run.json and study.yaml. Give the --out of a `raysurv run`."
        )
    if run.record["format_version"] > FORMAT_VERSION:
        raise UserError(f"{path} was written by a later version of raysurv. Upgrade raysurv to open it.")
    return run


@contextmanager
def claim(
    location: Location, study: Study, hashes: Mapping[str, str], *, overwrite: bool
) -> Iterator[RunFolder]:
    """The folder for this study and these inputs, new or to be resumed, locked against a second run."""
    run, out = RunFolder(Folder.at(location)), shown(location)
    with ExitStack() as lock:
        try:
            if (names := run.folder.names()) and not _is_run(run):
                raise UserError(f"{out} holds other files ({some(names)}). Give --out a new or empty folder.")
            lock.enter_context(locked(run.folder, out))
        except OSError as error:
            raise UserError(
                f"{out}: cannot write a run here ({error.strerror or error}). Choose another --out."
            ) from None
        change = _change(run.record, study, hashes, may_grow=True) if _is_run(run) else None
        if change and not overwrite and _holds_results(run):
            raise UserError(f"{out} holds a run of a different study: {change}. {_REMEDY}")
        if change or overwrite or not _is_run(run):
            if _is_run(run):
                run.update(finished=False, study=None)  # so that a half-emptied folder is never resumed
            for name in _RESULTS:
                run.folder.remove(name)
            run.remove_figures()
            packages = {"raysurv": __version__} | {name: version(name) for name in _PACKAGES}
            record = {
                "format_version": FORMAT_VERSION,
                "finished": False,
                "packages": packages,
                "devices": [],
            }
            run.folder.write_json(
                "run.json", record | {"input_hashes": hashes, "study": identity_of(study)}, indent=1
            )
        _go_on(run, study, hashes)
        saved = run.study if run.folder.exists("study.yaml") else None
        if not saved or _lasting(saved) != _lasting(study):
            written = study.model_dump(mode="json", exclude_none=True)
            run.folder.write(
                "study.yaml", yaml.safe_dump(written, sort_keys=False, allow_unicode=True).encode()
            )
        yield run


@contextmanager
def reopen(location: Location, study: Study, hashes: Mapping[str, str]) -> Iterator[RunFolder]:
    """A finished run whose study and input files are still these, locked against a second command."""
    run, out = open_run_folder(location), shown(location)
    if not run.record["finished"]:
        raise UserError(f"{out} holds no finished run. Finish it with `raysurv run` first.")
    if change := _change(run.record, study, hashes, may_grow=False):
        raise UserError(
            f"{out} was trained on another study or other files: {change}. Restore them, or run it again."
        )
    with claim(location, study, hashes, overwrite=False):
        yield run


def _lasting(study: Study) -> tuple:
    """What later commands take from the run's own copy of the study."""
    return identity_of(study), study.evaluate, study.cohort.root, study.resources.minutes


def _is_run(run: RunFolder) -> bool:
    try:
        return run.folder.exists("run.json") and {"format_version", "input_hashes"} <= set(run.record)
    except (FileNotFoundError, ValueError, TypeError):
        return False


def _holds_results(run: RunFolder) -> bool:
    return any((run.folder / name).names() for name in ("cache/packs", "search", "models"))


def _change(record: dict[str, Any], study: Study, hashes: Mapping[str, str], *, may_grow: bool) -> str | None:
    if record["format_version"] > FORMAT_VERSION:
        return "a later version of raysurv wrote it"
    # Keys that were added since the run began take their defaults.
    if not (began := record["study"] and Study.model_validate(record["study"])):
        return "it was being overwritten"
    if difference := change_from(grown(began, study) if may_grow else began, study):
        return difference
    changed = [name for name, value in hashes.items() if record["input_hashes"].get(name, value) != value]
    return f"the content of {some(changed)} has changed" if changed else None


def _go_on(run: RunFolder, study: Study, hashes: Mapping[str, str]) -> None:
    """Opens a run again if its study has grown, or if it ran out of time and is now given another amount."""
    record = run.record
    began, cut = Study.model_validate(record["study"]), record.get("cut_short")
    if change_from(began, study) or (cut and cut["minutes"] != study.resources.minutes):
        earlier = sorted({*record.get("earlier_trials", ()), began.search.goal})
        run.update(
            finished=False,
            study=identity_of(study),
            input_hashes=hashes,
            earlier_trials=earlier,
            cut_short=None,
        )
