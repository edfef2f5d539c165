"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import gettempdir

import typer

from raysurv.cli.board import board
from raysurv.cli.jobs import fetch, logs, status, stop, submit
from raysurv.cli.runs import compare, explain, predict, report
from raysurv.cli.studies import check, example, init, models, run
from raysurv.errors import UserError
from raysurv.startup import collect_less

_INTERRUPTED = 130

app = typer.Typer(
    help="Search, train and evaluate deep survival models on omics data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
_COMMANDS: list[Callable[..., None]] = [example, init, check, run, explain, report, predict, compare, models]
_COMMANDS += [board, submit, status, logs, stop, fetch]
for command in _COMMANDS:
    app.command()(command)


def main() -> None:
    collect_less()
    user = os.getuid() if hasattr(os, "getuid") else ""
    # matplotlib would keep its list of fonts in the home folder, which a command leaves alone.
    os.environ.setdefault("MPLCONFIGDIR", str(Path(gettempdir(), f"raysurv-fonts-{user}")))
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"  # a late call of Ray's must not start one on all interfaces
    try:
        app(prog_name="raysurv")
    except UserError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    except SystemExit as ending:
        if ending.code == _INTERRUPTED:  # all is cleaned up, and Ray's leftover threads would only complain
            sys.stdout.flush()
            os._exit(_INTERRUPTED)
        raise
