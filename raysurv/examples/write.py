"""Writes an example into a folder."""

from importlib.resources import files
from itertools import takewhile
from pathlib import Path

from raysurv.errors import UserError
from raysurv.examples import cohorts


def write_example(name: str, folder: Path) -> str:
    """Returns what the example is, from the comment that opens its study. Replaces no file that differs."""
    study = files("raysurv.examples").joinpath(f"{name}.yaml").read_text(encoding="utf-8")
    made = getattr(cohorts, name)() | {"study.yaml": study}
    contents = {folder / file: (x if isinstance(x, str) else x.to_csv()).encode() for file, x in made.items()}
    try:
        for path, content in contents.items():
            if path.exists() and path.read_bytes() != content:
                raise UserError(f"{path} exists and would be replaced. Choose a new folder for the example.")
        folder.mkdir(parents=True, exist_ok=True)
        for path, content in contents.items():
            path.write_bytes(content)
    except OSError as error:
        raise UserError(f"{folder}: cannot write here ({error.strerror}). Choose another folder.") from None
    return " ".join(line[2:] for line in takewhile(lambda line: line.startswith("#"), study.splitlines()))
