"""Turns a study's model entries into arms."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from math import prod
from typing import Any, get_type_hints

from raysurv import limits
from raysurv.cohort.cohort import Cohort
from raysurv.errors import UserError, nearest
from raysurv.fitting.fit import Recipe
from raysurv.models.base import Inputs, Model
from raysurv.models.baselines.clinical_cox import ClinicalCox
from raysurv.models.registry import MODELS, find
from raysurv.search.spaces import PRETRAIN, Parameters, flattened, typed
from raysurv.study.schema import Label, ModelSpec, Study
from raysurv.study.space import Choice, Space, capped, size

BEST = "best"

Config = dict[str, Any]
"""Values by parameter. Those of the pretraining stage are named "pretrain.lr", and of one layer "mrna.reduce"."""


@dataclass(frozen=True)
class Arm:
    """One model entry at one point of its `compare` grid. The spaces use the names of `Config`."""

    name: str
    defaults: Model
    inputs: Inputs
    space: Space
    pretrain_space: Space

    def model(self, config: Config) -> Model:
        parts = [(*name.rpartition(".")[::2], value) for name, value in config.items()]
        own = {name: value for prefix, name, value in parts if not prefix}
        if first := {name: value for prefix, name, value in parts if prefix == PRETRAIN}:
            own[PRETRAIN] = replace(getattr(self.defaults, PRETRAIN), **first)
        if by_layer := [part for part in parts if part[0] not in ("", PRETRAIN)]:
            own["by_layer"] = tuple(sorted(by_layer))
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
    points = sum(prod(map(len, entry.compare.values())) for entry in study.models)
    limits.require_at_most("arms", points, "models", "Compare fewer values, or move some to space")
    annotated = tuple(
        n for n, layer in cohort.layers.items() if not cohort.islands.keys().isdisjoint(layer.names)
    )
    available = Inputs(
        tuple(cohort.layers), bool(study.cohort.covariates), cohort.gene_set_overlap(), annotated
    )
    entries = [_Entry(entry, f"models.{i}", study, available) for i, entry in enumerate(study.models)]
    for name, value in flattened(study.space, available.layers):
        if entries and not any(name in entry.parameters.types for entry in entries):
            entries[0].parameters.checked(name, value, f"space.{name}")
    if study.cohort.covariates and all(entry.name != ClinicalCox.name for entry in entries):
        plain = study.model_copy(update={"space": {}})
        entries.append(_Entry(ModelSpec(model=ClinicalCox.name), "models", plain, available))
    if not entries:
        raise UserError(f"models is empty. List one or more of: {', '.join(MODELS)}.")
    arms: dict[str, Arm] = {}
    for entry in entries:
        for arm in entry.arms():
            if arm.name.lower() in (BEST, *arms):
                raise UserError(
                    f'{entry.where}: the name "{arm.name}" is taken. Give this entry another `name`.'
                )
            arms[arm.name.lower()] = arm
    return list(arms.values())


class _Entry:
    def __init__(self, spec: ModelSpec, where: str, study: Study, available: Inputs) -> None:
        self.spec, self.where, self.study, self.available = spec, where, study, available
        try:
            self.kind = find(spec.model)
        except UserError as error:
            raise UserError(f"{where}.model: {error}") from None
        self.name = spec.name or typed(Label, self.kind.name, f"{where}.model's name")
        self.parameters = Parameters(self.kind, available.layers)

    def arms(self) -> Iterator[Arm]:
        spec, where, types = self.spec, self.where, self.parameters.types
        own = self.parameters.space(spec.space, f"{where}.space")
        own |= self.parameters.space(spec.pretrain, f"{where}.{PRETRAIN}", f"{PRETRAIN}.")
        defaults = self._defaults(own)
        for point in product(*spec.compare.values()):
            spaces, chosen = dict(own), spec
            for name, value in zip(spec.compare, point, strict=True):
                at = f"{where}.compare.{name}"
                if name in ("omics", "clinical"):
                    hint = get_type_hints(ModelSpec, include_extras=True)[name]
                    chosen = chosen.model_copy(update={name: typed(hint, value, at)})
                    continue
                full = f"{PRETRAIN}.{name}" if name not in types and f"{PRETRAIN}.{name}" in types else name
                if full in own:
                    raise UserError(
                        f"{at} is in this entry's search space too. Compare it or tune it, not both."
                    )
                spaces[full] = self.parameters.checked(full, [value], at)
            shown = ",".join(
                f"{name}={_shown(value)}" for name, value in zip(spec.compare, point, strict=True)
            )
            spaces = self._shortened(defaults | self._shared(spaces) | spaces)
            yield self._arm(self.name + f"@{shown}" * bool(shown), self._inputs(chosen), spaces)

    def _defaults(self, own: Space) -> Space:
        """A grid is over what the entry names. Other samplers also vary the rest of the default space."""
        first = {f"{PRETRAIN}.{name}": values for name, values in self.kind.pretrain_space.items()}
        named = {_is_pretraining(name) for name in own if self.study.search.sampler == "grid"}
        return {
            name: values
            for name, values in (self.kind.space | first).items()
            if _is_pretraining(name) not in named
        }

    def _shared(self, own: Space) -> Space:
        """What the study's own `space` sets, where the model has the parameter and the entry leaves it open."""
        written = {
            name: value
            for name, value in flattened(self.study.space, self.available.layers)
            if name in self.parameters.types and (_is_pretraining(name) or name.rpartition(".")[2] not in own)
        }
        return self.parameters.space(written, "space")

    def _shortened(self, spaces: Space) -> Space:
        most, shortened = self.study.search.max_epochs, dict(spaces)
        for name in ("epochs", f"{PRETRAIN}.epochs"):
            if most and name in self.parameters.types:
                default: Any = reduce(getattr, name.split("."), self.kind())
                shortened[name] = capped(spaces.get(name, Choice(default)), most)
        return shortened

    def _arm(self, name: str, inputs: Inputs, spaces: Space) -> Arm:
        own = {
            key: values for key, values in spaces.items() if key.rpartition(".")[0] in ("", *inputs.layers)
        }
        arm = Arm(
            name, self.kind(), inputs, own, {key: spaces[key] for key in spaces if _is_pretraining(key)}
        )
        try:
            ends = [
                {key: values.grid()[end] for key, values in (own | arm.pretrain_space).items()}
                for end in (0, -1)
            ]
            others = [
                end | {key: value} for end in ends for key, values in own.items() for value in values.grid()
            ]
            if max(len(arm.recipe(config).stages) for config in [*ends, *others]) == 1:
                arm = replace(arm, pretrain_space={})
        except UserError as error:
            raise UserError(f"{self.where}: {error}") from None
        return arm

    def _inputs(self, spec: ModelSpec) -> Inputs:
        available = self.available
        layers = available.layers if spec.omics is None else tuple(dict.fromkeys(spec.omics))
        for layer in layers:
            if layer not in available.layers:
                known = nearest(layer, available.layers) if available.layers else "Add it there."
                raise UserError(f'{self.where}.omics: cohort.omics has no layer "{layer}". {known}')
        if not layers and not (spec.clinical and available.clinical):
            raise UserError(
                f"{self.where} has no input. Give it an omics layer, or covariates under cohort.covariates."
            )
        return replace(available, layers=layers, clinical=spec.clinical and available.clinical)


def _is_pretraining(name: str) -> bool:
    return name.startswith(f"{PRETRAIN}.")


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return "+".join(map(str, value)) or "none"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)
