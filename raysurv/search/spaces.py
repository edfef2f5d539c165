"""Reads the spaces that a study writes, and checks every value against its model's parameter."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, replace
from functools import cache
from typing import Any, get_args, get_type_hints

from pydantic import TypeAdapter, ValidationError

from raysurv.errors import UserError, nearest
from raysurv.models.base import Stage
from raysurv.models.preparation import BY_LAYER
from raysurv.parameters import Rule
from raysurv.study.space import Choice, Dimension, Space, dimension

PRETRAIN = "pretrain"

_NOT_TUNED = ("select", "mse_weight")  # they set the scale on which configurations are compared


@cache
def parameter_types(kind: type[Stage]) -> dict[str, Any]:
    """The annotated type of each parameter that a study may set. Pretraining's are "pretrain.lr" and so on."""
    hints = get_type_hints(kind, include_extras=True)
    types = {field.name: hints[field.name] for field in fields(kind) if field.name not in kind.derived}
    first = parameter_types(types.pop(PRETRAIN)) if PRETRAIN in types else {}
    return types | {f"{PRETRAIN}.{name}": hint for name, hint in first.items()}


def flattened(written: Mapping[str, Any], layers: Iterable[str]) -> Iterator[tuple[str, Any]]:
    """`mrna: {reduce: pca}`, which is what `--set` makes, as `mrna.reduce: pca`."""
    for name, value in written.items():
        if isinstance(value, dict) and (name in (*layers, PRETRAIN) or value.keys() & BY_LAYER):
            yield from ((f"{name}.{inner}", own) for inner, own in value.items())
        else:
            yield name, value


class Parameters:
    """One model's parameters on one cohort, with those for single layers, such as "mrna.reduce"."""

    def __init__(self, kind: type[Stage], layers: Iterable[str]) -> None:
        self.layers, own = tuple(layers), parameter_types(kind)
        self.types = own | {
            f"{layer}.{name}": own[name] for layer in self.layers for name in BY_LAYER if name in own
        }

    def space(self, written: Mapping[str, Any], where: str, prefix: str = "") -> Space:
        return {
            prefix + name: self.checked(prefix + name, value, f"{where}.{name}")
            for name, value in flattened(written, self.layers)
        }

    def checked(self, name: str, written: Any, where: str) -> Dimension:
        if name not in self.types:
            raise UserError(self._unknown(name, where))
        try:
            values = dimension(written)
        except ValueError as error:
            raise UserError(f"{where} is {written!r}, but {error}.") from None
        if name in _NOT_TUNED and len(values.grid()) > 1:
            raise UserError(
                f"{where} decides how configurations are scored. Give one value, or move it to compare."
            )
        if isinstance(values, Choice):
            return Choice(*(typed(self.types[name], value, where) for value in values.values))
        ends = [typed(self.types[name], end, where) for end in (values.low, values.high)]
        return replace(values, whole=True) if isinstance(ends[0], int) and values.scale != "int" else values

    def _unknown(self, name: str, where: str) -> str:
        prefix, _, bare = name.rpartition(".")
        if prefix in self.layers:
            return f'{where}: "{bare}" cannot be set for one layer of this model. {nearest(bare, BY_LAYER)}'
        if prefix not in ("", PRETRAIN):
            return f'{where}: cohort.omics has no layer "{prefix}". {nearest(prefix, self.layers)}'
        if bare in self.types or f"{PRETRAIN}.{bare}" in self.types:
            return f"{where} belongs to the other stage. Move it to {'space' if prefix else PRETRAIN}."
        beside = [known.rpartition(".")[2] for known in self.types if known.rpartition(".")[0] == prefix]
        hint = nearest(bare, beside) if beside else "It has no pretraining stage; use space."
        return f'{where}: the model has no parameter "{bare}". {hint}'


def typed(hint: Any, value: Any, where: str) -> Any:
    try:
        converted = TypeAdapter(hint).validate_python(value)
    except ValidationError as error:
        raise UserError(
            f"{where} is {value!r}, but {error.errors()[0]['msg'].removeprefix('Input ')}."
        ) from None
    for rule in get_args(hint):
        if isinstance(rule, Rule) and not rule.holds(converted):
            raise UserError(f"{where} is {value!r}, but {rule.text}.")
    return converted
