"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import os
import sys
from enum import StrEnum
from pathlib import Path
from tempfile import gettempdir
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from raysurv.errors import UserError
from raysurv.startup import collect_less

if TYPE_CHECKING:
    from raysurv.plan import Plan, Reading
    from raysurv.study.schema import Study

app = typer.Typer(
    help="Search, train and evaluate deep survival models on omics data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)

StudyFile = Annotated[Path, typer.Argument(help="The study file.")]
RunPath = Annotated[Path, typer.Argument(help="The run folder.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key, such as search.trials=16."),
]


class Unit(StrEnum):
    days = "days"
    weeks = "weeks"
    months = "months"
    years = "years"


class Example(StrEnum):
    breast = "breast"
    multiomics = "multiomics"
    methylation = "methylation"


@app.command()
def example(name: Example, folder: Path) -> None:
    """Write a cohort and its study.yaml. breast is real; the others are simulated."""
    from raysurv.examples.write import write_example

    console.print(write_example(name.value, folder))
    console.print(f"Next: raysurv run {folder / 'study.yaml'} --out {folder / 'run'}")


@app.command()
def init(
    clinical: Annotated[
        list[str], typer.Option(metavar="FILE", help="A clinical table; repeat it to join several.")
    ],
    out: Annotated[Path, typer.Option(help="The study file to write.")],
    omics: Annotated[
        list[str] | None, typer.Option(metavar="NAME=FILE", help="An omics layer; may be repeated.")
    ] = None,
    gene_sets: Annotated[str | None, typer.Option(metavar="FILE", help="Gene sets, as GMT.")] = None,
    id: Annotated[str | None, typer.Option(help="The id column, if it is not found.")] = None,
    time: Annotated[list[str] | None, typer.Option(help="The time column, if it is not found.")] = None,
    event: Annotated[str | None, typer.Option(help="The event column, if it is not found.")] = None,
) -> None:
    """Draft a commented study from your own files."""
    from raysurv.draft import Files, draft_study

    text = draft_study(Files(clinical, _layers(omics), gene_sets), out.parent, id, time or (), event)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with out.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UserError(
            f"{out}: cannot write a new file here ({error.strerror}). Choose another --out."
        ) from None
    console.print(f"{text}\nWrote {out}. Next: raysurv check {out}")


def _layers(omics: list[str] | None) -> dict[str, str]:
    layers = dict(layer.partition("=")[::2] for layer in omics or ())
    if len(layers) < len(omics or ()) or not all(layers.values()):
        raise UserError(
            "--omics: write NAME=FILE, such as mrna=expression.tsv, with a new name for each layer."
        )
    return layers


@app.command()
def check(study: StudyFile, overrides: Overrides = None) -> None:
    """Show what was read, what will run and what looks wrong. Starts no Ray."""
    loaded, reading = _read(study, overrides)
    if loaded.models or loaded.cohort.covariates:
        _plan(loaded, reading)
    else:
        console.print("Plan: nothing yet. Add covariates, or an omics layer and a model.")


def _read(path: Path, overrides: list[str] | None) -> "tuple[Study, Reading]":
    from raysurv.study.load import load_study

    study = load_study(path, overrides or ())

    from raysurv.plan import read
    from raysurv.summary import describe_cohort

    reading = read(study)
    console.print("\n".join(describe_cohort(reading, study.cohort.time_unit)))
    return study, reading


def _plan(study: "Study", reading: "Reading") -> "Plan":
    from raysurv.plan import make_plan
    from raysurv.summary import describe_plan

    plan = make_plan(study, reading)
    console.print("\n".join(describe_plan(plan)))
    return plan


@app.command()
def run(
    study: StudyFile,
    out: Annotated[Path, typer.Option(help="The run folder.")],
    overrides: Overrides = None,
    address: Annotated[
        str | None, typer.Option(help="A Ray cluster to use; by default a local one starts.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the results in the run folder.")
    ] = False,
    report: Annotated[bool, typer.Option(help="Write report.html and results.xlsx at the end.")] = True,
) -> None:
    """Search, refit and score every arm of a study. The same command resumes it."""
    plan = _plan(*_read(study, overrides))

    from raysurv.progress import Progress
    from raysurv.run import run_study
    from raysurv.store.run_folder import claim
    from raysurv.summary import print_results

    with claim(out, plan.study, plan.input_hashes(), overwrite=overwrite) as folder:
        console.print(f"Curves: tensorboard --logdir {out / 'tensorboard'}")
        with Progress(console) as progress:
            run_study(plan, folder, progress, address, report=report)
        print_results(console, plan, folder)
    console.print(f"Tables: {out / 'tables'}" + f"\nReport: {out / 'report.html'}" * report)


@app.command()
def report(run: RunPath) -> None:
    """Write report.html, its figures and results.xlsx from a run folder, finished or not."""
    from raysurv.report.build import build_report
    from raysurv.store.run_folder import open_run_folder

    for gap in build_report(open_run_folder(run)).gaps:
        console.print(f"Note: {gap}")
    console.print(f"Report: {run / 'report.html'}")


@app.command()
def predict(
    run: RunPath,
    out: Annotated[Path, typer.Option(help="The table to write: .csv, .tsv, .xlsx or .parquet.")],
    clinical: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="The new clinical table; repeat it to join several."),
    ] = None,
    omics: Annotated[
        list[str] | None, typer.Option(metavar="NAME=FILE", help="A layer; may be repeated.")
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="ARM", help="The arm to use; by default best.")] = None,
    times: Annotated[
        str, typer.Option(metavar="T,T", help="Give survival at these; by default 1, 3, 5 years.")
    ] = "",
    time_unit: Annotated[
        Unit | None, typer.Option(help="Of --times and the new times; by default the run's.")
    ] = None,
    id: Annotated[str | None, typer.Option(help="The id column, if it is not as in training.")] = None,
    time: Annotated[
        list[str] | None, typer.Option(help="The time column, if it is not as in training.")
    ] = None,
    event: Annotated[str | None, typer.Option(help="The event column, if it is not as in training.")] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="cohort.KEY=VALUE", help="Any other key of the new cohort."),
    ] = None,
    fit_scaling: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Fit a reference scaling on these patients, and save it."),
    ] = None,
    scaling: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Use a saved reference scaling.")
    ] = None,
    min_features: Annotated[
        float, typer.Option(min=0, max=1, help="The share of each layer's features that must be there.")
    ] = 0.5,
    allow_outside: Annotated[
        bool, typer.Option("--allow-outside", help="Predict even for input far outside training's range.")
    ] = False,
    score: Annotated[bool, typer.Option(help="Score the predictions if there are outcomes.")] = True,
) -> None:
    """Give new patients a risk, a risk group and survival; with outcomes, validate. Starts no Ray."""
    from raysurv.predict.model import SavedModel
    from raysurv.predict.request import Request, predict
    from raysurv.store.run_folder import open_run_folder
    from raysurv.store.sheets import require_format, write_tables
    from raysurv.summary import print_table

    layers, folder = _layers(omics), open_run_folder(run)
    require_format(out)
    if out.resolve() in {
        Path(name.partition("#")[0]).resolve() for name in [*(clinical or ()), *layers.values()]
    }:
        raise UserError(f"--out {out} is one of the input files. Choose another name.")
    try:
        asked = [float(word) for word in times.replace(",", " ").split()]
    except ValueError:
        raise UserError(
            f"--times {times}: write numbers with commas between them, such as 12,36,60."
        ) from None
    columns = {key: value for key, value in {"id": id, "time": time, "event": event}.items() if value}
    request = Request(
        clinical or (), layers, columns, overrides or (), asked, time_unit and time_unit.value,
        scaling, fit_scaling, min_features, allow_outside, score,
    )  # fmt: skip
    saved = SavedModel.load(folder, model)
    found = predict(saved, folder.study, request)
    written = write_tables(
        out, {"predictions": found.table} | ({} if found.scores is None else {"scores": found.scores})
    )
    high = (found.table.risk_group == "high").sum()
    console.print(f"{saved.arm}: predicted {len(found.table)} samples, {high} of them at high risk.")
    for note in found.notes:
        console.print(f"Note: {note}")
    if found.scores is not None:
        print_table(console, "External validation, with 95% intervals", found.scores.drop(columns="model"))
    console.print(f"Wrote {' and '.join(map(str, written))}")


@app.command()
def compare(
    runs: Annotated[list[Path], typer.Argument(help="Run folders, one for each cohort.")],
    metric: Annotated[str, typer.Option(help="A metric of the scores table.")] = "c_index",
    statistics: Annotated[
        str | None, typer.Option(metavar="FILE", help="A table of run names and numbers to correlate with.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Save the tables: .xlsx, .csv, .tsv or .parquet.")] = None,
) -> None:
    """Compare arms across cohorts: mixed-effects model, ANOVA, paired tests and correlations."""
    from raysurv.results.compare import HEADINGS, compare_runs
    from raysurv.store.sheets import require_format, write_tables
    from raysurv.summary import print_table

    if out:
        require_format(out)
    found = compare_runs(runs, metric, statistics)
    for name, table in found.tables.items():
        print_table(console, HEADINGS[name], table)
    for note in found.notes:
        console.print(f"Note: {note}")
    if out:
        console.print(f"Wrote {', '.join(map(str, write_tables(out, found.tables)))}")


@app.command()
def models(names: Annotated[list[str] | None, typer.Argument(help="Models to show in full.")] = None) -> None:
    """List each model's parameters and default space."""
    from raysurv.catalogue import describe_models

    console.print("\n".join(describe_models(names or ())))


def main() -> None:
    collect_less()
    user = os.getuid() if hasattr(os, "getuid") else ""
    # matplotlib would keep its list of fonts in the home folder, which a command leaves alone.
    os.environ.setdefault("MPLCONFIGDIR", str(Path(gettempdir(), f"raysurv-fonts-{user}")))
    try:
        app(prog_name="raysurv")
    except UserError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
