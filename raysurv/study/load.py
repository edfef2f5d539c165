"""Reads a study file, applies `--set`, and words its mistakes."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from raysurv.errors import UserError, nearest
from raysurv.storage.folder import Folder
from raysurv.storage.locations import Location, absolute, is_uri, parent, shown, within
from raysurv.study.schema import CohortSpec, Section, Study


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f'"{key.value}" is given twice', problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """No, On and 007 are levels and ids as often as not. The schema converts them where they are not."""
        is_plain = node.tag.endswith((":bool", ":int", ":timestamp"))
        if is_plain and not re.fullmatch(r"(?i)true|false|[-+]?(0|[1-9][\d_]*)", node.value):
            return node.value
        return super().construct_object(node, deep)


def load_study(path: Location, overrides: Sequence[str] = ()) -> Study:
    """overrides: each "a.b=VALUE". In the study that is returned, `cohort.root` is absolute."""
    name = shown(path)
    try:
        written = _parse(_content(path), name)
    except OSError as error:
        raise UserError(
            f"{name}: cannot read the study ({error.strerror or error}). Give a YAML file's path."
        ) from None
    if not isinstance(written, dict):
        raise UserError(f"{name}: a study needs the keys cohort and models. `raysurv example` writes one.")
    return make_study(written, parent(path), name, overrides)


def _content(path: Location) -> bytes:
    if not is_uri(path):
        return Path(path).read_bytes()
    file = Folder.at(path)
    return Folder(file.filesystem, "").read(file.path)


def make_study(written: dict, folder: Location, source: str, overrides: Sequence[str] = ()) -> Study:
    """folder: where relative paths start. source: what messages call the study."""
    for override in overrides:
        _set(written, override)
    try:
        study = Study.model_validate(written)
    except ValidationError as error:
        first = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        raise UserError(f"{source}: {_explain(first)}") from None
    folder, root = absolute(folder), study.cohort.root
    if not is_uri(folder) and folder not in sys.path and any({":", "."} & {*m.model} for m in study.models):
        sys.path.append(folder)  # for the user's own models
    root = absolute(root if Path(root).is_absolute() else within(folder, root))
    return study.model_copy(update={"cohort": study.cohort.model_copy(update={"root": root})})


def changed_cohort(written: dict, overrides: Sequence[str]) -> CohortSpec:
    """A `cohort` section by itself, with paths from the working folder."""
    for override in overrides:
        if not override.startswith("cohort."):
            raise UserError(f"--set {override}: only keys of cohort can be set here, such as cohort.decimal.")
    return make_study({"cohort": written}, Path(), "The new cohort", overrides).cohort


def _parse(text: bytes | str, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(
            f"{source}{line}: {error.problem}. Correct the YAML there; indent with spaces."
        ) from None
    except yaml.YAMLError:
        raise UserError(f"{source}: this is not UTF-8 text. Save the study as UTF-8.") from None


def _set(study: dict, override: str) -> None:
    path, equals, value = override.partition("=")
    if not (equals and path):
        raise UserError(f"--set {override}: write KEY=VALUE, such as search.trials=16.")
    node: Any = study
    keys = path.split(".")
    for depth, name in enumerate(keys):
        key: Any = name
        if isinstance(node, list) and name.isdecimal() and int(name) < len(node):
            key = int(name)
            if keys[:depth] == ["models"] and isinstance(node[key], str):
                node[key] = {"model": node[key]}
        elif not isinstance(node, dict):
            what = (
                f"a list; number its entries from 0 to {len(node) - 1}"
                if isinstance(node, list)
                else "one value"
            )
            raise UserError(f"--set {override}: {'.'.join(keys[:depth])} is {what}.")
        if depth == len(keys) - 1:
            node[key] = _parse(value, f"--set {override}")
        else:
            node = node[key] if isinstance(node, list) else node.setdefault(key, {})


def _explain(error: ErrorDetails) -> str:
    where = ".".join(str(key) for key in error["loc"] if key != "[key]")
    match error["type"]:
        case "extra_forbidden":
            return f'unknown key "{where}". {nearest(str(error["loc"][-1]), _keys_beside(error["loc"]))}'
        case "missing":
            hint = " (days, weeks, months or years)" if where.endswith(".time_unit") else ""
            return f"{where} is required. Add it{hint}."
        case "value_error":
            return f"{where}: {error['msg'].removeprefix('Value error, ')}."
        case "string_pattern_mismatch":
            return f"{where}: the name {error['input']!r} may hold only letters, digits and _ . + -."
        case "model_type":
            return f"{where} is {error['input']!r}, but should hold keys with their values."
    return f"{where} is {error['input']!r}, but {error['msg'].removeprefix('Input ')}."


def _keys_beside(location: tuple[str | int, ...]) -> list[str]:
    def sections(annotation: Any) -> list[type[Section]]:
        if isinstance(annotation, type) and issubclass(annotation, Section):
            return [annotation]
        return [section for inner in get_args(annotation) for section in sections(inner)]

    section: type[Section] = Study
    for key in location[:-1]:
        if key in section.model_fields:
            section = next(iter(sections(section.model_fields[str(key)].annotation)), section)
    return list(section.model_fields)
