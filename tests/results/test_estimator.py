import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import (
    as_integrated_brier_score_scorer,
    concordance_index_censored,
    integrated_brier_score,
)
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv
from studies import simulate

from raysurv import SurvivalEstimator, UserError
from raysurv.evaluate.subgroups import embedding
from raysurv.models.neural import NeuralModel
from raysurv.models.registry import MODELS
from raysurv.search.spaces import parameter_types

TABLES = simulate(140)
X = TABLES["mrna"].iloc[:, :20].join(TABLES["clinical"][["age", "stage"]])
Y = Surv.from_dataframe("event", "time", TABLES["clinical"])
GENES = X.iloc[:, :20].to_numpy()


@pytest.mark.parametrize("name", MODELS)
def test_every_model_fits_scores_and_gives_curves_that_fall_with_risk(name):
    short = {"epochs": 8, "pretrain.epochs": 3, "trees": 10}
    given = {
        key.replace(".", "__"): value for key, value in short.items() if key in parameter_types(MODELS[name])
    }
    model = clone(SurvivalEstimator(name, covariates=["age", "stage"], inner=0, **given)).fit(
        X[:100], Y[:100]
    )
    risk, curves = model.predict(X[100:]), model.predict_survival_function(X[100:], return_array=True)
    expected = concordance_index_censored(Y["event"][100:], Y["time"][100:], risk)[0]
    assert model.score(X[100:], Y[100:]) == pytest.approx(expected)
    assert (np.diff(np.column_stack([np.ones(40), curves, np.zeros(40)]), axis=1) <= 1e-12).all()
    assert curves[risk.argmax()].mean() <= curves[risk.argmin()].mean()
    assert_allclose(model.predict(X[100:101].iloc[:, ::-1]), risk[:1], atol=1e-5)
    if issubclass(MODELS[name], NeuralModel):
        places = embedding(model.forecaster_.fitted, model._cohort(X[100:].reset_index(drop=True)))
        assert len(places) == 40 < 40 * places.shape[1]


def test_clinical_cox_is_scikit_survivals_cox_model():
    x = GENES[:, [0, 10, 11]]
    ours = SurvivalEstimator("clinical_cox", l2=1e-9, ties="breslow").fit(x, Y)
    theirs = CoxPHSurvivalAnalysis().fit(x, Y)
    for method in ("predict_survival_function", "predict_cumulative_hazard_function"):
        for own, other in zip(getattr(ours, method)(x[:3]), getattr(theirs, method)(x[:3]), strict=True):
            assert_allclose(own(other.x), other(other.x), rtol=1e-4, atol=1e-6)


def test_works_in_a_pipeline_under_grid_search_and_survives_pickling():
    pipeline = make_pipeline(StandardScaler(), SurvivalEstimator("deepsurv", inner=0, epochs=30))
    grid = {"survivalestimator__lr": np.array([1e-9, 0.03]), "survivalestimator__layers": np.array([1])}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(GENES, Y)
    assert search.best_params_["survivalestimator__lr"] == 0.03
    assert search.best_score_ > 0.75
    assert_allclose(pickle.loads(pickle.dumps(search)).predict(GENES), search.predict(GENES))
    scorer = as_integrated_brier_score_scorer(SurvivalEstimator("coxph"), times=np.arange(5, 40))
    assert (
        GridSearchCV(scorer, {"estimator__l2": [30, 100]}, cv=2, error_score="raise")
        .fit(GENES, Y)
        .best_score_
        > -0.2
    )


def test_list_is_searched_on_inner_folds_and_the_seed_repeats_a_fit():
    model = SurvivalEstimator("deepsurv", epochs=20, lr=[1e-9, 0.03], inner=2).fit(X, Y)
    assert model.config_ == {"epochs": 20, "lr": 0.03}
    assert_allclose(clone(model).fit(X, Y).predict(X), model.predict(X))


def test_forest_that_learnt_noise_by_heart_promises_no_more_than_kaplan_meier():
    noise, times = np.random.default_rng(0).normal(size=(140, 30)), np.arange(5.0, 60)
    model = SurvivalEstimator("rsf", trees=20, min_leaf=[2, 3]).fit(noise[:90], Y[:90])
    assert model.score(noise[:90], Y[:90]) > 0.85
    curves = np.array([curve(times) for curve in model.predict_survival_function(noise[90:])])
    steps, survival = kaplan_meier_estimator(Y["event"][:90], Y["time"][:90])
    plain = np.tile(survival[np.searchsorted(steps, times, "right") - 1], (50, 1))
    assert (
        integrated_brier_score(Y, Y[90:], curves, times)
        < integrated_brier_score(Y, Y[90:], plain, times) + 0.005
    )


@pytest.mark.parametrize(
    ("parameters", "x", "says"),
    [
        ({"model": "deepsurv", "dropuot": 0.1}, X, 'no parameter "dropuot". Did you mean "dropout"'),
        ({"l2": -1}, X, "^l2 is -1, but"),
        ({"covariates": ["aeg"]}, X, 'X has no column "aeg"'),
        ({"covariates": ["age"]}, X, "List categories as covariates"),
        ({}, pd.DataFrame(GENES + np.inf), "infinite"),
        ({"model": "deepsurv", "lr": 1e30, "epochs": 5}, X, "diverged"),
    ],
)
def test_mistakes_are_named(parameters, x, says):
    with pytest.raises(UserError, match=says):
        SurvivalEstimator(**parameters).fit(x, Y)
    with pytest.raises(NotFittedError):
        SurvivalEstimator(**parameters).predict(X)


def test_import_loads_no_large_library_and_a_fit_no_ray():
    code = (
        "import sys, raysurv; print(*{'numpy', 'pandas', 'torch'} & set(sys.modules))\n"
        "import numpy as np; from sksurv.util import Surv\n"
        "x = np.random.default_rng(0).random((30, 3)); y = Surv.from_arrays(x[:, 1] > 0.2, x[:, 0])\n"
        "print(raysurv.SurvivalEstimator('deepsurv', epochs=2).fit(x, y).predict(x).shape, 'ray' in sys.modules)"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
        == "\n(30,) False\n"
    )
