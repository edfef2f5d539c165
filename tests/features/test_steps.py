import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import FeatureAgglomeration
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from studies import AUTOSURV, DEEPSURV, EWAS, plan_for, simulate

from raysurv.errors import UserError
from raysurv.features.clusters import WardMeans
from raysurv.features.covariates import encode_covariates, fit_covariates
from raysurv.features.filters import DropLowest, MinVariance, MostVariable
from raysurv.features.pathways import InPathways
from raysurv.features.pipeline import Features
from raysurv.features.scalers import BetaValues, Log, LogIfRaw, MinMax, Standard, quantiles
from raysurv.features.step import Block

X = np.random.default_rng(0).normal(size=(60, 25)).astype(np.float32)


def block(values):
    return Block("mrna", np.asarray(values, np.float32), np.array([f"g{i}" for i in range(len(values[0]))]))


def fitted(step, train, other=None, cohort=None):
    return step.apply(step.fit(block(train), cohort), block(train if other is None else other))


@pytest.mark.parametrize(
    ("step", "scaler"), [(Standard(), StandardScaler()), (MinMax(), MinMaxScaler(clip=True))]
)
def test_scaler_equals_scikit_learn_on_new_rows(step, scaler):
    assert_allclose(fitted(step, X[:40], X[40:]).values, scaler.fit(X[:40]).transform(X[40:]), atol=1e-5)


def test_quantiles_equal_numpy_with_missing_cells():
    holed = np.where(X > 1, np.nan, X)
    assert_allclose(quantiles(holed, 0, 0.25, 1), np.nanquantile(holed, [0, 0.25, 1], axis=0), atol=1e-6)


def test_robust_scaling_tames_heavy_tails_fills_gaps_and_keeps_rare_mutations():
    wild = X[:, :3].copy()
    wild[0, 0], wild[1, 1], wild[:, 2] = 5000, np.nan, np.arange(60) < 2
    scaled = fitted(Standard(clip=3), wild).values
    assert np.abs(scaled[:, :2]).max() < 4
    assert np.corrcoef(scaled[1:, 0], X[1:, 0])[0, 1] > 0.99
    assert scaled[1, 1] == pytest.approx(np.median(scaled[:, 1]), abs=0.05)
    assert np.corrcoef(scaled[:, 2], wild[:, 2])[0, 1] == pytest.approx(1)


def test_counts_lose_their_library_size():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(rng.normal(5, 1, 200)), (30, 200))
    assert_allclose(
        fitted(LogIfRaw(), counts, 7 * counts).values, fitted(LogIfRaw(), counts).values, rtol=1e-5
    )


def test_only_raw_abundances_are_logged():
    for untouched in (X * 1000, X + 8, 1 / (1 + np.exp(X))):
        assert_array_equal(fitted(LogIfRaw(), untouched).values, untouched)
    assert_allclose(fitted(LogIfRaw(), np.exp(X + 4)).values, np.log1p(np.exp(X + 4)), rtol=1e-5)


def test_variance_filter_drops_constant_mostly_missing_then_quiet_features():
    values = X[:, :5] * [1, 0, 9, 3, 2] + 1e4
    values[:40, 2] = np.nan
    assert fitted(MostVariable(9), values).names.tolist() == ["g0", "g3", "g4"]
    assert fitted(MostVariable(2), values).names.tolist() == ["g3", "g4"]


def test_paper_filter_drops_by_mean_then_by_variance():
    values = StandardScaler().fit_transform(X[:, :10]) * np.arange(10, 0, -1) + np.arange(10)
    assert fitted(DropLowest(0.2, 0.1), values).names.tolist() == [f"g{i}" for i in range(2, 9)]


@pytest.mark.parametrize(("step", "values"), [(Log(), X), (BetaValues(), X), (MinVariance(0.02), X / 100)])
def test_paper_preset_refuses_unsuitable_values(step, values):
    with pytest.raises(UserError, match=r'Layer "mrna".*Set preprocess to robust'):
        fitted(step, values)


@pytest.mark.parametrize("clusters", [1, 7, 25])
def test_ward_means_equal_scikit_learn(clusters):
    step, reference = WardMeans(clusters), FeatureAgglomeration(clusters).fit(X)
    assert adjusted_rand_score(step.labels(step.fit(block(X), None)), reference.labels_) == 1
    assert_allclose(np.sort(fitted(step, X).values), np.sort(reference.transform(X)), atol=1e-5)


def test_pathways_within_the_size_limits_are_kept_with_their_genes(tmp_path):
    cohort = plan_for(tmp_path).cohort
    result = fitted(InPathways(6, 10), X, cohort=cohort)  # of set2, only g20 to g24 are here
    assert result.names.tolist() == [f"g{i}" for i in range(20)]
    assert result.pathways.edges.tolist() == [[0] * 10 + [1] * 10, list(range(20))]


def test_covariates_that_are_missing_rare_or_unseen_count_as_average():
    train = pd.DataFrame({"age": [50.0] * 6 + [70.0] * 6, "stage": ["I"] * 5 + ["II"] * 6 + ["rare"]})
    new = pd.DataFrame({"age": [70, np.nan, 60, 60], "stage": ["I", None, "rare", "unseen"]})
    assert_allclose(encode_covariates(fit_covariates(train), new).T, [[1, 7 / 12, -0.5]] + [[0, 0, 0]] * 3)


def test_patient_who_lacks_a_layer_is_kept_with_the_training_mean(tmp_path):
    plan = plan_for(tmp_path, models=[AUTOSURV])
    _, rows = Features.fit(plan.arms[0].recipe(plan.arms[0].typical).features, plan.cohort)
    mirna = rows.blocks["mirna"]
    assert rows.present["mirna"].tolist() == [False] * 8 + [True] * 82
    assert_allclose(mirna[:, :8].T, np.tile(mirna[:, 8:].mean(1), (8, 1)), atol=1e-6)


@pytest.mark.parametrize("model", [DEEPSURV, AUTOSURV, EWAS], ids=lambda entry: entry["model"])
def test_a_row_is_transformed_the_same_alone_or_among_others(tmp_path, model):
    tables = simulate()
    tables["mrna"] = np.exp(tables["mrna"] + 4).round()
    plan = plan_for(tmp_path, tables, models=[model])
    features, _ = Features.fit(
        plan.arms[0].recipe(plan.arms[0].typical).features, plan.cohort.take(np.arange(60))
    )
    for row in (0, 80):  # the first has no mirna
        alone = features.transform(plan.cohort.take(np.array([row])))
        together = features.transform(plan.cohort)
        for name, values in alone.blocks.items():
            assert_allclose(values[:, 0], together.blocks[name][:, row], atol=1e-6)
