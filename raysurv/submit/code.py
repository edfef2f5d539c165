"""The code that a job needs: raysurv itself, and the user's own models with what they import."""

import ast
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec, resolve_name
from pathlib import Path

import raysurv
from raysurv.models.registry import MODELS
from raysurv.study.schema import Study


def package_files() -> dict[str, Path]:
    """raysurv as it runs here, from a wheel or a checkout, by each file's place in the upload."""
    folder = Path(raysurv.__file__).parent
    files = {file.relative_to(folder.parent): file for file in folder.rglob("*") if file.is_file()}
    return {
        place.as_posix(): file
        for place, file in files.items()
        if not any(part.startswith((".", "__pycache__")) for part in place.parts)
    }


def model_files(study: Study) -> dict[str, Path]:
    """Follows import statements, those in functions too. What is installed is left for the cluster to have."""
    todo = [entry.model.replace(":", ".") for entry in study.models if entry.model not in MODELS]
    files: dict[str, Path] = {}
    while todo:
        for place, file in _own_files(todo.pop()):
            if place.as_posix() not in files:
                files[place.as_posix()] = file
                todo += _imports(file, package=".".join(place.parent.parts))
    return files


def _own_files(name: str) -> Iterator[tuple[Path, Path]]:
    """The files that importing `name` runs, without running any. Its last part may be a class."""
    parts = name.split(".")
    spec = None if parts[0] in ("raysurv", "__main__", *sys.stdlib_module_names) else find_spec(parts[0])
    if not spec:
        return
    for location in spec.submodule_search_locations or filter(None, [spec.origin]):
        if {"site-packages", "dist-packages"} & set(Path(location).parts):
            continue
        for depth in range(1, len(parts) + 1):
            for place in (Path(*parts[:depth], "__init__.py"), Path(*parts[:depth]).with_suffix(".py")):
                if (file := Path(location).parent / place).is_file():
                    yield place, file


def _imports(file: Path, package: str) -> Iterator[str]:
    with suppress(SyntaxError):  # if the file is ever imported, Python will say so
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    module = resolve_name("." * node.level + (node.module or ""), package)
                    yield from (f"{module}.{alias.name}" for alias in node.names)
