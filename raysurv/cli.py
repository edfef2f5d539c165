"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from raysurv.errors import UserError
from raysurv.startup import collect_less

if TYPE_CHECKING:
    from raysurv.explain.run import Explanation
    from raysurv.plan import Plan, Reading
    from raysurv.store.run_folder import RunFolder
    from raysurv.study.schema import Study

app = typer.Typer(
    help="Search, train and evaluate deep survival models on omics data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)

StudyFile = Annotated[Path, typer.Argument(help="The study file.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key, such as search.trials=16."),
]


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

    layers = dict(layer.partition("=")[::2] for layer in omics or ())
    if len(layers) < len(omics or ()) or not all(layers.values()):
        raise UserError(
            "--omics: write NAME=FILE, such as mrna=expression.tsv, with a new name for each layer."
        )
    text = draft_study(Files(clinical, layers, gene_sets), out.parent, id, time or (), event)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with out.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UserError(
            f"{out}: cannot write a new file here ({error.strerror}). Choose another --out."
        ) from None
    console.print(f"{text}\nWrote {out}. Next: raysurv check {out}")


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
) -> None:
    """Search, refit and score every arm of a study. The same command resumes it."""
    plan = _plan(*_read(study, overrides))

    from raysurv.progress import Progress
    from raysurv.run import run_study
    from raysurv.store.run_folder import claim
    from raysurv.summary import print_results

    explanation = None
    if plan.study.explain:
        from raysurv.explain.run import Explanation

        explanation = Explanation(plan, plan.study.explain)
    with claim(out, plan.study, plan.input_hashes(), overwrite=overwrite) as folder:
        console.print(f"Curves: tensorboard --logdir {out / 'tensorboard'}")
        with Progress(console) as progress:
            run_study(plan, folder, progress, address)
        print_results(console, plan, folder)
        if explanation:
            _explain(explanation, folder, address)
    console.print(f"Tables: {out / 'tables'}")


@app.command()
def explain(
    run: Annotated[Path, typer.Argument(help="A finished run folder.")],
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
    address: Annotated[
        str | None, typer.Option(help="A Ray cluster to use; by default a local one starts.")
    ] = None,
) -> None:
    """Find the features and gene sets behind a run's risks. Nothing is trained again."""
    import json

    if not (run / "study.yaml").is_file():
        raise UserError(f"{run} is not a run folder. Give the --out of a `raysurv run`.")
    options = {"methods": method, "models": model, "backgrounds": background}
    chosen = [f"explain.{key}={json.dumps(values)}" for key, values in options.items() if values]
    study, reading = _read(run / "study.yaml", [*chosen, *(overrides or ())])

    from raysurv.explain.run import Explanation
    from raysurv.plan import make_plan
    from raysurv.store.run_folder import reopen
    from raysurv.study.schema import ExplainSpec

    plan = make_plan(study, reading)
    explanation = Explanation(plan, study.explain or ExplainSpec())
    with reopen(run, study, plan.input_hashes()) as folder:
        _explain(explanation, folder, address)
    console.print(f"Tables: {run / 'tables'}")


def _explain(explanation: "Explanation", folder: "RunFolder", address: str | None) -> None:
    from raysurv.explain.summary import describe_explanation
    from raysurv.progress import Progress

    with Progress(console) as progress:
        explanation.run(folder, progress, address, console.print)
    console.print("\n".join(describe_explanation(folder)))


@app.command()
def models(names: Annotated[list[str] | None, typer.Argument(help="Models to show in full.")] = None) -> None:
    """List each model's parameters and default space."""
    from raysurv.catalogue import describe_models

    console.print("\n".join(describe_models(names or ())))


def main() -> None:
    collect_less()
    try:
        app(prog_name="raysurv")
    except UserError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
