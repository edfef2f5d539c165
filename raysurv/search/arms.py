"""Turns a study's model entries into arms, checking every parameter against its model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cache
from itertools import product
from math import prod
from typing import Any, get_args, get_type_hints

from pydantic import TypeAdapter, ValidationError

from raysurv import limits
from raysurv.cohort.cohort import Cohort
from raysurv.errors import UserError, nearest
from raysurv.fitting.fit import Recipe
from raysurv.models.base import Inputs, Model, Stage
from raysurv.models.clinical_cox import ClinicalCox
from raysurv.models.parameters import Rule
from raysurv.models.registry import MODELS
from raysurv.study.schema import ModelSpec, Study
from raysurv.study.space import Choice, Dimension, Space, dimension, size

BEST = "best"
PRETRAIN = "pretrain"

Config = dict[str, Any]
"""Values by parameter; those of the pretraining stage are named "pretrain.lr" and so on."""


@dataclass(frozen=True)
class Arm:
    """One model entry at one point of its `compare` grid. The spaces use the names of `Config`."""

    name: str
    defaults: Model
    inputs: Inputs
    space: Space
    pretrain_space: Space

    def model(self, config: Config) -> Model:
        own = {name: value for name, value in config.items() if "." not in name}
        if first := {name.partition(".")[2]: value for name, value in config.items() if "." in name}:
            own[PRETRAIN] = replace(getattr(self.defaults, PRETRAIN), **first)
        return replace(self.defaults, **own)

    def recipe(self, config: Config) -> Recipe:
        return Recipe.of(self.model(config), self.inputs)

    @property
    def typical(self) -> Config:
        """The middle of both spaces."""
        return {name: values.at(0.5) for name, values in (self.space | self.pretrain_space).items()}

    @property
    def has_choices(self) -> bool:
        """Whether the study leaves inner folds something to decide: a configuration, or with `keep` an epoch."""
        keeps = (value for name, value in self.typical.items() if name.rpartition(".")[2] == "keep")
        return size(self.space | self.pretrain_space) > 1 or "best" in keeps


def make_arms(study: Study, cohort: Cohort) -> list[Arm]:
    entries = list(study.models)
    points = sum(prod(map(len, entry.compare.values())) for entry in entries)
    limits.require_at_most("arms", points, "models", "Compare fewer values, or move some to space")
    if study.cohort.covariates and all((entry.name or entry.model) != ClinicalCox.name for entry in entries):
        entries.append(ModelSpec(model=ClinicalCox.name))
    if not entries:
        raise UserError(f"models is empty. List one or more of: {', '.join(MODELS)}.")
    available = Inputs(tuple(cohort.layers), bool(study.cohort.covariates), cohort.gene_set_overlap())
    arms: dict[str, Arm] = {}
    for i, entry in enumerate(entries):
        for arm in _arms_of(entry, f"models.{i}", available, grid=study.search.sampler == "grid"):
            if arm.name.lower() in (BEST, *arms):
                raise UserError(
                    f'models.{i}: the name "{arm.name}" is taken. Give this entry another `name`.'
                )
            arms[arm.name.lower()] = arm
    return list(arms.values())


def _arms_of(entry: ModelSpec, where: str, available: Inputs, *, grid: bool) -> Iterator[Arm]:
    if entry.model not in MODELS:
        raise UserError(f'{where}.model: there is no model "{entry.model}". {nearest(entry.model, MODELS)}')
    kind = MODELS[entry.model]
    types = parameter_types(kind)

    def space(key: str, prefix: str, default: Space) -> Space:
        written = {
            prefix + name: _checked(types, prefix + name, value, f"{where}.{key}.{name}")
            for name, value in getattr(entry, key).items()
        }
        # A grid is over what the study names. Other samplers also vary the rest of the default space.
        return (
            written
            if grid and written
            else {prefix + name: values for name, values in default.items()} | written
        )

    searched = space("space", "", kind.space) | space(PRETRAIN, f"{PRETRAIN}.", kind.pretrain_space)
    for point in product(*entry.compare.values()):
        spaces, spec = dict(searched), entry
        for name, value in zip(entry.compare, point, strict=True):
            at = f"{where}.compare.{name}"
            if name in ("omics", "clinical"):
                spec = spec.model_copy(
                    update={name: _typed(get_type_hints(ModelSpec, include_extras=True)[name], value, at)}
                )
                continue
            full = f"{PRETRAIN}.{name}" if name not in types and f"{PRETRAIN}.{name}" in types else name
            if full in entry.space or full in (f"{PRETRAIN}.{written}" for written in entry.pretrain):
                raise UserError(f"{at} is in this entry's search space too. Compare it or tune it, not both.")
            spaces[full] = _checked(types, full, [value], at)
        shown = ",".join(f"{name}={_shown(value)}" for name, value in zip(entry.compare, point, strict=True))
        name = (entry.name or entry.model) + (f"@{shown}" if shown else "")
        yield _arm(name, kind(), _inputs(spec, where, available), spaces, where)


def _arm(name: str, defaults: Model, inputs: Inputs, spaces: Space, where: str) -> Arm:
    own = {key: values for key, values in spaces.items() if "." not in key}
    arm = Arm(name, defaults, inputs, own, {key: spaces[key] for key in spaces if key not in own})
    try:
        ends = [{key: values.grid()[end] for key, values in spaces.items()} for end in (0, -1)]
        if all(len(arm.recipe(config).stages) == 1 for config in ends):
            arm = replace(arm, pretrain_space={})
    except UserError as error:
        raise UserError(f"{where}: {error}") from None
    return arm


def _inputs(entry: ModelSpec, where: str, available: Inputs) -> Inputs:
    layers = available.layers if entry.omics is None else tuple(dict.fromkeys(entry.omics))
    for layer in layers:
        if layer not in available.layers:
            known = nearest(layer, available.layers) if available.layers else "Add it there."
            raise UserError(f'{where}.omics: cohort.omics has no layer "{layer}". {known}')
    if not layers and not (entry.clinical and available.clinical):
        raise UserError(
            f"{where} has no input. Give it an omics layer, or covariates under cohort.covariates."
        )
    return replace(available, layers=layers, clinical=entry.clinical and available.clinical)


@cache
def parameter_types(kind: type[Stage]) -> dict[str, Any]:
    """The annotated type of each parameter that a study may set, by its name in a `Config`."""
    hints = get_type_hints(kind, include_extras=True)
    types = {field.name: hints[field.name] for field in fields(kind) if field.name not in kind.derived}
    first = parameter_types(types.pop(PRETRAIN)) if PRETRAIN in types else {}
    return types | {f"{PRETRAIN}.{name}": hint for name, hint in first.items()}


def _checked(types: Mapping[str, Any], name: str, written: Any, where: str) -> Dimension:
    if name not in types:
        stage, _, bare = name.rpartition(".")
        beside = [known.rpartition(".")[2] for known in types if known.rpartition(".")[0] == stage]
        if bare in types or f"{PRETRAIN}.{bare}" in types:
            raise UserError(
                f"{where} belongs to the other stage. Move it to {'space' if stage else PRETRAIN}."
            )
        hint = nearest(bare, beside) if beside else "It has no pretraining stage; use space."
        raise UserError(f'{where}: the model has no parameter "{bare}". {hint}')
    try:
        values = dimension(written)
    except ValueError as error:
        raise UserError(f"{where} is {written!r}, but {error}.") from None
    if isinstance(values, Choice):
        return Choice(*(_typed(types[name], value, where) for value in values.values))
    ends = [_typed(types[name], end, where) for end in (values.low, values.high)]
    if isinstance(ends[0], int) and values.scale != "int":
        return replace(values, whole=True)
    return values


def _typed(hint: Any, value: Any, where: str) -> Any:
    try:
        typed = TypeAdapter(hint).validate_python(value)
    except ValidationError as error:
        raise UserError(
            f"{where} is {value!r}, but {error.errors()[0]['msg'].removeprefix('Input ')}."
        ) from None
    for rule in get_args(hint):
        if isinstance(rule, Rule) and not rule.holds(typed):
            raise UserError(f"{where} is {value!r}, but {rule.text}.")
    return typed


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return "+".join(map(str, value)) or "none"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)
