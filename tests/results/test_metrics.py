"""Each metric against an outside implementation, or against its definition written out pair by pair."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sksurv.linear_model.coxph import BreslowEstimator
from sksurv.metrics import concordance_index_ipcw, cumulative_dynamic_auc, integrated_brier_score
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight, survdiff
from statsmodels.stats.multitest import multipletests

from raysurv.evaluate import metrics
from raysurv.evaluate.curves import Forecast
from raysurv.evaluate.metrics import Outcomes
from raysurv.evaluate.subgroups import pam
from raysurv.stats import survival
from raysurv.stats.intervals import holm, wilcoxon_p


def draw(rows, seed, digits=1, follow_up=3.0):
    """Rounded, so that times and risks tie. The forecast is the truth, but for that."""
    rng = np.random.default_rng(seed)
    risk = rng.normal(size=rows).round(digits)
    time, end = rng.exponential(np.exp(-risk)).round(digits), rng.uniform(0, follow_up, rows).round(digits)
    forecast = Forecast(risk, risk > 0, lambda times: np.exp(-times * np.exp(risk)[:, None]))
    return forecast, Outcomes(np.minimum(time, end), time <= end)


def uncensored(training, at):
    """The chance of no censoring by each time. An event leaves the risk set before a censoring at its time."""
    time, event = training.time, training.event
    steps = {
        t: 1 - ((time == t) & ~event).sum() / ((time > t) | ((time == t) & ~event)).sum()
        for t in time[~event]
    }
    return np.array([np.prod([step for t, step in steps.items() if t <= own]) for own in at])


@pytest.mark.parametrize(("rows", "digits"), [(37, 1), (128, 1), (300, 6)])
def test_unos_c_auc_and_brier_are_scikit_survivals(rows, digits):
    (forecast, test), (_, training) = draw(rows, 0, digits), draw(400, 1, digits)
    found, times = metrics.scores(forecast, test, training, 1.5), np.linspace(test.time.min(), 1.5, 50)
    both = [Surv.from_arrays(own.event, own.time) for own in (training, test)]
    assert found["uno_c"] == pytest.approx(concordance_index_ipcw(*both, forecast.risk, tau=1.5)[0])
    aucs, mean = cumulative_dynamic_auc(*both, forecast.risk, times[times >= test.time[test.event].min()])
    assert (found["auc"], found["mean_auc"]) == pytest.approx((aucs[-1], mean))
    assert found["integrated_brier"] == pytest.approx(
        integrated_brier_score(*both, forecast.survival(times[None]), times)
    )


@pytest.mark.parametrize(("digits", "follow_up"), [(1, 3), (6, 3), (6, 1e6)])
def test_kaplan_meier_band_is_scikit_survivals(digits, follow_up):
    _, test = draw(60, 4, digits, follow_up)
    times, curve, band = kaplan_meier_estimator(test.event, test.time, conf_type="log-log")
    assert_allclose(
        [own.at(times) for own in survival.kaplan_meier(test.time, test.event)], [curve, *band], atol=1e-12
    )


def test_auc_and_brier_follow_their_definitions_when_test_follow_up_is_longer_than_trainings():
    (forecast, test), (_, training) = draw(120, 0, follow_up=9), draw(200, 1, follow_up=2)
    horizon = metrics.supported_horizon(5.0, test.time, training.time.max())
    assert horizon < training.time.max() < 5 < test.time.max()
    found = metrics.scores(forecast, test, training, horizon)
    weights = 1 / uncensored(training, test.time.clip(max=horizon))

    def brier(t):
        chance = np.exp(-t * np.exp(forecast.risk))
        cases = chance**2 * weights * (test.event & (test.time <= t))
        return np.mean(cases + (1 - chance) ** 2 * (test.time > t) / uncensored(training, [t]))

    cases, times = test.event & (test.time <= horizon), np.linspace(test.time.min(), horizon, 50)
    order = np.sign(forecast.risk[cases, None] - forecast.risk[test.time > horizon]) / 2 + 0.5
    assert found["auc"] == pytest.approx(np.average(order.mean(1), weights=weights[cases]))
    assert found["brier"] == pytest.approx(brier(horizon))
    assert found["integrated_brier"] == pytest.approx(
        np.trapezoid(list(map(brier, times)), times) / np.ptp(times)
    )
    assert metrics.tests(forecast, test, horizon)["horizon"] == horizon


def test_censoring_at_an_events_time_outlives_it_and_two_events_do_not_compare():
    time, risk = np.array([1.0, 1, 1]), np.array([2.0, 1, 0])
    for event, expected in [([1, 1, 0], 1), ([0, 1, 1], 0), ([1, 0, 1], 0.5)]:
        test = Outcomes(time, np.array(event, bool))
        assert metrics.scores(Forecast(risk, risk > 1, None), test, test, 9)["c_index"] == expected
        assert metrics.c_index(risk, time, test.event, weights=np.ones(3)) == expected
    assert survival.product_limit(time, np.array([True, False, False])).at(1.0) == pytest.approx(2 / 3)


def test_curves_log_rank_and_hazard_ratio_are_the_libraries():
    forecast, test = draw(200, 2)
    time, event, thirds = test.time, test.event, np.digitize(forecast.risk, [-0.4, 0.4])
    baseline = BreslowEstimator().fit(forecast.risk, event, time).cum_baseline_hazard_
    assert_allclose(survival.breslow(forecast.risk, time, event).at(baseline.x), baseline.y)
    curve = SurvfuncRight(time, event)
    assert_allclose(survival.product_limit(time, event).at(curve.surv_times), curve.surv_prob)
    assert survival.log_rank(time, event, thirds) == (pytest.approx(survdiff(time, event, thirds)[0]), 2)
    fit = PHReg(time, forecast.high[:, None].astype(float), event, ties="efron").fit()
    expected = np.exp([*fit.params, *fit.conf_int()[0]])
    assert_allclose(survival.hazard_ratio(time, event, forecast.high), expected, rtol=1e-4)


def test_groups_that_cannot_be_compared_give_no_number():
    time, event = np.arange(1.0, 7), np.array([1, 1, 1, 0, 0, 0], bool)
    assert np.isnan(survival.hazard_ratio(time, event, event)).all()
    assert survival.log_rank(time, event, np.zeros(6)) == (0, 0)


def test_schoenfeld_residuals_are_statsmodels_and_find_an_effect_that_fades():
    forecast, test = draw(200, 3, digits=9)
    fit = PHReg(test.time, forecast.risk[:, None], test.event).fit()
    residuals = fit.schoenfeld_residuals[test.event, 0][test.time[test.event].argsort()]
    _, slopes, p_value = survival.scaled_schoenfeld(forecast.risk, test.time, test.event)
    assert_allclose(slopes, fit.params + test.event.sum() * fit.bse**2 * residuals, atol=1e-4)
    assert p_value > 0.05
    rng = np.random.default_rng(0)
    early = rng.exponential(np.exp(-2 * forecast.risk))
    time = np.where(early < 0.2, early, 0.2 + rng.exponential(size=200))  # no effect after 0.2
    assert survival.scaled_schoenfeld(forecast.risk, time, np.ones(200, bool))[2] < 1e-3


def test_d_calibration_spreads_a_censored_row_and_rejects_only_wrong_curves():
    counts, p_value = metrics.d_calibration(np.array([0.25, 0.95]), np.array([False, True]))
    assert_allclose(counts, [0.4, 0.4, 0.2, 0, 0, 0, 0, 0, 0, 1])
    assert p_value == pytest.approx(stats.chisquare(counts).pvalue)
    forecast, test = draw(1000, 4, digits=9)
    true = forecast.survival(test.time[:, None])[:, 0]
    assert (
        metrics.d_calibration(true, test.event)[1]
        > 0.05
        > 1e-6
        > metrics.d_calibration(true**2, test.event)[1]
    )


def test_classifier_is_scored_on_known_classes_and_a_time_on_events():
    test = Outcomes(np.array([1.0, 2, 3, 6, 7, 8]), np.array([1, 1, 0, 1, 0, 0], bool))
    chance = np.array([0.9, 0.4, 0.9, 0.6, 0.2, 0.1])
    forecast = Forecast(chance, chance > 0.5, None, class_horizon=5.0, time=np.array([2.0, 5, 99, 1, 99, 99]))
    expected = {"accuracy": 3 / 5, "f1": 1 / 2, "class_auc": 5 / 6}
    expected |= {"mse": 35 / 3, "rmse": (35 / 3) ** 0.5, "mae": 3, "median_error": 3}
    found = metrics.scores(forecast, test, test, 99)
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_holm_is_statsmodels_and_wilcoxon_scipys():
    rng = np.random.default_rng(0)
    p_values, differences = rng.uniform(0, 0.3, 9), rng.normal(0.5, 1, 10)
    assert_allclose(holm(np.append(np.nan, p_values)), [np.nan, *multipletests(p_values, method="holm")[1]])
    assert wilcoxon_p(np.append(differences, 0)) == pytest.approx(stats.wilcoxon(differences).pvalue)


def test_pam_finds_planted_groups_and_their_most_central_points():
    from sklearn.metrics import pairwise_distances, silhouette_score

    groups = np.random.default_rng(0).normal(size=(4, 20, 3)) + 12 * np.eye(4, 3)[:, None]
    medoids, silhouette = pam(groups.reshape(-1, 3))
    assert sorted(medoids.tolist()) == sorted(
        g[pairwise_distances(g).sum(1).argmin()].tolist() for g in groups
    )
    assert silhouette == pytest.approx(silhouette_score(groups.reshape(-1, 3), np.arange(4).repeat(20)))
