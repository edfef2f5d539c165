"""Which tasks an explanation needs, and what they will cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import ceil

from raysurv.errors import UserError, nearest
from raysurv.explain.kernel import pairs_for
from raysurv.explain.shapley import SAMPLED
from raysurv.explain.surface import Surface
from raysurv.explain.tasks import SHAP, Task, Worker
from raysurv.explain.units import MOST_FEATURES, Units
from raysurv.models.base import Model
from raysurv.models.baselines.boosting import Boosted
from raysurv.models.networks.autosurv import AutoSurv
from raysurv.models.neural import NeuralModel
from raysurv.search.arms import BEST
from raysurv.splits.folds import ALL_ROWS
from raysurv.study.schema import ExplainSpec

_FOR = {"deep_shap": (NeuralModel, "networks"), "tree_shap": (Boosted, "XGBoost models")}
_PATIENTS, _SETS, _FEATURES = 64, 2_000, 20_000  # in one task


def arms_named(spec: ExplainSpec, models: Mapping[str, Model]) -> list[str]:
    """The arms that `explain.models` names, each by its own name or its entry's. Checks that each method has one."""
    names = [*models, BEST] if spec.models is None else spec.models
    for name in names:
        if name != BEST and not any(name in (arm, arm.partition("@")[0]) for arm in models):
            raise UserError(f'explain.models: there is no arm "{name}". {nearest(name, [*models, BEST])}')
    arms = [arm for arm in (*models, BEST) if arm in names or arm.partition("@")[0] in names]
    for method, (kind, what) in _FOR.items():
        if method in spec.methods and not any(
            isinstance(m, kind) for a, m in models.items() if {a, BEST} & {*arms}
        ):
            raise UserError(
                f"explain.methods: {method} is for {what}, and no arm to explain is one. Use kernel_shap."
            )
    return arms


@dataclass
class Work:
    """seconds: each task's estimate on one core. notes: where the work differs from what was asked."""

    seconds: dict[Task, float] = field(default_factory=dict)
    risks: float = 0
    notes: dict[str, None] = field(default_factory=dict)

    def add(self, like: Task, parts: int, seconds: float) -> None:
        self.seconds |= {replace(like, part=i, parts=parts): seconds / parts for i in range(parts)}


def plan_work(worker: Worker, saved: Mapping[str, Sequence[int]]) -> Work:
    """saved: the splits in which each arm is to be explained. The cut does not depend on the number of workers."""
    spec, cohort, work = worker.spec, worker.cohort, Work()
    for arm, splits in saved.items():
        outer = [split for split in splits if split != ALL_ROWS]
        methods = _methods(worker, arm, outer, work)
        for split in outer:
            _plan_split(worker, arm, split, methods, work)
        if "deep_shap" in methods and ALL_ROWS in splits:
            _plan_chain(worker, arm, work)
    for layer in cohort.layers if "univariate" in spec.methods else ():
        _plan_layer(worker, "univariate", layer, work)
    return work


def _methods(worker: Worker, arm: str, splits: Sequence[int], work: Work) -> list[str]:
    """Where DeepSHAP or TreeSHAP would be wrong for an arm of its kind, KernelSHAP takes its place."""
    methods = []
    for method in worker.spec.methods if splits else ():
        if method in _FOR:
            if not isinstance(worker.surface(arm, splits[0]).fitted.model, _FOR[method][0]):
                continue
            if not all(worker.explainer(arm, split, "training").suits(method) for split in splits):
                work.notes[
                    f"{method} cannot follow {arm}'s reducer or architecture, so it gets kernel_shap."
                ] = None
                method = "kernel_shap"
        methods.append(method)
    return [method for method in dict.fromkeys(methods) if method != "univariate"]


def _plan_split(worker: Worker, arm: str, split: int, methods: Sequence[str], work: Work) -> None:
    surface, spec, patients = worker.surface(arm, split), worker.spec, len(worker.inputs.splits[split][1])
    units, each = len(Units.named(surface.columns)), _seconds_a_risk(surface)
    for method in methods if units else ():
        if method == "kernel_shap" and units > MOST_FEATURES:
            work.notes[
                f"{arm} has over {MOST_FEATURES:,} inputs, so kernel_shap explains groups of them, "
                "and shares each group's value among its features by the model's slopes."
            ] = None
        if method in SHAP:
            pairs = pairs_for(units if units <= MOST_FEATURES else 500, spec.centres, spec.coalitions)
            risks = patients * (2 * pairs if method == "kernel_shap" else 6 * SAMPLED)
            for background in spec.backgrounds:
                work.add(Task(method, arm, split, background), ceil(patients / _PATIENTS), risks * each + 1)
                work.risks += risks
        elif sets := len(worker.sets(surface)):
            risks = patients * sets * (spec.repeats if spec.replace == "shuffle" else 1)
            work.add(
                Task(method, arm, split),
                ceil(sets / _SETS),
                risks * (_seconds_an_edit(surface) if surface.takes_edits else each),
            )
            work.risks += risks


def _plan_chain(worker: Worker, arm: str, work: Work) -> None:
    surface = worker.surface(arm, ALL_ROWS)
    model = surface.fitted.model
    if not (isinstance(model, AutoSurv) and surface.layout.omics):
        return
    if model.finetune and model.members > 1:
        work.notes[f"{arm}'s members each have latents of their own, so it gets no chain."] = None
        return
    work.add(Task("chain", arm), 1, 5)
    for layer in surface.sources:
        _plan_layer(worker, "halves", layer, work)


def _plan_layer(worker: Worker, method: str, name: str, work: Work) -> None:
    features, adjusted = len(worker.cohort.layers[name].names), worker.spec.adjust and method == "univariate"
    seconds = features * len(worker.cohort) * 3e-7 * (1 + adjusted * worker.cohort.covariates.shape[1] * 2)
    work.add(Task(method, name), ceil(features / _FEATURES), seconds)


def _seconds_a_risk(surface: Surface) -> float:
    """A rough rule, only for stating the cost and pacing the progress bar."""
    stored = sum(
        array.size for part in (surface.fitted.weights, surface.fitted.encoder) for array in part.values()
    )
    return len(surface.columns) * (1e-9 if surface.differentiable else 4e-9) + min(stored, 2e6) * 3e-11 + 3e-7


def _seconds_an_edit(surface: Surface) -> float:
    """As rough. What follows the first sum over the inputs costs as much as ever: a kernel, or a placing of the row."""
    arrays = surface.fitted.features.state | surface.fitted.weights
    costs = {"anchors": 5e-9, "rows": 5e-9, "places": 1e-7, "factors": 3e-7}  # for each row of these arrays
    later = sum(
        len(x) * costs[own] for name, x in arrays.items() if (own := name.rpartition("/")[2]) in costs
    )
    return 5e-7 + later + (1e-9 * surface.pathways.count if surface.pathways else 0)
