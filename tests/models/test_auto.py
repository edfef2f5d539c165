"""`auto` against planted effects, scikit-survival and numerical integration."""

from dataclasses import replace

import numpy as np
import pytest
from inline import Inline
from numpy.testing import assert_allclose
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv
from studies import plan_for, simulate

from raysurv.features.levels import Covariate, DescribedRows, places
from raysurv.models.auto.model import Auto
from raysurv.nn.rows import Rows
from raysurv.stats.cox import CoxRegression
from raysurv.stats.evidence import Group, Posterior
from raysurv.storage.arrays import decode, encode

QUICK = Auto(networks=False)


def planted(effect, patients=400, features=60, seed=0):
    """Training rows, 1,500 test rows and their true risk: `effect` of the genes and age, and a little of age."""
    rng, count = np.random.default_rng(seed), patients + 1500
    x, age = rng.standard_normal((features, count), "f"), rng.standard_normal((1, count), "f")
    risk = effect(x, age[0]) + 0.5 * age[0]
    death, leaving = rng.exponential(np.exp(risk.mean() - risk)), rng.exponential(2, count)
    train, test = (
        Rows(
            {"mrna": x[:, own], "clinical": age[:, own]},
            np.minimum(death, leaving)[own],
            (death < leaving)[own],
        )
        for own in (slice(patients), slice(patients, None))
    )
    return train, test, risk[patients:]


def c_of(risk, rows):
    return concordance_index_censored(rows.event, rows.time, risk)[0]


def library_cox(x, rows, alpha=1e-6):
    return CoxPHSurvivalAnalysis(alpha, ties="efron").fit(x.T, Surv.from_arrays(rows.event, rows.time))


def test_given_scales_the_fit_is_a_ridge_cox_model():
    train, _, _ = planted(lambda x, age: x[0], 150, 4)
    x = train.joined().T.astype(float)
    posterior = Posterior.of(CoxRegression(train.time, train.event), [Group(x[:4], 0.1), Group(x[4:], 0.5)])
    expected = library_cox(x, train, np.array([100.0] * 4 + [4.0])).coef_
    assert_allclose(np.hstack([group.fitted for group in posterior.groups]), expected, atol=1e-5)


@pytest.mark.parametrize("slope", [0, 0.2, 1])
def test_learnt_scale_gives_the_posterior_mean_of_numerical_integration(slope):
    train, _, _ = planted(lambda x, age: slope * x[0], 300, 1)
    x, betas, logs = train.blocks["mrna"].astype(float), np.linspace(-2, 2, 801), np.linspace(-7, 7, 300)
    hazards, at_risk = np.exp(np.outer(betas, x)), train.time >= train.time[train.event, None]
    likelihood = np.log(hazards[:, train.event] / (hazards @ at_risk.T)).sum(1)
    scales = 0.1 * np.exp(0.5 * logs)[:, None]
    prior = (1 + logs**2 / 3) ** -2 @ (np.exp(-((betas / scales) ** 2) / 2) / scales)
    weight = prior * np.exp(likelihood - likelihood.max())
    (group,) = Posterior.of(CoxRegression(train.time, train.event), [Group(x, 0.1, 0.5)]).groups
    assert group.fitted[0] == pytest.approx(weight @ betas / weight.sum(), abs=0.01)


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        (["i", "ii", "iii", "iv"], [0, 1, 2, 3]),
        (["stage ia", "stage ib", "stage iia", "stage iv", "stage x"], [0, 0.25, 1, 2, np.nan]),
        (["g1", "g2", "g3", "gx"], [0, 1, 2, np.nan]),
        (["10", "6", "7"], [2, 0, 1]),
        (["high", "intermediate", "low"], [3, 2, 1]),
        (["basal", "her2", "luma", "lumb"], [np.nan] * 4),
        (["idc", "ilc", "immc"], [np.nan] * 3),
        (["g2", "g3"], [np.nan] * 2),
    ],
)
def test_levels_are_ordered_only_if_their_names_are(levels, expected):
    assert_allclose(places(levels), expected)


def test_a_thin_level_borrows_its_risk_from_its_neighbours_only_if_they_are_ordered():
    rng = np.random.default_rng(0)
    stage = np.repeat(np.arange(4), [100, 100, 100, 5])
    x = (np.eye(4)[:, stage] - np.bincount(stage)[:, None] / len(stage)).astype("f")
    time, event = rng.exponential(np.exp(-0.8 * stage)), stage < 3
    time[stage == 3] = 1e-6  # censored at once, so the data say nothing of the last level

    def risks(*levels):
        rows = DescribedRows({"clinical": x}, time, event, covariates=(Covariate("stage", levels),))
        return QUICK.risk(QUICK.estimate(rows, 0), rows, "cpu")[::100]

    assert risks("i", "ii", "iii", "iv").argsort().tolist() == [0, 1, 2, 3]
    assert risks("a", "b", "c", "d").argmax() == 2


@pytest.mark.parametrize(
    ("effect", "part"),
    [
        (lambda x, age: x[0] * x[1], "interaction"),
        (lambda x, age: age * x[0], "interaction"),
        (lambda x, age: 0.7 * x[0] ** 2, "curve"),
        (lambda x, age: 1.3 * np.sin(2 * x[0]), "curve"),
        (lambda x, age: 1.5 * np.abs(age), "1 covariate"),
    ],
)
def test_non_linear_effects_are_found_on_an_honest_scale(effect, part):
    train, test, truth = planted(effect)
    weights = decode(encode(QUICK.estimate(train, 0)))
    risk = QUICK.risk(weights, test, "cpu")
    linear = library_cox(test.joined().T[[0, 1, -1]], test).predict(test.joined()[:, [0, 1, -1]])
    assert c_of(risk, test) > max(c_of(truth, test) - 0.02, c_of(linear, test) + 0.04)
    assert library_cox(risk[None], test).coef_[0] == pytest.approx(1, abs=0.25)
    assert part in QUICK.describe(weights)


def test_an_interaction_of_hidden_factors_is_found_among_the_components():
    train, test, truth = planted(lambda x, age: x[0] * x[1], features=124)
    train, test = (
        replace(r, blocks=r.blocks | {"mrna": r.blocks["mrna"][4:] + r.blocks["mrna"][:4].repeat(30, 0)})
        for r in (train, test)
    )
    weights = QUICK.estimate(train, 0)
    assert c_of(QUICK.risk(weights, test, "cpu"), test) > c_of(truth, test) - 0.04
    assert "component products" in QUICK.describe(weights)


def test_networks_join_where_no_term_fits_and_treat_each_row_by_itself():
    train, test, _ = planted(lambda x, age: 0.6 * (np.abs(x[:6].sum(0)) - np.abs(x[6:].sum(0))), features=12)
    model = Auto(terms=False)
    weights = decode(encode(model.estimate(train, 0)))
    risk, without = model.risk(weights, test, "cpu"), replace(model, networks=False)
    assert c_of(risk, test) > c_of(without.risk(without.estimate(train, 0), test, "cpu"), test) + 0.08
    assert "neural networks" in model.describe(weights)
    one = Rows({name: x[:, 7:8] for name, x in test.blocks.items()}, test.time[7:8], test.event[7:8])
    assert model.risk(weights, one, "cpu")[0] == pytest.approx(risk[7], abs=1e-5)


def test_noise_adds_no_part_and_costs_little():
    train, test, truth = planted(lambda x, age: 0 * age, features=1000)
    weights = Auto().estimate(train, 0)
    assert weights["parts"].tolist() == ["1 covariate", "the mrna layer"]
    assert c_of(Auto().risk(weights, test, "cpu"), test) > c_of(truth, test) - 0.02


def test_a_small_layer_with_signal_is_not_drowned_by_a_wide_one_without():
    train, test, truth = planted(lambda x, age: 0.25 * x[:15].sum(0), features=1515)
    train, test = (
        replace(r, blocks=r.blocks | {"mrna": r.blocks["mrna"][15:], "protein": r.blocks["mrna"][:15]})
        for r in (train, test)
    )
    assert c_of(QUICK.risk(QUICK.estimate(train, 0), test, "cpu"), test) > c_of(truth, test) - 0.025


def test_a_patient_without_the_layer_gets_no_risk_from_its_curve():
    train, test, _ = planted(lambda x, age: x[0] ** 2)
    weights, blocks = QUICK.estimate(train, 0), {name: np.zeros_like(x) for name, x in test.blocks.items()}
    lacking = replace(test, blocks=blocks, present={"mrna": np.arange(len(test)) > 0})
    unknown, at_the_bottom = QUICK.risk(weights, lacking, "cpu")[:2]
    assert abs(unknown) < 0.15
    assert at_the_bottom < -0.6


def test_a_difference_between_strata_is_not_learnt():
    train, test, _ = planted(lambda x, age: 3.0 * (x[0] > 0), features=5)
    rows = replace(train, strata=(train.blocks["mrna"][0] > 0).astype(int))
    pooled, within = (QUICK.risk(QUICK.estimate(own, 0), test, "cpu") for own in (train, rows))
    high = test.blocks["mrna"][0] > 0
    assert pooled[high].mean() - pooled[~high].mean() > 2
    assert abs(within[high].mean() - within[~high].mean()) < 0.5


def test_without_any_varying_input_all_get_one_risk():
    train, test, _ = planted(lambda x, age: x[0])
    weights = Auto().estimate(replace(train, blocks={"clinical": 0 * train.blocks["clinical"]}), 0)
    assert not Auto().risk(decode(encode(weights)), test, "cpu").any()
    assert "same risk" in Auto().describe(weights)


@pytest.mark.parametrize(
    ("entry", "parts", "least"),
    [
        ({}, ["2 covariates", "the mrna layer", "the mirna layer"], 0.75),
        ({"clinical": False}, ["the mrna layer", "the mirna layer"], 0.75),
        ({"omics": []}, ["2 covariates"], 0.5),
    ],
)
def test_a_study_runs_with_or_without_covariates_and_omics(tmp_path, entry, parts, least):
    plan = plan_for(tmp_path, simulate(200), models=[{"model": "auto", "space": {"networks": False}} | entry])
    inline, test = Inline(plan, tmp_path), plan.cohort.take(plan.splits.test[0])
    fitted = inline.refit("auto", 0, inline.search([0])["auto", 0])
    assert fitted.weights["parts"].tolist()[: len(parts)] == parts
    assert c_of(fitted.risk(test), test) > least
    assert abs(fitted.training["risk"].mean()) < 1e-5


def test_training_rows_name_their_covariates_and_levels(tmp_path):
    plan = plan_for(tmp_path, models=[{"model": "auto"}])
    fold, steps = plan.splits.training[0].whole, plan.arms[0].recipe({}).features
    _, train, _ = Inline(plan, tmp_path).runner.features(fold, steps)
    assert train.covariates == (Covariate("age"), Covariate("stage", ("i", "ii", "iii")))
