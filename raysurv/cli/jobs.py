"""The commands for jobs on a cluster."""

from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated

import typer

from raysurv.cli.options import Overrides, StudyFile, console, point_to
from raysurv.errors import UserError

if TYPE_CHECKING:
    from raysurv.submit.jobs import Job, Jobs

_URL = typer.Option(
    metavar="URL",
    envvar="RAY_API_SERVER_ADDRESS",
    help="The cluster's dashboard, such as http://127.0.0.1:8265.",
)
Url = Annotated[str, _URL]
JobName = Annotated[str, typer.Argument(help="The job's name, as submit and status print it.")]


def submit(
    study: StudyFile,
    address: Url,
    out: Annotated[
        str, typer.Option(help="The run folder: a URI, or an absolute path that all nodes share.")
    ],
    overrides: Overrides = None,
    upload_data: Annotated[
        bool, typer.Option("--upload-data", help="Upload the data files that the study names.")
    ] = False,
    read_data: Annotated[
        bool, typer.Option(help="Read the data here to check it, if it is in reach.")
    ] = True,
    detach: Annotated[bool, typer.Option("--detach", help="Return once the job is submitted.")] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the results in the run folder.")
    ] = False,
    report: Annotated[bool, typer.Option(help="Write report.html and results.xlsx at the end.")] = True,
) -> None:
    """Check a study, then run it as a job on a Ray cluster. The same command resumes it."""
    from raysurv.study.load import load_study

    loaded = load_study(study, overrides or ())

    from raysurv.submit.send import send

    flags = ["--overwrite"] * overwrite + ["--no-report"] * (not report)
    jobs, name = send(
        loaded, address, out, flags, console.print, upload_data=upload_data, read_data=read_data
    )
    console.print(f"Submitted {name}.")
    _offer(jobs, name) if detach else _follow(jobs, name)


def status(
    address: Url, job: Annotated[str | None, typer.Argument(help="A job's name; by default all.")] = None
) -> None:
    """Show the state of a job, or list the cluster's jobs."""
    from raysurv.submit.jobs import Jobs

    jobs = Jobs(address)
    if job is None:
        console.print("\n".join(map(_summary, jobs.all())) or f"{jobs.shown} has no jobs.")
        return
    found = jobs.job(job)
    console.print(_summary(found))
    if latest := found.cause or jobs.get_job_logs(found.name).strip().rpartition("\n")[2]:
        console.print(latest)


def logs(
    job: JobName,
    address: Url,
    follow: Annotated[
        bool, typer.Option("--follow", help="Go on until the job ends, and exit with its status.")
    ] = False,
) -> None:
    """Print a job's log."""
    from raysurv.submit.jobs import Jobs

    jobs = Jobs(address)
    name = jobs.job(job).name
    _follow(jobs, name) if follow else _show(jobs.get_job_logs(name))


def stop(job: JobName, address: Url) -> None:
    """Stop a job. Its finished work is kept, and submitting it again resumes the run."""
    from raysurv.submit.jobs import Jobs

    console.print(_summary(Jobs(address).stop(job)))


def fetch(
    run: Annotated[str, typer.Argument(help="A run folder's URI, or with --address a job's name.")],
    out: Annotated[Path, typer.Option(help="A new or empty folder.")],
    address: Annotated[str | None, _URL] = None,
) -> None:
    """Copy a run from the cluster's storage to this machine, finished or not."""
    from raysurv.submit.fetch import fetch_run

    fetched = fetch_run(run if "/" in run else _run_of(run, address), out)
    if not fetched.record["finished"]:
        console.print(
            f"Note: the run has not finished. `raysurv report {quote(str(out))}` shows what it has."
        )
    parts = {"Tables": "tables", "Report": "report.html"}
    point_to(str(out), **{heading: name for heading, name in parts.items() if fetched.folder.exists(name)})


def _run_of(job: str, address: str | None) -> str:
    from raysurv.submit.jobs import Jobs

    if not address:
        raise UserError(
            f'To fetch the job "{job}", add --address. Or give its run folder\'s URI or full path.'
        )
    if run := Jobs(address).job(job).run:
        return run
    raise UserError(f"{job} did not come from `raysurv submit`, so its run folder is unknown. Give its URI.")


def _follow(jobs: "Jobs", name: str) -> None:
    try:
        job = jobs.follow(name, _show)
    except KeyboardInterrupt:
        console.print(f"\n{name} goes on.")
        _offer(jobs, name)
        raise typer.Exit(130) from None
    except UserError as error:
        raise UserError(f"{error} {name} may still be running: see `raysurv status`.") from None
    console.print(f"{name} {job.state}. {job.cause or ''}".strip())
    raise typer.Exit(job.exit_status)


def _offer(jobs: "Jobs", name: str) -> None:
    for command in ("logs --follow", "stop", "fetch --out FOLDER"):
        console.print(f"  raysurv {command} {quote(name)} --address {quote(jobs.shown)}")


def _show(log: str) -> None:
    typer.echo(log, nl=False)


def _summary(job: "Job") -> str:
    return f"{job.name}  {job.started:%Y-%m-%d %H:%M}  {job.duration}  {job.state}  {job.run or ''}".strip()
