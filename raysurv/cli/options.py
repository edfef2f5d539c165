"""What the commands share."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer
from rich.console import Console

from raysurv.errors import UserError
from raysurv.storage.locations import shown, within

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)

StudyFile = Annotated[str, typer.Argument(help="The study file: a path or a URI.")]
RunPath = Annotated[str, typer.Argument(help="The run folder: a path or a URI.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key, such as search.trials=16."),
]
Address = Annotated[str | None, typer.Option(help="A Ray cluster to use; by default a local one starts.")]


def layers_of(omics: list[str] | None) -> dict[str, str]:
    layers = dict(layer.partition("=")[::2] for layer in omics or ())
    if len(layers) < len(omics or ()) or not all(layers.values()):
        raise UserError(
            "--omics: write NAME=FILE, such as mrna=expression.tsv, with a new name for each layer."
        )
    return layers


def point_to(run: str, **parts: str) -> None:
    """Prints where each of a run's `parts` is, under its key."""
    for heading, name in parts.items():
        console.print(f"{heading}: {shown(within(run, name))}")


@contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print("Interrupted. Finished work is kept, and the same command goes on from there.", file=sys.stderr)
        raise
