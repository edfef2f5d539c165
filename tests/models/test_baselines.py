"""The classical models against their libraries, which know nothing of how raysurv calls or saves them."""

from dataclasses import replace

import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.util import Surv

from raysurv import limits
from raysurv.errors import UserError
from raysurv.models.registry import MODELS
from raysurv.nn.loop import Member, Pack
from raysurv.nn.rows import Rows


def rows(seed, count, genes=12):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(genes + 2, count)).astype(np.float32)
    time = rng.exponential(10 * np.exp(-x[0] - 0.5 * x[-1])).round()  # with ties, and times of 0
    return Rows({"mrna": x[:-2], "clinical": x[-2:]}, time, rng.random(count) < 0.7)


TRAIN, NEW = rows(0, 120), rows(1, 40)
OUTCOME = Surv.from_arrays(TRAIN.event, TRAIN.time)
HORIZON = TRAIN.time[~TRAIN.event].mean()
LABELLED = TRAIN.event | (TRAIN.time >= HORIZON)
CLASSES = (TRAIN.event & (TRAIN.time <= HORIZON))[LABELLED]


def risks(*models, train=TRAIN, new=NEW):
    outcomes = models[0].fit(models, Pack([Member(train, None, seed=3)] * len(models), 0, models[0].budget))
    return [model.risk(outcome.weights, new, "cpu") for model, outcome in zip(models, outcomes, strict=True)]


@pytest.mark.parametrize("genes", [12, 90])
@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_coxph_equals_scikit_survival_with_a_penalty_for_each_column(genes, ties):
    train, new = rows(0, 60, genes), rows(1, 9, genes)
    reference = CoxPHSurvivalAnalysis(np.repeat([30.0, 5.0], [genes, 2]), ties=ties)
    reference.fit(train.joined().astype(float), Surv.from_arrays(train.event, train.time))
    (risk,) = risks(MODELS["coxph"](l2=30, ties=ties), train=train, new=new)
    assert_allclose(risk, reference.predict(new.joined()), atol=1e-4)


def test_coxph_reaches_the_optimum_where_the_features_can_order_the_patients_perfectly():
    train = replace(rows(0, 200, 2000), time=np.random.default_rng(1).exponential(size=200))
    (risk,) = risks(MODELS["coxph"](l2=0.1, clinical_l2=0.1), train=train, new=train)
    at_risk = np.where(train.time >= train.time[train.event, None], risk, -np.inf)
    residuals = train.event - softmax(at_risk, axis=1).sum(0)
    x = train.joined().astype(float)
    assert_allclose(0.1 * np.linalg.solve(x @ x.T, risk), residuals, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "limit"), [("svm", "patients in a kernel"), ("coxph", "patients and features both")]
)
def test_a_model_with_a_square_matrix_refuses_what_would_not_fit(name, limit, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, limit, 10)
    with pytest.raises(UserError, match=f"{name}: the limit is 10 {limit}"):
        risks(MODELS[name]())


def test_survival_forest_of_a_large_cohort_merges_neighbouring_times_and_keeps_its_order(monkeypatch):
    train = replace(TRAIN, time=TRAIN.time + np.random.default_rng(0).random(120))
    (exact,) = risks(MODELS["rsf"](), train=train)
    monkeypatch.setattr("raysurv.models.baselines.rsf._CELLS", 0)
    assert 0.95 < np.corrcoef(risks(MODELS["rsf"](), train=train)[0], exact)[0, 1] < 0.9999


def test_coxnet_gets_every_alpha_from_one_path_with_the_covariates_lightly_penalised(monkeypatch):
    alphas = [0.3162, 0.1, 0.01]
    penalty = np.repeat([1, 0.05], [12, 2])
    fits = []
    fit = CoxnetSurvivalAnalysis.fit
    references = [
        CoxnetSurvivalAnalysis(alphas=[a], penalty_factor=penalty).fit(TRAIN.joined(), OUTCOME)
        for a in alphas
    ]
    monkeypatch.setattr(CoxnetSurvivalAnalysis, "fit", lambda *given: fits.append(fit(*given)) or fits[-1])
    for risk, reference in zip(risks(*(MODELS["coxnet"](alpha=a) for a in alphas)), references, strict=True):
        assert_allclose(risk, NEW.joined() @ reference.coef_[:, 0], atol=0.02)
    solved = np.concatenate([net.alphas_ for net in fits])
    assert len(set(solved)) == len(solved)


def test_survival_forest_as_arrays_equals_the_librarys_on_the_true_times():
    reference = RandomSurvivalForest(15, min_samples_leaf=10, random_state=3).fit(TRAIN.joined(), OUTCOME)
    assert_allclose(np.exp(risks(MODELS["rsf"](trees=15))[0]), reference.predict(NEW.joined()), rtol=1e-5)


def test_classifiers_learn_from_the_rows_whose_class_is_known():
    x = TRAIN.joined()[LABELLED]
    forest = RandomForestClassifier(15, min_samples_leaf=5, random_state=3).fit(x, CLASSES)
    assert_allclose(risks(MODELS["random_forest"](trees=15))[0], forest.predict_proba(NEW.joined())[:, 1])
    margin = SVC(gamma=1 / x.var(0).sum()).fit(x, CLASSES).decision_function(NEW.joined())
    assert_allclose(risks(MODELS["svm"]())[0], 1 / (1 + np.exp(-2 * margin)), atol=1e-5)
    nearest = np.square(NEW.joined()[:, None] - x).sum(2).argsort(1)[:, :9]
    assert_allclose(risks(MODELS["knn"](neighbours=9))[0], CLASSES[nearest].mean(1))


def test_a_horizon_that_leaves_one_class_is_refused_with_the_range_that_would_do():
    with pytest.raises(UserError, match=r"horizon of 9999 leaves \d+ events and 0 survivors.*between 0 and"):
        risks(MODELS["svm"](horizon=9999))


def test_boosted_cox_equals_xgboost_on_the_true_times():
    model = MODELS["xgb_cox"](epochs=20, row_share=1, feature_share=1)
    data = xgboost.QuantileDMatrix(
        TRAIN.joined(), (TRAIN.time + 1) * np.where(TRAIN.event, 1, -1), max_bin=32
    )
    settings = {"objective": "survival:cox", "eta": 0.05, "max_depth": 2, "min_child_weight": 3, "lambda": 5}
    booster = xgboost.train(settings | {"max_bin": 32, "base_score": 1, "nthread": 1}, data, 20)
    assert_allclose(np.exp(risks(model)[0]), booster.inplace_predict(NEW.joined()), rtol=1e-5)


def test_boosting_continued_from_a_rung_equals_boosting_straight_through():
    model, member = MODELS["xgb_aft"](epochs=18), Member(TRAIN, NEW, seed=3)
    (straight,), (halfway,) = (model.fit([model], Pack([member], 0, stop)) for stop in (18, 6))
    (continued,) = model.fit([model], Pack([replace(member, earlier=halfway)], 6, 18))
    assert_allclose(
        model.risk(continued.weights, NEW, "cpu"), model.risk(straight.weights, NEW, "cpu"), atol=1e-6
    )
