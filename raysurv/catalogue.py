"""What `raysurv models` prints: each model's parameters, their defaults and its default space."""

from collections.abc import Iterator, Sequence
from functools import reduce
from inspect import getdoc
from textwrap import fill
from typing import Any, Literal, get_args, get_origin

from raysurv.models.base import Model
from raysurv.models.preparation import BY_LAYER
from raysurv.models.registry import MODELS, find, name_of
from raysurv.parameters import Rule
from raysurv.search.spaces import PRETRAIN, parameter_types
from raysurv.study.space import Choice, Dimension


def describe_models(names: Sequence[str]) -> Iterator[str]:
    """A table for each of `names`. Without any, a paragraph for every model."""
    for kind in [find(name) for name in names] or MODELS.values():
        summary = (getdoc(kind) or "").partition("\n")[0]
        yield f"{name_of(kind)}: {summary * (not summary.startswith(kind.__name__ + '('))}"
        rows = _rows(kind)
        if names:
            yield from ["  default space:", *(f"    {name}: {space}" for name, _, space, _ in rows if space)]
            table = [
                ("parameter", "default", "values"),
                *((name, default, allowed) for name, default, _, allowed in rows),
            ]
            widths = [max(len(row[i]) for row in table) for i in range(2)]
            yield from ("  " + "  ".join(map(str.ljust, row, [*widths, 0])) for row in table)
        else:
            searched = [f"{name}:\xa0{space}".replace(" ", "\xa0") for name, _, space, _ in rows if space]
            fixed = [f"{name}={default}" for name, default, space, _ in rows if not space]
            for title, entries in (("searched", searched), ("defaults", fixed)):
                text = fill(
                    ", ".join(entries) or "nothing",
                    100,
                    initial_indent=f"  {title}  ",
                    subsequent_indent=" " * 12,
                )
                yield text.replace("\xa0", " ")
        yield ""
    yield f"These can also be set for one layer, as in mrna.reduce: {', '.join(BY_LAYER)}."
    yield "docs/models.md says what each means." + " `raysurv models NAME` shows the values allowed." * (
        not names
    )


def _rows(kind: type[Model]) -> list[tuple[str, str, str, str]]:
    space = kind.space | {f"{PRETRAIN}.{name}": values for name, values in kind.pretrain_space.items()}
    defaults = kind()
    return [
        (name, _written(reduce(getattr, name.split("."), defaults)), _space(space.get(name)), _allowed(hint))
        for name, hint in parameter_types(kind).items()
    ]


def _written(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    return f"{value:g}" if isinstance(value, float) else str(value)


def _space(values: Dimension | None) -> str:
    """As a study would write it."""
    if values is None:
        return ""
    if isinstance(values, Choice):
        return f"[{', '.join(map(_written, values.values))}]"
    return f"{{{values.scale}: [{_written(values.low)}, {_written(values.high)}]}}"


def _allowed(hint: Any) -> str:
    if get_origin(hint) is Literal:
        return ", ".join(get_args(hint))
    rules = [
        rule.text.removeprefix("must be ").partition(":")[0]
        for rule in get_args(hint)
        if isinstance(rule, Rule)
    ]
    return "true, false" if hint is bool else " ".join(rules)
