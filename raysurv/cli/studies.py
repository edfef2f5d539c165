"""The commands that take a study, or help to write one."""

from enum import StrEnum
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated

import typer

from raysurv.cli.options import Address, Overrides, StudyFile, console, layers_of, point_to, resumable
from raysurv.errors import UserError
from raysurv.storage.locations import shown

if TYPE_CHECKING:
    from raysurv.plan import Plan, Reading
    from raysurv.study.schema import Study


class Example(StrEnum):
    breast = "breast"
    multiomics = "multiomics"
    methylation = "methylation"


def example(name: Example, folder: Path) -> None:
    """Write a cohort and its study.yaml. breast is real; the others are simulated."""
    from raysurv.examples.write import write_example

    console.print(write_example(name.value, folder))
    console.print(f"Next: raysurv run {folder / 'study.yaml'} --out {folder / 'run'}")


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

    text = draft_study(Files(clinical, layers_of(omics), gene_sets), out.parent, id, time or (), event)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with out.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UserError(
            f"{out}: cannot write a new file here ({error.strerror}). Choose another --out."
        ) from None
    console.print(f"{text}\nWrote {out}. Next: raysurv check {out}")


def check(study: StudyFile, overrides: Overrides = None) -> None:
    """Show what was read, what will run and what looks wrong. Starts no Ray."""
    loaded, reading = _read(study, overrides)
    if loaded.models or loaded.cohort.covariates:
        from raysurv.run import explanation_of

        explanation_of(_plan(loaded, reading))
    else:
        console.print("Plan: nothing yet. Add covariates, or an omics layer and a model.")


def _read(path: str, overrides: list[str] | None) -> "tuple[Study, Reading]":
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


def run(
    study: StudyFile,
    out: Annotated[str, typer.Option(help="The run folder: a path or a URI.")],
    overrides: Overrides = None,
    address: Address = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the results in the run folder.")
    ] = False,
    report: Annotated[bool, typer.Option(help="Write report.html and results.xlsx at the end.")] = True,
) -> None:
    """Search, refit and score every arm of a study. The same command resumes it."""
    plan = _plan(*_read(study, overrides))

    from raysurv.progress import Progress
    from raysurv.run import explanation_of, run_study
    from raysurv.store.run_folder import claim
    from raysurv.summary import print_results

    explanation = explanation_of(plan)
    with resumable(), claim(out, plan.study, plan.input_hashes(), overwrite=overwrite) as folder:
        console.print(f"Curves: raysurv board {quote(shown(out))}")
        with Progress(console) as progress:
            run_study(plan, folder, progress, address, explanation=explanation, report=report)
        print_results(console, plan, folder)
    point_to(out, Tables="tables", **{"Report": "report.html"} if report else {})


def models(names: Annotated[list[str] | None, typer.Argument(help="Models to show in full.")] = None) -> None:
    """List each model's parameters and default space."""
    from raysurv.catalogue import describe_models

    console.print("\n".join(describe_models(names or ())))
