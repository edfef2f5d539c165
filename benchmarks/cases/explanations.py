"""Each explanation of one split's model, without Ray, and enrichment."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from explain import shap_kernel, sklearn_permutation, twin_risk

from cases import Case, Peer, against
from cases.training import prepared, typical_refit
from raysurv.explain.enrichment import GeneSets
from raysurv.explain.run import Explanation
from raysurv.explain.tasks import Task
from raysurv.explain.univariate import Scaled, univariate_cox
from raysurv.study.schema import ExplainSpec

_PATIENTS, _SAMPLED = 8, 7  # that Shapley values are found for; features that a peer is timed on
_MODELS = {
    "deepsurv": ("deepsurv", {}),
    "ewas": ("ewas", {"clusters": 131}),
    "autosurv": ("autosurv", {}),
    "auto": ("auto", {}),
    "coxph": ("coxph", {}),
    "coxph+pca": ("coxph", {"reduce": "pca"}),
    "deepsurv+nmf": ("deepsurv", {"reduce": "nmf"}),
    "deepsurv+kernel_pca": ("deepsurv", {"reduce": "kernel_pca"}),
    "xgb_cox": ("xgb_cox", {}),
    "random_forest": ("random_forest", {}),
    "svm": ("svm", {}),
    "knn": ("knn", {}),
}
_METHODS = {
    "permutation": _MODELS,
    "kernel_shap": ["deepsurv", "ewas", "auto", "coxph+pca", "xgb_cox", "random_forest", "svm"],
    "deep_shap": ["deepsurv", "autosurv"],
    "tree_shap": ["xgb_cox"],
}


def explained(method, model, inputs):
    """deep_shap and tree_shap are shap's own, and so have no peer."""
    run, arm, _ = prepared(inputs, *_MODELS[model])
    typical_refit(run, arm)
    worker = Explanation(run.plan, ExplainSpec(methods=[method], by=["feature"])).worker(run.folder)
    surface, test = worker.surface(arm.name, 0), inputs.cohort.take(run.plan.splits.test[0])
    x = np.ascontiguousarray(surface.inputs(test)[0].T.numpy())
    if method == "permutation":
        note = f"{x.shape[1]:,} inputs, {len(test):,} patients"
        return Case(
            partial(worker.run, Task(method, arm.name, 0)),
            partial(_sklearn, model, surface, x, test),
            note=note,
        )

    def work():
        worker.explainer(arm.name, 0, "training").explain(method, test.take(np.arange(_PATIENTS)), 0)

    def shap():
        theirs = shap_kernel(twin_risk(surface), worker.explainer(arm.name, 0, "training"))
        return Peer(
            "shap, 1 patient", [(partial(theirs.shap_values, x[:1], l1_reg=False, silent=True), _PATIENTS)]
        )

    note = f"{x.shape[1]:,} inputs, {_PATIENTS} patients"
    return Case(work, shap if (method, model) == ("kernel_shap", "ewas") else None, note=note)


def _sklearn(model, surface, x, test):
    """On a network's twin, or else on raysurv's own function of the whole matrix."""

    def whole(x):
        return surface.risk(surface.blocks(torch.from_numpy(x).T), {}).numpy()

    risk = twin_risk(surface) if model in ("deepsurv", "ewas") else whole

    def with_first(columns):
        x[:, :_SAMPLED] = columns
        return risk(x)

    work = partial(sklearn_permutation, with_first, x[:, :_SAMPLED].copy(), test, repeats=1)
    return Peer(f"scikit-learn, {_SAMPLED + 1} scores", [(work, 5 * x.shape[1] / (_SAMPLED + 1))])


def univariate(adjust, inputs):
    from lifelines import CoxPHFitter

    cohort = replace(inputs.cohort, covariates=inputs.cohort.covariates[["age"] * adjust])
    values = cohort.layers["genes"].values
    frame = cohort.covariates.assign(time=cohort.time, event=cohort.event)
    return Case(
        lambda: univariate_cox(Scaled.of(cohort, "genes"), np.arange(values.shape[1]), adjust=adjust),
        against(
            f"lifelines, {_SAMPLED} features",
            lambda: [CoxPHFitter().fit(frame.assign(x=x), "time", "event") for x in values.T[:_SAMPLED]],
            values.shape[1] / _SAMPLED,
        ),
    )


def enrichment(inputs):
    cohort, names = inputs.cohort, inputs.cohort.layers["genes"].names
    profile = np.random.default_rng(0).exponential(size=len(names)) * (1 + (np.arange(len(names)) % 23 == 0))
    sets = GeneSets(Scaled.of(cohort, "genes"), names, cohort.gene_sets, ExplainSpec().permutations, 0)
    return Case(lambda: sets.test(profile, np.arange(len(names)), 20), note=f"{len(cohort.gene_sets):,} sets")


CASES = {
    f"{method}/{model}": partial(explained, method, model)
    for method, own in _METHODS.items()
    for model in own
}
CASES |= {"univariate/alone": partial(univariate, False), "univariate/adjusted": partial(univariate, True)}
CASES |= {"enrichment/profile": enrichment}
