"""Every registered model can be explained, whatever its feature steps."""

from dataclasses import replace

import numpy as np
import plain
import pytest
import shap
import torch
from explaining import Explained
from numpy.testing import assert_allclose
from sksurv.metrics import concordance_index_censored
from studies import plan_for, simulate

from raysurv.explain.results import load_explanation
from raysurv.models.baselines.boosting import Boosted
from raysurv.models.neural import NeuralModel
from raysurv.models.registry import MODELS
from raysurv.search.spaces import parameter_types

SMALLER = {"pathway_min": 5, "clusters": 8, "embedding": 4, "trees": 10, "lr": 0.01}
NOT_ADDITIVE = {"salmon", "mdcadon", "mogonet", "mocsc", "deepomicssurv", "deephit", "cnn", "rnn"}
PLANTED = {f"g{i}" for i in range(10)}


def explained(folder, name, device="cpu", **space):
    space = {key: value for key, value in SMALLER.items() if key in parameter_types(MODELS[name])} | space
    search = {"trials": 1, "pretrain_trials": 1, "max_epochs": 30}
    plan = plan_for(
        folder,
        simulate(160),
        models=[{"model": name, "space": space}],
        search=search,
        splits={"outer": 4, "inner": 2},
    )
    run = Explained(replace(plan, arms=plan.arms[:1]), folder, device=device)
    return run, plan.cohort.take(plan.splits.test[0])


@pytest.mark.parametrize("name", MODELS)
def test_shapley_values_sum_to_each_patients_risk_by_the_method_that_is_named(tmp_path, name, device):
    run, test = explained(tmp_path, name, device)
    own = (
        "deep_shap"
        if issubclass(MODELS[name], NeuralModel)
        else "tree_shap"
        if issubclass(MODELS[name], Boosted)
        else None
    )
    tables = run.explain(
        methods=["kernel_shap", "permutation", *filter(None, [own])], coalitions=1, repeats=2, centres=4
    )
    methods = {"kernel_shap", *([own] if own and name not in NOT_ADDITIVE else [])}
    assert set(tables["importance"].method) == {"permutation", *methods}
    assert ("so it gets kernel_shap" in " ".join(run.work.notes)) == (name in NOT_ADDITIVE)
    risk = run.models[name, 0].risk(test)
    for method in methods:
        values = load_explanation(tmp_path, name, method)
        assert list(values.instance_names) == test.ids.tolist()
        assert_allclose(values.values.sum(1) + values.base_values, risk, atol=2e-3 * risk.std() + 1e-6)
    features = tables["importance"].query("level == 'feature'")
    assert set(features.feature) <= {*simulate()["mrna"], *simulate()["mirna"], "age", "stage"}
    assert features.standard_error.notna().all()


@pytest.mark.parametrize("reduce", ["ward", "univariate", "pca", "eigengenes", "kernel_pca"])
def test_importance_reaches_the_users_genes_with_their_direction(tmp_path, reduce):
    run, _ = explained(
        tmp_path,
        "coxph",
        **{"mrna.reduce": reduce, "components": 10 if reduce == "univariate" else 4, "l2": 30},
    )
    genes = run.explain(coalitions=200)["importance"].query("layer == 'mrna' and level != 'layer'")
    assert set(genes.query("method == 'kernel_shap'").feature[:10]) == PLANTED
    assert genes.query("level == 'pathway'").feature.iloc[0] == "set0"
    assert (genes.direction[genes.feature.isin(PLANTED)] > 0.5).all()


def test_a_layer_that_a_patient_lacks_gets_none_of_their_risk(tmp_path):
    run, test = explained(tmp_path, "coxph", reduce="pca", components=3)
    run.explain(methods=["kernel_shap"])
    values = load_explanation(tmp_path, "coxph")
    of_mirna = values.values[:, [name.startswith("mirna") for name in values.feature_names]]
    assert (of_mirna.any(1) == test.layers["mirna"].present).all()
    assert not test.layers["mirna"].present.all()


@pytest.mark.parametrize("replace_by", ["shuffle", "zero"])
@pytest.mark.parametrize(
    "name",
    [
        "deepsurv",
        "cox_pasnet",
        "autosurv",
        "coxph",
        "auto",
        "xgb_cox",
        "xgb_classifier",
        "rsf",
        "random_forest",
        "svm",
    ],
)
def test_drop_in_c_equals_a_plain_loop_over_features_pathways_and_layers(
    tmp_path, name, replace_by, monkeypatch
):
    run, test = explained(tmp_path, name)
    monkeypatch.setattr("raysurv.explain.tasks.seed_for", lambda *parts: 5)
    found = run.explain(methods=["permutation"], replace=replace_by, repeats=3)["importance"].set_index(
        ["level", "feature"]
    )
    test, fitted = test.take(np.lexsort((test.event, -test.time))), run.models[name, 0]

    def c(columns=slice(0), order=None):
        rows = fitted.features.transform(test)
        rows.blocks["mrna"][columns] = 0 if order is None else rows.blocks["mrna"][columns][:, order]
        return concordance_index_censored(
            test.event, test.time, fitted.model.risk(fitted.weights, fitted.encoded(rows, "cpu"), "cpu")
        )[0]

    for key, columns in {
        ("feature", "g3"): slice(3, 4),
        ("pathway", "set0"): slice(10),
        ("layer", "mrna"): slice(40),
    }.items():
        rng = np.random.default_rng(5)
        drops = [
            c() - c(columns, rng.permutation(len(test)) if replace_by == "shuffle" else None)
            for _ in range(3)
        ]
        assert found.loc[key, ["importance", "standard_error"]].tolist() == pytest.approx(
            [np.mean(drops), np.std(drops) / 2**0.5], abs=1e-9
        )


@pytest.mark.parametrize("reduce", ["pca", "kernel_pca", "mds", "nmf", "autoencoder"])
def test_drop_in_c_behind_a_reducer_equals_that_of_shuffling_the_files_column(tmp_path, reduce, monkeypatch):
    run, test = explained(tmp_path, "coxph", reduce=reduce, components=4, l2=30)
    monkeypatch.setattr("raysurv.explain.tasks.seed_for", lambda *parts: 5)
    found = run.explain(methods=["permutation"], repeats=2)["importance"].set_index("feature").importance
    test = test.take(np.lexsort((test.event, -test.time)))
    genes = test.layers["mrna"]

    def c(columns, order):
        values = genes.values[genes.row]
        values[:, columns] = values[order][:, columns]
        layers = test.layers | {"mrna": replace(genes, values=values, row=np.arange(len(test)))}
        risk = run.models["coxph", 0].risk(replace(test, layers=layers))
        return concordance_index_censored(test.event, test.time, risk)[0]

    for name, columns in {"g3": [3], "g30": [30], "set0": slice(10)}.items():
        rng = np.random.default_rng(5)
        shuffled = np.mean([c(columns, rng.permutation(len(test))) for _ in range(2)])
        assert found[name] == pytest.approx(c([], slice(None)) - shuffled, abs=1e-9)


def test_deep_shap_equals_shaps_on_a_plain_network_with_the_same_weights(tmp_path):
    run, test = explained(tmp_path, "deepsurv", layers=2)
    run.explain(methods=["deep_shap"])
    fitted, whole = run.models["deepsurv", 0], test.take(np.flatnonzero(test.layers["mirna"].present))
    first, second, last = plain.TWINS["DeepSurv"](fitted.weights, fitted.model, None).parts
    network = torch.nn.Sequential(first, torch.nn.ReLU(), second, torch.nn.ReLU(), last)
    background = run.worker.explainer("deepsurv", 0, "training").background.T[:100]
    expected = shap.DeepExplainer(network, background).shap_values(
        torch.tensor(fitted.features.transform(whole).joined()), check_additivity=False
    )
    found = load_explanation(tmp_path, "deepsurv", "deep_shap").values[test.layers["mirna"].present]
    assert_allclose(found[:, :47], expected[:, :47, 0], atol=1e-5)


@pytest.mark.parametrize("name", ["coxph", "cox_pasnet"])
def test_too_many_inputs_are_explained_in_groups_and_the_output_says_so(tmp_path, name, monkeypatch):
    for module in ("shapley", "planning"):
        monkeypatch.setattr(f"raysurv.explain.{module}.MOST_FEATURES", 30)
    monkeypatch.setattr("raysurv.explain.units._GROUPS", 9)
    run, test = explained(tmp_path, name)
    importance = run.explain(methods=["kernel_shap"], coalitions=100)["importance"].query(
        "level == 'feature' and layer == 'mrna'"
    )
    values = load_explanation(tmp_path, name)
    assert "explains groups" in " ".join(run.work.notes)
    groups = run.worker.explainer(name, 0, "training").groups.table.feature.tolist()
    assert (len(groups) < 15, "set0" in groups, importance.grouped.all()) == (
        True,
        name == "cox_pasnet",
        True,
    )
    if name == "coxph":  # a linear model's features get their own Shapley values all the same
        centres, weights = run.worker.explainer(name, 0, "training").centres
        slopes = run.models[name, 0].weights["coefficients"][:40]
        assert_allclose(
            values.values[:, :40],
            (values.data[:, :40] - (centres @ weights)[:40].numpy()) * slopes,
            atol=1e-5,
        )
    assert_allclose(values.values.sum(1) + values.base_values, run.models[name, 0].risk(test), atol=1e-4)
    assert (len(importance), importance.feature.iloc[0] in PLANTED) == (40, True)


def test_a_network_with_a_clinical_path_and_members_is_explained_whole(tmp_path):
    run, test = explained(tmp_path, "autosurv", clinical_path=True, members=2)
    run.explain(methods=["kernel_shap", "deep_shap", "permutation"], coalitions=1)
    for method in ("kernel_shap", "deep_shap"):
        values = load_explanation(tmp_path, "autosurv", method)
        assert_allclose(
            values.values.sum(1) + values.base_values, run.models["autosurv", 0].risk(test), atol=1e-4
        )
