"""raysurv from Python: run a study, open a run, and load a model. docs/python.md has examples."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd
from rich.console import Console

from raysurv.errors import UserError, nearest
from raysurv.results.gather import Results
from raysurv.storage.folder import Folder
from raysurv.storage.locations import Location, absolute, is_uri, shown, within
from raysurv.store.run_folder import RunFolder, claim, open_run_folder
from raysurv.study.load import load_study, make_study
from raysurv.study.schema import Study
from raysurv.tables.frames import with_files

if TYPE_CHECKING:
    import shap

    from raysurv.predict.model import SavedModel
    from raysurv.predict.request import Prediction

Data: TypeAlias = pd.DataFrame | Location

_FRAMES = ".inputs"  # under the run folder


def run_study(
    study: Mapping[str, Any] | Location,
    out: Location,
    *,
    address: str | None = None,
    overwrite: bool = False,
    report: bool = True,
    quiet: bool = False,
) -> "Run":
    """`raysurv run`. study: a file, or its keys as a dict, in which a DataFrame may stand for any table's file."""
    from raysurv import run
    from raysurv.plan import make_plan
    from raysurv.progress import Progress
    from raysurv.summary import describe_cohort, describe_plan, print_results

    out, console = absolute(out), _console(quiet)
    frames, stored = within(out, _FRAMES), Folder.at(out) / _FRAMES
    unneeded, claimed = set[str](), False
    before = set(stored.names())
    try:
        if isinstance(study, Mapping):
            loaded = make_study(with_files(study, frames), Path(), "The study")
        else:
            loaded = load_study(study)
        plan = make_plan(loaded)
        console.print(
            "\n".join([*describe_cohort(plan.reading, loaded.cohort.time_unit), *describe_plan(plan)])
        )
        hashes, explanation = plan.input_hashes(), run.explanation_of(plan)
        with claim(out, loaded, hashes, overwrite=overwrite) as folder:
            unneeded, claimed = {name for name in before if within(frames, name) not in hashes}, True
            with Progress(console) as progress:
                run.run_study(plan, folder, progress, address, explanation=explanation, report=report)
            print_results(console, plan, folder)
    finally:
        for name in unneeded if claimed else set(stored.names()) - before:
            stored.remove(name)
        if not stored.names():
            Folder.at(out).remove(_FRAMES)
    return open_run(out)


def _console(quiet: bool) -> Console:
    return Console(markup=False, highlight=False, emoji=False, quiet=quiet)


def _typed(location: Location) -> Path | str:
    return str(location) if is_uri(location) else Path(location)


def open_run(path: Location) -> "Run":
    """A run folder as it is now, finished or not."""
    return Run(_typed(path), open_run_folder(path))


def load_model(path: Location, arm: str | None = None) -> "Predictor":
    """An arm's model on all patients; by default `best`'s."""
    return open_run(path).model(arm)


@dataclass(frozen=True, repr=False)
class Run:
    path: Path | str  # a URI is text
    _folder: RunFolder

    def __repr__(self) -> str:
        return f"Run({shown(self.path)!r}{'' if self.finished else ', unfinished'})"

    @cached_property
    def _results(self) -> Results:
        return Results.of(self._folder)

    @property
    def finished(self) -> bool:
        return self._folder.record["finished"]

    @property
    def study(self) -> Study:
        return self._folder.study

    @property
    def tables(self) -> list[str]:
        return sorted(self._results.tables)

    @property
    def gaps(self) -> list[str]:
        """What an old or unfinished run lacks."""
        return self._results.gaps

    @property
    def answer(self) -> str:
        """The words with which the report opens."""
        from raysurv.results import verdict

        results = self._results
        sentences = (
            verdict.score_sentence(results),
            *verdict.findings(results),
            *verdict.choice_sentences(results),
        )
        return " ".join([*results.gaps, *sentences])

    def table(self, name: str) -> pd.DataFrame:
        if name not in self.tables:
            raise UserError(
                " ".join([f'{self.path} has no table "{name}".', nearest(name, self.tables), *self.gaps])
            )
        return self._results[name].copy()

    def model(self, arm: str | None = None) -> "Predictor":
        from raysurv.predict.model import SavedModel

        return Predictor(SavedModel.load(self._folder, arm), self.study)

    def explain(self, *, address: str | None = None, quiet: bool = False, **settings: Any) -> "Run":
        """`raysurv explain`. settings: the keys of `explain`. Returns the run with its new tables."""
        from raysurv.explain.run import explain_run

        overrides = [f"explain.{key}={json.dumps(value, default=str)}" for key, value in settings.items()]
        explain_run(self.path, overrides, address, _console(quiet))
        return open_run(self.path)

    def shap(
        self, arm: str, method: str = "kernel_shap", background: str = "training", split: int | None = None
    ) -> "shap.Explanation":
        """The Shapley values of the held-out patients, for shap's plots."""
        from raysurv.explain.results import load_explanation

        return load_explanation(self.path, arm, method, background, split)

    def report(self) -> Path | str:
        """Writes the report again, and returns where it is."""
        from raysurv.report.build import build_report

        build_report(self._folder)
        return _typed(within(self.path, "report.html"))


@dataclass(frozen=True, repr=False)
class Predictor:
    _model: "SavedModel"
    _study: Study

    def __repr__(self) -> str:
        return f"Predictor({self.arm!r})"

    @property
    def arm(self) -> str:
        return self._model.arm

    @property
    def features(self) -> dict[str, list[str]]:
        """What the model uses of each layer, and under "clinical" its covariates."""
        used = {name: names.tolist() for name, names in self._model.used.items()}
        return used | (
            {"clinical": list(self._model.expected.numeric)} if self._model.expected.numeric else {}
        )

    def predict(
        self,
        clinical: Data | Sequence[Data] | None = None,
        omics: Mapping[str, Data] | None = None,
        *,
        times: Sequence[float] = (),
        time_unit: str | None = None,
        scaling: Location | None = None,
        fit_scaling: Location | None = None,
        min_features: float | None = None,
        allow_outside: bool = False,
        score: bool = True,
        **columns: Any,
    ) -> "Prediction":
        """`raysurv predict`. columns: keys of `cohort` that differ from training's, such as id, time and event."""
        from raysurv.predict.guards import FEWEST_FEATURES
        from raysurv.predict.request import Request, predict

        listed = [] if clinical is None else clinical if isinstance(clinical, list | tuple) else [clinical]
        with TemporaryDirectory(prefix="raysurv-") as folder:
            files = with_files({"clinical": listed, "omics": omics or {}}, Path(folder))
            request = Request(
                **files,
                columns=columns,
                times=list(times),
                time_unit=time_unit,
                scaling=Path(scaling) if scaling else None,
                fit_scaling=Path(fit_scaling) if fit_scaling else None,
                min_features=FEWEST_FEATURES if min_features is None else min_features,
                allow_outside=allow_outside,
                score=score,
            )
            return predict(self._model, self._study, request)
