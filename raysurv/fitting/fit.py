"""A fit: one stage of one configuration on one fold, up to some epoch."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from raysurv.errors import UserError
from raysurv.features.step import FeaturePlan
from raysurv.keys import digest
from raysurv.models.base import Inputs, Model, Stage
from raysurv.nn.loop import Curve
from raysurv.splits.folds import Fold


@dataclass(frozen=True)
class Recipe:
    """Feature steps, then stages, each trained up to its entry in `stops`."""

    features: FeaturePlan
    stages: tuple[Stage, ...]
    stops: tuple[int, ...]

    @classmethod
    def of(cls, model: Model, inputs: Inputs) -> Self:
        stages = (*model.pretraining(inputs), model)
        return cls(model.features(inputs), stages, tuple(stage.budget for stage in stages))

    @cached_property
    def key(self) -> str:
        return digest(self, *(type(stage).__module__ for stage in self.stages))

    def first(self, stages: int) -> Self:
        return replace(self, stages=self.stages[:stages], stops=self.stops[:stages])

    def until(self, epoch: int) -> Self:
        return replace(self, stops=(*self.stops[:-1], epoch))


@dataclass(frozen=True)
class Fit:
    """The last stage of `recipe`. With `start`, it continues from the fit that stopped at that epoch."""

    fold: Fold
    recipe: Recipe
    start: int = 0

    @cached_property
    def key(self) -> str:
        """All that the result depends on within one cohort. Equal fits are trained once."""
        return digest(self.fold.key, self.recipe.key)

    @property
    def stage(self) -> Stage:
        return self.recipe.stages[-1]

    @property
    def stop(self) -> int:
        return self.recipe.stops[-1]

    @property
    def parent(self) -> "Fit | None":
        return Fit(self.fold, self.recipe.first(-1)) if len(self.recipe.stages) > 1 else None

    def kills_workers(self) -> UserError:
        return too_large(f"Workers keep dying while they train {self.name}, most often for lack of memory")

    @property
    def name(self) -> str:
        return getattr(self.stage, "name", type(self.stage).__name__)


def too_large(what: str) -> UserError:
    return UserError(
        f"{what}. Lower resources.workers, use a machine with more memory, or give the model fewer features. "
        "The same command resumes the run."
    )


@dataclass(frozen=True)
class Result:
    """seconds: the fit's share of its pack's time."""

    curve: Curve
    seconds: float
