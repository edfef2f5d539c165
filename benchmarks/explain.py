"""Times explanations beside shap, scikit-learn and lifelines, on one core.

usage: explain.py DATA kernel|permutation|univariate... [--device cuda]

The networks are trained here on real cohorts. Peers call a plain `torch.nn` twin with the same weights.
"""

import argparse
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from raysurv.cohort.cohort import Layer
from raysurv.explain.permutation import permutation_importance
from raysurv.explain.shapley import Explainer
from raysurv.explain.surface import Surface
from raysurv.explain.univariate import Scaled, univariate_cox
from raysurv.fitting.runner import prepare_process
from raysurv.nn.kernels import quick_products
from raysurv.plan import make_plan
from raysurv.search.trials import Selection
from raysurv.study.schema import ExplainSpec, Study

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))


def timed(work, device="cpu"):
    clock = time.process_time if device == "cpu" else time.perf_counter
    began = clock()
    return work(), clock() - began


def plan_of(data, cohort, layer, model):
    files = {
        "clinical": "clinical.csv",
        "time_unit": "months",
        "covariates": ["age"],
        "omics": {layer: f"{layer}.parquet"},
    }
    return make_plan(
        Study.model_validate({"cohort": {"root": str(data / "cohorts" / cohort)} | files, "models": [model]})
    )


def trained(plan, device):
    """The first split's surface, training and test patients, and the twin's risk as a function of arrays."""
    from inline import Inline

    arm = plan.arms[0]
    with TemporaryDirectory() as folder:
        chosen = Selection(arm.typical, list(arm.recipe(arm.typical).stops), 0, [])
        fitted = Inline(plan, folder, device=device).refit(arm.name, 0, chosen)
    surface = Surface(fitted, plan.cohort, device)
    training, test = plan.splits.training[0].whole.train, plan.splits.test[0]
    return surface, plan.cohort.take(training), plan.cohort.take(test), twin_risk(surface, device)


def twin_of(surface):
    import plain

    fitted = surface.fitted
    return plain.TWINS[type(fitted.model).__name__](fitted.weights, fitted.model, surface.layout).eval()


def twin_risk(surface, device="cpu"):
    twin = twin_of(surface).to(device)

    @torch.no_grad()
    def risk(x):
        parts = torch.as_tensor(x, dtype=torch.float32, device=device).split(
            [*surface.layout.widths.values()], 1
        )
        with quick_products(len(x) * x.shape[1] * 48):
            return twin(dict(zip(surface.layout.widths, parts, strict=True)), None).double().cpu().numpy()

    return risk


def shap_kernel(risk, explainer):
    """shap's explainer, with the same centres."""
    import shap
    from shap.utils._legacy import DenseData

    centres, weights = (part.double().cpu().numpy() for part in explainer.centres)
    return shap.KernelExplainer(risk, DenseData(centres.T, list(range(len(centres))), None, weights))


def sklearn_permutation(risk, x, test, repeats=5):
    from sklearn.base import BaseEstimator
    from sklearn.inspection import permutation_importance as theirs
    from sksurv.metrics import concordance_index_censored

    class Fitted(BaseEstimator):
        def fit(self, x, y):
            return self

        def score(self, x, y):
            return concordance_index_censored(test.event, test.time, risk(x))[0]

    return theirs(Fitted(), x, test.time, n_repeats=repeats, random_state=0)


def kernel(data, device):
    """Both sides use the same 20 centres. The reference is shap's own, with 16 times its default coalitions."""
    for clusters, checked in ((128, 4), (1024, 2)):
        model = {"model": "ewas", "space": {"clusters": clusters, "epochs": 40}, "pretrain": {"epochs": 5}}
        surface, training, test, risk = trained(
            plan_of(data, "tcga-glioma-methylation", "methylation", model), device
        )
        patients = test.take(np.arange(64))
        explainer = Explainer(surface, training, training, ExplainSpec(), 0)
        theirs = shap_kernel(risk, explainer)
        x, default = surface.inputs(patients)[0].T.cpu().numpy()[:checked], 2 * len(surface.columns) + 2048
        np.random.seed(0)
        peer, peer_time = timed(lambda e=theirs, x=x: e.shap_values(x, l1_reg=False, silent=True), device)
        truth = np.mean(
            [theirs.shap_values(x, nsamples=4 * default, l1_reg=False, silent=True) for _ in range(4)], 0
        )
        explainer.explain("kernel_shap", patients.take(np.arange(1)), 1)
        ours, our_time = timed(lambda e=explainer, own=patients: e.explain("kernel_shap", own, 0), device)
        errors = [
            np.linalg.norm(found - truth) / np.linalg.norm(truth)
            for found in (ours["values"][:checked], peer)
        ]
        each = our_time / len(patients), peer_time / checked
        print(
            f"J = {clusters}: {1000 * each[0]:.1f} ms a patient against {1000 * each[1]:.0f}: "
            f"{each[1] / each[0]:.0f}×. Relative error {errors[0]:.4f} against {errors[1]:.4f}",
            flush=True,
        )


def permutation(data, device):
    space = {
        "max_features": 1500,
        "layers": 2,
        "width": 48,
        "lr": 0.01,
        "l2": 0.1,
        "dropout": 0.2,
        "epochs": 100,
    }
    model = {"model": "deepsurv", "space": space, "clinical": False}
    surface, _, test, risk = trained(plan_of(data, "tcga-kirc", "mrna", model), device)
    x, sets = np.ascontiguousarray(surface.inputs(test)[0].T.cpu().numpy()), list(np.arange(1500)[:, None])

    permutation_importance(surface, test, sets[:9], repeats=5, seed=0)
    with quick_products(np.inf):
        ours, our_time = timed(lambda: permutation_importance(surface, test, sets, repeats=5, seed=0), device)
    peer, peer_time = timed(lambda: sklearn_permutation(risk, x, test), device)
    agreement = np.corrcoef(ours["drops"].mean(1), peer.importances_mean)[0, 1]
    print(
        f"{x.shape}: {our_time:.2f} s against {peer_time:.1f} s: {peer_time / our_time:.0f}×; r = {agreement:.2f}"
    )


def univariate(data, device):
    """The kidney cohort's genes, with noise added, make 20,000 features. lifelines is timed on every 200th."""
    from lifelines import CoxPHFitter

    cohort = plan_of(data, "tcga-kirc", "mrna", "coxph").cohort
    genes, rng = cohort.layers["mrna"], np.random.default_rng(0)
    values = np.resize(genes.values.T, (20_000, len(genes.values))).T + rng.normal(
        0, 0.3, (len(genes.values), 20_000)
    )
    cohort = replace(
        cohort, layers={"mrna": Layer(np.arange(20_000).astype(str), values.astype("f"), genes.row)}
    )
    for adjust in (False, True):
        ours, our_time = timed(
            lambda a=adjust: univariate_cox(Scaled.of(cohort, "mrna"), np.arange(20_000), adjust=a)
        )
        frame = pd.DataFrame(
            {"time": cohort.time, "event": cohort.event} | dict(cohort.covariates.items() if adjust else ())
        )
        frames = [
            frame.assign(x=own) for own in Scaled.of(cohort, "mrna").scores(np.arange(0, 20_000, 200)).T
        ]
        fits, peer_time = timed(lambda own=frames: [CoxPHFitter().fit(each, "time", "event") for each in own])
        gap = np.abs(
            [[f.params_.x, f.standard_errors_.x] for f in fits] - np.column_stack([*ours.values()])[::200]
        ).max()
        print(
            f"adjusted: {adjust}. {our_time:.2f} s against {200 * peer_time:.0f} s: "
            f"{200 * peer_time / our_time:.0f}×; they differ by {gap:.1g}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda path: Path(path).resolve())
    parser.add_argument("what", nargs="+", choices=["kernel", "permutation", "univariate"])
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    prepare_process()
    with threadpool_limits(1):
        for what in arguments.what:
            globals()[what](arguments.data, arguments.device)


if __name__ == "__main__":
    main()
