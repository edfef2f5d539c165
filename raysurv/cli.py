"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from raysurv.errors import UserError
from raysurv.startup import collect_less

app = typer.Typer(
    help="Search, train and evaluate deep survival models on omics data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
console = Console(markup=False, highlight=False, emoji=False)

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

    console.print(write_example(name.value, folder), soft_wrap=True)
    console.print(f"Next: raysurv run {folder / 'study.yaml'} --out {folder / 'run'}", soft_wrap=True)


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
    from raysurv.study.load import load_study

    loaded = load_study(study, overrides or ())

    from raysurv.plan import make_plan
    from raysurv.progress import Progress
    from raysurv.run import run_study
    from raysurv.store.run_folder import claim
    from raysurv.summary import print_results

    plan = make_plan(loaded)
    with claim(out, loaded, plan.input_hashes(), overwrite=overwrite) as folder:
        console.print(f"Curves: tensorboard --logdir {out / 'tensorboard'}", soft_wrap=True)
        with Progress(console) as progress:
            run_study(plan, folder, progress, address)
        print_results(console, plan, folder)
    console.print(f"Tables: {out / 'tables'}", soft_wrap=True)


def main() -> None:
    collect_less()
    try:
        app(prog_name="raysurv")
    except UserError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
