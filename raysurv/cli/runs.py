"""The commands that take a run folder."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from raysurv.cli.options import Address, Overrides, RunPath, console, layers_of, point_to, resumable
from raysurv.errors import UserError


class Unit(StrEnum):
    days = "days"
    weeks = "weeks"
    months = "months"
    years = "years"


def explain(
    run: RunPath,
    method: Annotated[
        list[str] | None,
        typer.Option(help="kernel_shap, permutation, deep_shap, tree_shap or univariate; may be repeated."),
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="ARM", help="By default every arm; may be repeated.")
    ] = None,
    background: Annotated[
        list[str] | None, typer.Option(help="training, low_risk, reference or matched; may be repeated.")
    ] = None,
    overrides: Overrides = None,
    address: Address = None,
) -> None:
    """Find the features and gene sets behind a run's risks. Nothing is trained again."""
    from raysurv.explain.run import explain_run

    options = {"methods": method, "models": model, "backgrounds": background}
    chosen = [f"explain.{key}={json.dumps(values)}" for key, values in options.items() if values]
    with resumable():
        explain_run(run, [*chosen, *(overrides or ())], address, console)
    point_to(run, Tables="tables", Report="report.html")


def report(run: RunPath) -> None:
    """Write report.html, its figures and results.xlsx from a run folder, finished or not."""
    from raysurv.report.build import build_report
    from raysurv.store.run_folder import open_run_folder

    for gap in build_report(open_run_folder(run)).gaps:
        console.print(f"Note: {gap}")
    point_to(run, Report="report.html")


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

    layers, folder = layers_of(omics), open_run_folder(run)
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


def compare(
    runs: Annotated[list[str], typer.Argument(help="Run folders, one for each cohort.")],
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
