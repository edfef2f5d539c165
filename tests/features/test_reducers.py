"""The feature steps that a study can choose, each against a library or a planted truth."""

from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from inline import Inline
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import norm, rankdata
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA, KernelPCA, TruncatedSVD, non_negative_factorization
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import MinMaxScaler
from sksurv.metrics import concordance_index_censored
from sksurv.nonparametric import nelson_aalen_estimator
from studies import plan_for, simulate

from raysurv.cohort.cohort import Cohort
from raysurv.errors import UserError
from raysurv.features.autoencoder import Autoencoder
from raysurv.features.eigengenes import Eigengenes
from raysurv.features.embeddings import KernelPca, Mds, Nmf
from raysurv.features.filters import AboveVariance, MostlyMeasured
from raysurv.features.pipeline import Features
from raysurv.features.projections import Pca, Pls, Svd
from raysurv.features.scalers import Ranks, Symmetric
from raysurv.features.selectors import Rlasso, Univariate, _out_of_bag_importance
from raysurv.features.step import Block
from raysurv.models.preparation import Reduce, Scale

RNG = np.random.default_rng(0)
FACTORS = RNG.normal(size=(240, 4))
X = (FACTORS.repeat([30, 24, 18, 12], axis=1) + RNG.normal(0, 0.4, (240, 84)) + 2).astype(np.float32)
NOISE = RNG.normal(size=(200, 300)).astype(np.float32)
TIME, EVENT = RNG.exponential(np.exp(-1.2 * NOISE[:, 7] + 1.2 * NOISE[:, 250])), RNG.random(200) < 0.8
COHORT = Cohort(np.arange(200), TIME, EVENT, np.arange(200), pd.DataFrame(index=range(200)))


def block(values):
    return Block("mrna", np.asarray(values, np.float32), np.array([f"g{i}" for i in range(len(values[0]))]))


def on_new_rows(step, train=X[:200], other=X[200:]):
    return step.apply(step.fit(block(train), COHORT), block(other))


@pytest.mark.parametrize("rows", [40, 200])
@pytest.mark.parametrize(
    ("step", "reference"),
    [
        (Pca(4), lambda x: PCA(4)),
        (Svd(4), lambda x: TruncatedSVD(4, algorithm="arpack")),
        (KernelPca(4), lambda x: KernelPCA(4, kernel="rbf", gamma=1 / x.var(0).sum())),
    ],
)
def test_components_of_new_rows_equal_scikit_learns_up_to_sign(step, reference, rows):
    expected = reference(X[:rows]).fit(X[:rows].astype(float)).transform(X[200:].astype(float))
    assert_allclose(np.abs(on_new_rows(step, X[:rows]).values), np.abs(expected), atol=1e-3)


def test_axes_of_a_large_matrix_are_found_by_iterating_and_equal_scikit_learns(monkeypatch):
    monkeypatch.setattr("raysurv.stats.axes._LARGE", 0)
    expected = PCA(4, svd_solver="full").fit(NOISE.astype(float)).transform(NOISE[:9] * 2)
    assert_allclose(np.abs(on_new_rows(Pca(4), NOISE, NOISE[:9] * 2).values), np.abs(expected), atol=1e-3)


def test_new_rows_load_on_the_non_negative_factors_as_in_scikit_learn():
    state = Nmf(5).fit(block(X[:200]), COHORT)
    above, factors = (X[200:] - state["low"]).clip(min=0).astype(float), state["factors"].astype(float)
    expected, *_ = non_negative_factorization(above, H=factors, update_H=False, tol=0, max_iter=50)
    assert_allclose(Nmf(5).apply(state, block(X[200:])).values, expected, atol=1e-5)


def test_out_of_bag_importance_equals_shuffling_each_column_for_each_tree():
    x, y = NOISE[:, :9], np.median(TIME) > TIME
    forest = RandomForestClassifier(200, random_state=0).fit(x, y)
    rng = np.random.default_rng(0)
    lost = np.zeros(9)
    for tree, in_bag in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        unseen, truth = np.delete(x, in_bag, 0), np.delete(y, in_bag)
        shuffled = np.where(np.eye(9, dtype=bool)[:, None], unseen[rng.permutation(len(truth))], unseen)
        lost += (tree.predict(unseen) == truth).sum()
        lost -= (tree.predict(shuffled.reshape(-1, 9)).reshape(9, -1) == truth).sum(1)
    assert_allclose(_out_of_bag_importance(x, y), lost, atol=1e-5)


def test_pls_regresses_on_the_martingale_residuals():
    times, hazard = nelson_aalen_estimator(EVENT, TIME)
    expected = PLSRegression(3, scale=False).fit(NOISE, EVENT - hazard[np.searchsorted(times, TIME)])
    assert_allclose(
        on_new_rows(Pls(3), NOISE, NOISE[:9] * 2).values, expected.transform(NOISE[:9] * 2), atol=1e-3
    )


def test_mds_places_new_rows_at_their_distances_better_than_pca():
    def stress(step):
        state = step.fit(block(X[:200]), COHORT)
        new, old = (step.apply(state, block(rows)).values for rows in (X[200:], X[:200]))
        return np.square(cdist(new, old) - cdist(X[200:], X[:200])).mean()

    assert stress(Mds(2)) < 0.7 * stress(Pca(2))


@pytest.mark.parametrize("step", [Nmf(5), Autoencoder(6), Eigengenes(8)])
def test_the_planted_factors_can_be_read_off_new_rows(step):
    made = np.column_stack([on_new_rows(step).values, np.ones(40)])
    assert (np.linalg.lstsq(made, FACTORS[200:])[1] / 40).max() < 0.1


def test_modules_are_the_planted_groups_of_genes_largest_first():
    axes = Eigengenes(8).fit(block(np.hstack([X[:200], NOISE[:, :9]])), COHORT)["axes"]
    assert_array_equal(axes[:84] > 0, np.eye(4, dtype=bool).repeat([30, 24, 18, 12], axis=0))


@pytest.mark.parametrize(
    "step", [Univariate(2), Rlasso(False, 4, None), Rlasso(True, 0, None), Rlasso(True, 4, 0.5)]
)
def test_selectors_find_the_two_features_that_carry_the_risk(step):
    assert {"g7", "g250"} <= set(names := on_new_rows(step, NOISE, NOISE).names)
    assert len(names) < 40


def test_rlasso_is_the_union_of_its_two_halves():
    both, lasso, forest = (
        set(on_new_rows(Rlasso(*of, None), NOISE, NOISE).names) for of in ((1, 9), (1, 0), (0, 9))
    )
    assert (both, len(forest)) == (lasso | forest, 9)


def test_ranks_are_normal_scores_whatever_the_tails():
    scores = on_new_rows(Ranks(), np.exp(4 * NOISE), np.exp(4 * NOISE)).values
    assert np.abs(scores - norm.ppf(rankdata(NOISE, axis=0) / 201)).mean() < 0.04


def test_symmetric_scaling_equals_scikit_learns():
    expected = MinMaxScaler((-1, 1), clip=True).fit(X[:200]).transform(X[200:])
    assert_allclose(on_new_rows(Symmetric()).values, expected, atol=1e-5)


def test_zeros_are_missing_in_expression_but_not_in_copy_number():
    values = np.array([[5, 0, 2], [6, 0, 0], [7, 3, 4], [8, 4, 5], [9, 5, 6]], float)
    assert_array_equal(on_new_rows(MostlyMeasured(0.2), values, values[:2]).values, [[5, 2], [6, np.nan]])
    assert len(on_new_rows(MostlyMeasured(0.2), -values, values).names) == 3


def test_a_variance_that_no_feature_has_is_refused_with_the_highest():
    with pytest.raises(UserError, match=r"highest is 1\.\d+\. Lower mrna.min_variance"):
        on_new_rows(AboveVariance(7), NOISE)


def test_sites_are_averaged_into_the_annotations_islands_and_mapped_to_its_genes(tmp_path):
    tables = simulate()
    tables["mrna"].iloc[0, 0] = np.nan
    sites = pd.Index(["g0", "g1", "g2", "g3", "elsewhere"], name="IlmnID")
    tables["manifest"] = pd.DataFrame(
        {"UCSC_RefGene_Name": ["", "g35;g35", "", "", ""], "Islands_Name": [*"aab", "", "a"]}, sites
    )
    model = {
        "model": "coxph",
        "omics": ["mrna"],
        "clinical": False,
        "space": {"islands": True, "scale": "none"},
    }
    plan = plan_for(tmp_path, tables, cohort={"annotation": "manifest.csv"}, models=[model])
    _, rows = Features.fit(plan.arms[0].recipe(plan.arms[0].typical).features, plan.cohort)
    assert rows.layout.widths == {"mrna": 39}
    assert_allclose(rows.blocks["mrna"][0], tables["mrna"][["g0", "g1"]].mean(axis=1), atol=1e-6)
    assert "g1" in plan.cohort.gene_sets["set3"]


@pytest.mark.parametrize(
    "space",
    [*({"reduce": name} for name in get_args(Reduce)), *({"scale": name} for name in get_args(Scale))],
    ids=str,
)
def test_each_choice_keeps_the_signal_through_a_saved_model_and_treats_rows_singly(tmp_path, space):
    model = {"model": "coxph", "clinical": False, "space": {"l2": 30, "components": 6} | space}
    plan = plan_for(tmp_path, simulate(200), models=[model])
    run, test = Inline(replace(plan, arms=plan.arms[:1]), tmp_path), plan.cohort.take(plan.splits.test[0])
    loaded = run.refit("coxph", 0, run.search([0])["coxph", 0])
    assert concordance_index_censored(test.event, test.time, loaded.risk(test))[0] > 0.7
    for row in (20, test.layers["mirna"].present.argmin()):  # the second lacks a layer
        assert_allclose(loaded.risk(test.take(np.array([row]))), loaded.risk(test)[row], atol=1e-5)
