"""The feature steps that a study can choose for any model, for all layers or for one."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

from raysurv.errors import UserError
from raysurv.features.autoencoder import Autoencoder
from raysurv.features.clusters import WardMeans
from raysurv.features.eigengenes import Eigengenes
from raysurv.features.embeddings import KernelPca, Mds, Nmf
from raysurv.features.filters import AboveVariance, MostVariable
from raysurv.features.islands import IslandMeans
from raysurv.features.projections import Pca, Pls, Svd
from raysurv.features.scalers import LogIfRaw, MinMax, Ranks, Scaler, Standard, Symmetric, Together, Unscaled
from raysurv.features.selectors import Rlasso, Univariate
from raysurv.features.step import FeaturePlan, Reducer, Step
from raysurv.models.base import Inputs, Model
from raysurv.parameters import Count, OptionalAmount, OptionalCount

Scale = Literal["preset", "standard", "minmax", "symmetric", "rank", "none"]
Reduce = Literal[
    "none", "univariate", "rlasso", "lasso", "forest",
    "ward", "eigengenes", "pca", "kernel_pca", "nmf", "svd", "pls", "mds", "autoencoder",
]  # fmt: skip

BY_LAYER = ("preprocess", "islands", "max_features", "min_variance", "scale", "reduce", "components")
"""The parameters that a study can also give for one layer, as in `mrna.reduce`."""

_SCALERS: dict[str, Scaler] = {
    "standard": Standard(),
    "minmax": MinMax(),
    "symmetric": Symmetric(),
    "rank": Ranks(),
    "none": Unscaled(),
}
_REDUCERS: dict[str, type[Reducer]] = {
    "eigengenes": Eigengenes,
    "pca": Pca,
    "kernel_pca": KernelPca,
    "nmf": Nmf,
    "svd": Svd,
    "pls": Pls,
    "mds": Mds,
    "autoencoder": Autoencoder,
}
_COMPONENTS = {"univariate": 100, "rlasso": 100, "forest": 100, "ward": 128, "eigengenes": 64, "pls": 4}


@dataclass(frozen=True, kw_only=True)
class OmicsModel(Model):
    """Each layer goes through islands, then the `preprocess` preset with its scaler, then `reduce`."""

    derived: ClassVar[tuple[str, ...]] = ("by_layer",)
    needs_omics: ClassVar[bool] = False

    preprocess: Literal["robust", "paper"] = "robust"
    islands: bool = False
    max_features: Count = 5000
    min_variance: OptionalAmount = None
    scale: Scale = "preset"
    reduce: Reduce = "none"
    components: OptionalCount = None
    by_layer: tuple[tuple[str, str, Any], ...] = ()  # layer, parameter, value

    def robust_steps(self) -> tuple[Step, ...]:
        return LogIfRaw(), MostVariable(self.most_features()), Standard(clip=3)

    def paper_steps(self) -> tuple[Step, ...]:
        """The preprocessing of the model's paper, for `preprocess: paper`."""
        return self.robust_steps()

    def last_steps(self, steps: tuple[Step, ...]) -> tuple[Step, ...]:
        """What the model needs after a layer's other `steps`."""
        return (Together(),) if isinstance(steps[-1], Reducer) else ()

    def most_features(self) -> int:
        return min([self.max_features, *(step.MOST_FEATURES for step in self._reduction())])

    def for_layer(self, layer: str) -> Self:
        return replace(self, **{name: value for own, name, value in self.by_layer if own == layer})

    def features(self, inputs: Inputs) -> FeaturePlan:
        if self.needs_omics and not inputs.layers:
            raise UserError(
                f"{self.name} needs an omics layer. Name one under cohort.omics and the model's omics."
            )
        own = {layer: self.for_layer(layer) for layer in inputs.layers}
        if any(model.islands for model in own.values()) and not inputs.annotated:
            raise UserError(
                "islands is true, but no feature lies in a known island. Give cohort.annotation a table of "
                "CpG ids, as the layer names them, with an island column."
            )
        steps = tuple((layer, model._steps(layer in inputs.annotated)) for layer, model in own.items())
        return FeaturePlan(steps, clinical=inputs.clinical)

    def _steps(self, annotated: bool) -> tuple[Step, ...]:
        steps: list[Step] = [IslandMeans()] if self.islands and annotated else []
        for step in self.paper_steps() if self.preprocess == "paper" else self.robust_steps():
            if isinstance(step, Scaler):
                steps += [AboveVariance(self.min_variance)] if self.min_variance else []
                step = _SCALERS.get(self.scale, step)
            steps.append(step)
        chain = *steps, *self._reduction()
        return *chain, *self.last_steps(chain)

    def _reduction(self) -> tuple[Step, ...]:
        count = self.components or _COMPONENTS.get(self.reduce, 32)
        match self.reduce:
            case "none":
                return ()
            case "univariate":
                return (Univariate(count),)
            case "rlasso" | "lasso" | "forest":
                top = 0 if self.reduce == "lasso" else count
                return (Rlasso(self.reduce != "forest", top, getattr(self, "horizon", None)),)
            case "ward":
                return (WardMeans(count),)
        return (_REDUCERS[self.reduce](count),)
