"""What `select` scores a configuration by."""

import numpy as np
import plain
import pytest
import torch
from inline import Inline
from sklearn.metrics import log_loss, mean_squared_error
from sksurv.metrics import concordance_index_censored
from studies import plan_for, simulate

from raysurv.evaluate.tables import choices_table
from raysurv.fitting.fit import Fit
from raysurv.models.registry import MODELS
from raysurv.nn.loop import Member, Pack
from raysurv.nn.rows import Rows
from raysurv.refit.refits import Refit


def rows(seed, count):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(8, count)).astype(np.float32)
    return Rows({"mrna": x}, rng.exponential(10 * np.exp(-x[0])).round() + 1, rng.random(count) < 0.7)


TRAIN, VALID = rows(0, 80), rows(1, 50)


def scored(name, **settings):
    """The last score, and the validation rows' risks and C."""
    model = MODELS[name](**settings | ({} if name == "coxph" else {"epochs": 8, "keep": "last"}))
    (outcome,) = model.fit([model], Pack([Member(TRAIN, VALID, seed=0)], 0, model.budget))
    risk = model.risk(outcome.weights, VALID, "cpu")
    c = concordance_index_censored(VALID.event, VALID.time, risk)[0]
    assert outcome.curve.concordances[-1] == pytest.approx(c)
    return outcome.curve.scores[-1], risk, c


@pytest.mark.parametrize("name", ["deepsurv", "coxph", "xgb_cox"])
def test_likelihood_is_the_held_out_partial_likelihood_per_event(name):
    score, risk, _ = scored(name, select="likelihood")
    assert score == pytest.approx(
        -plain.cox_loss(torch.tensor(risk), VALID.time, VALID.event).item(), rel=1e-5
    )


@pytest.mark.parametrize("name", ["fnn", "xgb_classifier"])
def test_a_classifiers_likelihood_is_that_of_the_known_labels(name):
    score, risk, _ = scored(name, select="likelihood", horizon=7.5)
    known = VALID.event | (VALID.time > 7.5)
    assert score == pytest.approx(-log_loss(VALID.time[known] < 7.5, risk[known]), rel=1e-5)


@pytest.mark.parametrize(("name", "time_of"), [("cnn", np.negative), ("xgb_aft", lambda risk: np.exp(-risk))])
def test_c_minus_mse_takes_the_error_of_uncensored_rows_in_scaled_time(name, time_of):
    score, risk, c = scored(name, select="c_minus_mse", mse_weight=3)
    error = mean_squared_error(VALID.time[VALID.event] / TRAIN.time.max(), time_of(risk)[VALID.event])
    assert score == pytest.approx(c - 3 * error, rel=1e-5)


def test_best_compares_arms_by_c_whatever_each_is_selected_by(tmp_path):
    plan = plan_for(tmp_path, simulate(200), models=[{"model": "coxph", "space": {"select": "likelihood"}}])
    found, whole = Inline(plan, tmp_path).search([0]), plan.splits.training[0].whole
    refits = [Refit(a.name, a.inputs, Fit(whole, a.recipe(found[a.name, 0].config))) for a in plan.arms]
    assert found["coxph", 0].score < 0 < found["clinical_cox", 0].score
    assert choices_table(found, refits, best=True).set_index("model").arm["best"] == "coxph"
