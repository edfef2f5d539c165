import numpy as np
import pandas as pd
import pytest
from finished import command
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.anova import AnovaRM
from studies import simulate, write_study

import raysurv
from raysurv.results.compare import mixed_model, two_way_anova


def test_two_arms_mixed_model_is_the_paired_t_test_and_anova_is_repeated_measures():
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(
        rng.normal([0.6, 0.63, 0.6], 0.01, (8, 3)) + rng.normal(0, 0.1, (8, 1)), columns=list("abc")
    )
    row, expected = mixed_model(wide[["a", "b"]]).iloc[0], stats.ttest_rel(wide.b, wide.a)
    assert_allclose([row.lower, row.upper], expected.confidence_interval(), rtol=1e-2)
    assert row.p == pytest.approx(expected.pvalue, rel=5e-2)
    repeated = (
        AnovaRM(wide.reset_index().melt("index"), "value", "index", ["variable"]).fit().anova_table.iloc[0]
    )
    assert two_way_anova(wide).iloc[0][["f", "p"]].tolist() == pytest.approx(
        repeated[["F Value", "Pr > F"]].tolist()
    )


def test_command_compares_cohorts_and_correlates_with_the_users_statistic(tmp_path):
    runs, burden = [tmp_path / name / "run" for name in "abcd"], [3.0, 1.0, 4.0, 1.5]
    for seed, run in enumerate(runs):
        models = [
            {"model": "coxph", "space": {"l2": 100}},
            *[{"model": "coxph", "name": "rare"}] * (seed == 0),
        ]
        study = write_study(run.parent, simulate(80 + seed, seed), models=models, best=False)
        command("run", study, "--out", run, "--no-report")
    pd.DataFrame({"run": [f"{name}/run" for name in "abcd"], "burden": burden}).to_csv(
        tmp_path / "s.csv", index=False
    )
    said = command("compare", *runs, "--statistics", tmp_path / "s.csv", "--out", tmp_path / "out.xlsx")
    assert "leave out the arms that some runs lack: rare" in said
    book = pd.read_excel(tmp_path / "out.xlsx", None)
    scores = [raysurv.open_run(run).table("scores").query("metric == 'c_index'") for run in runs]
    means = pd.DataFrame(own.groupby("model").value.mean() for own in scores)
    assert book["pairs"].t_test_p_holm.item() == pytest.approx(
        stats.ttest_rel(means.coxph, means.clinical_cox).pvalue
    )
    assert book["mixed_model"].effect.item() == pytest.approx((means.coxph - means.clinical_cox).mean())
    found = book["correlations"].set_index(["statistic", "arm"]).pearson
    assert found["burden", "coxph"] == pytest.approx(np.corrcoef(burden, means.coxph)[0, 1])
    assert list(raysurv.compare_runs(runs[:1]).tables) == ["means", "within_run"]
    with pytest.raises(raysurv.UserError, match='Did you mean "uno_c"'):
        raysurv.compare_runs(runs, "uno")
