"""`clinical_path` and `members`, on every network."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from inline import Inline
from numpy.testing import assert_allclose
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv
from studies import AUTOSURV, EWAS, plan_for

from raysurv.keys import seed_for
from raysurv.models.neural import NeuralModel
from raysurv.models.registry import MODELS
from raysurv.nn.loop import Member, Outcome, Pack
from raysurv.nn.rows import Rows

NETWORKS = [name for name, kind in MODELS.items() if issubclass(kind, NeuralModel)]
HAZARDS = "autosurv", "surv_omivae", "cox_pasnet", "salmon", "cox_nnet", "deepsurv", "aecox", "ewas"


def make_rows(seed, count=70, widths=(("omics", 12), ("mirna", 5))):
    rng = np.random.default_rng(seed)
    blocks = {name: rng.random((width, count), "f") for name, width in widths}
    blocks["clinical"] = x = rng.standard_normal((3, count), "f")
    return Rows(blocks, rng.exponential(np.exp(-x[0] - x[1] / 2)), rng.random(count) < 0.7)


TRAIN, VALID = make_rows(0), make_rows(1)


def fitted(model, train=TRAIN, valid=VALID, seed=3):
    return type(model).fit([model], Pack([Member(train, valid, seed)], 0, model.epochs))[0]


def clinical_risk(rows, train=TRAIN):
    cox = CoxPHSurvivalAnalysis(alpha=5, ties="efron")
    cox.fit(train.blocks["clinical"].T.astype(float), Surv.from_arrays(train.event, train.time))
    return cox.predict(rows.blocks["clinical"].T)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_on_the_clinical_path_starts_as_clinical_cox(name):
    model = MODELS[name](clinical_path=True, epochs=1, lr=1e-9)
    risk, expected = model.risk(fitted(model).weights, VALID, "cpu"), clinical_risk(VALID)
    if name in HAZARDS:
        assert_allclose(risk, expected, atol=1e-4)
    assert np.corrcoef(risk.argsort().argsort(), expected.argsort().argsort())[0, 1] > 0.999


@pytest.mark.parametrize("features", [12, 300])  # the second trains in the row space
def test_the_network_learns_the_residual_as_a_plain_model_with_an_offset_does(features):
    train = make_rows(0, widths=[("mrna", features)])
    model = MODELS["deepsurv"](clinical_path=True, layers=1, dropout=0, lr=0.05, epochs=10)
    start = fitted(replace(model, lr=1e-12, epochs=1), train, None).weights
    first = np.hstack([start[f"first.parts.{i}.weight"] for i in range(2)])
    weights = [torch.tensor(w, requires_grad=True) for w in (first, *np.zeros((2, model.width), "f"))]
    x, offset = torch.tensor(train.joined()), torch.tensor(clinical_risk(train, train))
    at_risk = torch.tensor(train.time >= train.time[:, None])

    def risk():
        return offset + (x @ weights[0].T + weights[1]).relu() @ weights[2]

    optimizer = torch.optim.SGD(weights, model.lr, model.momentum, weight_decay=model.l2)
    for _ in range(model.epochs):
        optimizer.zero_grad()
        ((at_risk * risk().exp()).sum(1).log() - risk())[train.event].mean().backward()
        optimizer.step()
    assert (risk() - offset).std() > 0.005
    assert_allclose(model.risk(fitted(model, train, None).weights, train, "cpu"), risk().detach(), atol=1e-4)


@pytest.mark.parametrize("name", NETWORKS)
def test_members_are_the_mean_of_single_networks_and_are_scored_as_that_mean(name):
    one = MODELS[name](clinical_path=True, epochs=2, keep="last", optimizer="sgd", lr=0.05)
    singles = [one.risk(fitted(one, seed=seed).weights, VALID, "cpu") for seed in (3, seed_for(3, 1))]
    outcome = fitted(both := replace(one, members=2))
    risk = both.risk(outcome.weights, VALID, "cpu")
    assert np.abs(singles[0] - singles[1]).max() > 0
    assert_allclose(risk, np.mean(singles, 0), rtol=1e-4, atol=1e-5)
    expected = concordance_index_censored(VALID.event, VALID.time, risk)[0]
    assert (outcome.curve.concordances or outcome.curve.scores)[-1] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("features", [12, 400])
def test_a_pack_of_averages_continues_over_a_rung_as_each_would_alone(features):
    sets = [make_rows(seed, 70 - seed, [("mrna", features)]) for seed in range(4)]
    models = [MODELS["deepsurv"](clinical_path=True, members=3, epochs=9, lr=lr) for lr in (0.01, 0.05)] * 2
    members = [Member(sets[i // 2], sets[2 + i // 2], i // 2) for i in range(4)]
    rung = MODELS["deepsurv"].fit(models, Pack(members, 0, 3, want_state=True))
    resumed = [
        replace(m, earlier=Outcome(o.curve, o.weights, o.state)) for m, o in zip(members, rung, strict=True)
    ]
    for model, m, outcome in zip(
        models, members, MODELS["deepsurv"].fit(models, Pack(resumed, 3, 9)), strict=True
    ):
        alone = fitted(model, m.train, m.valid, m.seed)
        assert_allclose(*(model.risk(o.weights, m.valid, "cpu") for o in (outcome, alone)), atol=1e-4)


@pytest.mark.parametrize("entry", [AUTOSURV, EWAS, EWAS | {"clinical": False}])
def test_both_options_go_through_pretraining_search_and_saving(tmp_path, entry):
    options = {"clinical_path": True, "members": 2}
    plan = plan_for(tmp_path, models=[entry], space=options, search={"trials": 3, "pretrain_trials": 1})
    inline, name = Inline(plan, tmp_path), entry["model"]
    saved = inline.refit(name, 0, inline.search([0])[name, 0])
    assert {len(array) for array in saved.weights.values()} == {2}
    assert ("clinical_path" in saved.weights) == entry.get("clinical", True)
    assert_allclose(saved.risk(plan.cohort.take(plan.splits.training[0].whole.train)), saved.training["risk"])
