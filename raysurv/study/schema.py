"""The keys of a study file. docs/study.md describes each."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)


def _listed(value: Any) -> list:
    values = [] if value is None else value if isinstance(value, list | tuple) else [value]
    return [str(item).lower() if isinstance(item, bool) else item for item in values]


def _bare_value_is(key: str) -> BeforeValidator:
    """Lets a section be written as just the value of its one required key."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str | int) else value)


_SOME = BeforeValidator(_listed)  # one value stands for a list of it
Names = Annotated[list[str], _SOME]
TimeUnit = Literal["days", "weeks", "months", "years"]
Label = Annotated[str, Field(pattern=r"^\w[\w.+-]*$", max_length=60)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class Reference(Section):
    column: str
    values: Names


class Event(Section):
    column: str
    observed: Names = []
    censored: Names = []


class LayerSpec(Section):
    file: str
    samples: Literal["rows", "columns"] | None = None


class Annotation(Section):
    file: str
    id: str | None = None
    island: str | None = None
    gene: str | None = None


class CohortSpec(Section):
    root: str = "."
    clinical: Names = Field(min_length=1)
    id: Names = Field(default=["sample_id"], min_length=1)
    time: Names = Field(default=["time"], min_length=1)
    time_unit: TimeUnit
    event: Annotated[Event, _bare_value_is("column")] = Event(column="event")
    covariates: Names = []
    allow: Names = []
    omics: dict[Label, Annotated[LayerSpec, _bare_value_is("file")]] = {}
    gene_sets: str | None = None
    id_map: str | None = None
    annotation: Annotated[Annotation, _bare_value_is("file")] | None = None
    complete: bool = False
    where: dict[str, Names] = {}
    samples: Literal["one", "tumours", "all"] = "one"
    patient: str | None = None
    reference: Reference | None = None
    match: str | None = None
    strata: str | None = None
    batch: Names = []
    decimal: Literal[".", ","] | None = None

    @model_validator(mode="after")
    def _layers_have_free_names(self) -> Self:
        if taken := {"clinical", "omics"} & self.omics.keys():
            raise ValueError(f'"{taken.pop()}" is reserved; give that layer another name, such as mrna')
        return self


class ExternalSpec(Section):
    """A key that is left out is as in `cohort`, if it says how columns are named."""

    clinical: Names = Field(min_length=1)
    time_unit: TimeUnit
    omics: dict[Label, Annotated[LayerSpec, _bare_value_is("file")]] = {}
    id: Names = []
    time: Names = []
    event: Annotated[Event, _bare_value_is("column")] | None = None
    where: dict[str, Names] = {}
    patient: str | None = None
    decimal: Literal[".", ","] | None = None
    outcomes: bool = True
    rescale: bool = False
    allow_outside: bool = False

    def like(self, cohort: CohortSpec) -> CohortSpec:
        own = {key: value for key, value in self if key in CohortSpec.model_fields}
        return cohort.model_copy(
            update={k: v for k, v in own.items() if v or k not in ("id", "time", "event")}
        )


class SplitsSpec(Section):
    outer: int = Field(default=5, ge=2)
    repeats: PositiveInt = 1
    inner: PositiveInt = 3
    holdout: float | None = Field(default=None, gt=0, lt=1)
    file: str | None = None
    group: str | None = None
    inner_holdout: float | None = Field(default=None, gt=0, lt=1)
    balance: Names | None = None
    shuffles: PositiveInt = 1000

    @model_validator(mode="after")
    def _one_scheme(self) -> Self:
        if self.holdout and self.file:
            raise ValueError("give either holdout or file, not both")
        if self.inner == 1 and not self.inner_holdout:
            raise ValueError("inner must be 2 or more, unless inner_holdout gives the share to validate on")
        if self.balance is not None and not self.holdout:
            raise ValueError("balance chooses among hold-outs, so give holdout too")
        if self.balance is not None and self.shuffles < self.repeats:
            raise ValueError("shuffles must be at least repeats, which is how many of them are kept")
        return self


class ModelSpec(Section):
    model: str
    name: Label | None = None
    space: dict[str, Any] = {}
    pretrain: dict[str, Any] = {}
    compare: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    omics: Names | None = None
    clinical: bool = True


class SearchSpec(Section):
    sampler: Literal["grid", "random", "sobol", "tpe"] = "sobol"
    scheduler: Literal["none", "halving", "asha"] = "halving"
    trials: PositiveInt = 64
    pretrain_trials: PositiveInt = 8
    encoders: PositiveInt = 1
    max_epochs: PositiveInt | None = None

    @property
    def goal(self) -> int:
        """The most configurations that a search tries. A grid is tried whole."""
        return 10**9 if self.sampler == "grid" else self.trials


Method = Literal["kernel_shap", "permutation", "deep_shap", "tree_shap", "univariate"]
Background = Literal["training", "low_risk", "reference", "matched"]
Level = Literal["feature", "pathway", "layer"]


class ExplainSpec(Section):
    methods: Annotated[list[Method], _SOME] = Field(default=["kernel_shap", "permutation"], min_length=1)
    models: Names | None = None
    backgrounds: Annotated[list[Background], _SOME] = Field(default=["training"], min_length=1)
    centres: int = Field(default=20, ge=1, le=1000)
    coalitions: int | None = Field(default=None, ge=1, le=100_000)
    replace: Literal["shuffle", "zero"] = "shuffle"
    by: Annotated[list[Level], _SOME] = Field(default=["feature", "pathway", "layer"], min_length=1)
    repeats: int = Field(default=5, ge=2, le=1000)
    adjust: bool = False
    gene_sets: str | None = None
    top: PositiveInt = 20
    permutations: int = Field(default=10_000, ge=100, le=1_000_000)


class EvaluateSpec(Section):
    horizon: float | None = Field(default=None, gt=0, allow_inf_nan=False)


class Resources(Section):
    workers: PositiveInt | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    gpu: float = Field(default=1, ge=0.01, le=1)
    minutes: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    wait: float = Field(default=20, gt=0, allow_inf_nan=False)


class Study(Section):
    seed: NonNegativeInt = 0
    cohort: CohortSpec
    splits: SplitsSpec = SplitsSpec()
    models: Annotated[list[Annotated[ModelSpec, _bare_value_is("model")]], BeforeValidator(_listed)] = []
    space: dict[str, Any] = {}
    search: SearchSpec = SearchSpec()
    best: bool = True
    explain: ExplainSpec | None = None
    external: dict[Label, ExternalSpec] = {}
    evaluate: EvaluateSpec = EvaluateSpec()
    resources: Resources = Resources()

    @field_validator("external")
    @classmethod
    def _external_layers_are_the_cohorts(cls, external: dict, info: ValidationInfo) -> dict:
        for name, own in external.items() if "cohort" in info.data else ():
            for layer in own.omics.keys() - info.data["cohort"].omics.keys():
                raise ValueError(
                    f'{name} has a layer "{layer}", which cohort.omics has not; name it as there'
                )
        return external
