import numpy as np
import pandas as pd
import pytest
from finished import command
from scipy import stats
from simulation import simulate_risk_groups, simulate_studies
from studies import simulate, write_study

import raysurv
from raysurv.results.parameters import parameter_table


@pytest.mark.parametrize("design", ["5 folds", "10 hold-outs", "one test set"])
def test_intervals_cover_the_truth_and_noise_is_seldom_a_gain(design):
    found = simulate_studies(design, 0.0, 150)
    assert 0.92 < found.covered.mean() < 0.985
    assert found.above["gain"] <= 0.05


def test_corrected_log_rank_test_seldom_finds_risk_groups_in_noise():
    found = simulate_risk_groups(120)
    assert found.logrank_p_corrected < 0.08
    assert found.logrank_p_corrected <= found.logrank_p


def test_tables_hold_the_corrected_t_and_the_papers_tests_of_the_stored_scores(run):
    opened = raysurv.open_run(run)
    scores = (
        opened.table("scores")
        .query("metric == 'c_index'")
        .pivot(index="split", columns="model", values="value")
    )
    row = opened.table("summary").set_index(["model", "metric"]).loc["genes", "c_index"]
    spread = scores.genes.std() * np.sqrt(1 / 3 + 50 / 100)
    assert (row.lower, row.upper) == pytest.approx(
        np.clip(stats.t.interval(0.95, 2, scores.genes.mean(), spread), 0, 1)
    )
    gains = (
        opened.table("comparisons")
        .query("metric == 'c_index' and against == 'clinical_cox'")
        .set_index("model")
    )
    row, pair = gains.loc["genes"], (scores.genes, scores.clinical_cox)
    assert row.t_test_p == pytest.approx(stats.ttest_rel(*pair).pvalue)
    assert row.wilcoxon_p == pytest.approx(stats.wilcoxon(*pair).pvalue)
    assert row.t_test_p < row.p <= row.p_holm


def test_omics_is_judged_on_the_arm_with_both_that_inner_validation_prefers(run):
    opened = raysurv.open_run(run)
    scores = opened.table("scores").query("metric == 'c_index'").set_index(["model", "split"]).value
    both = opened.table("choices").query("model not in ('best', 'genes', 'clinical_cox') and split >= 0")
    picked = both.loc[both.groupby("split").validation_c.idxmax()]
    gain = np.mean(
        [
            scores[arm, split] - scores["clinical_cox", split]
            for arm, split in picked[["model", "split"]].values
        ]
    )
    assert f"C changes by {gain:+.3f}" in opened.answer


def test_planted_omics_is_called_a_gain_and_omics_alone_is_not_judged(tmp_path):
    model, splits = {"model": "coxph", "space": {"l2": 100}}, {"outer": 5, "inner": 2}
    for clinical, says in [(True, "Omics adds to the clinical data"), (False, "no scored arm has both")]:
        study = write_study(
            tmp_path, simulate(300), models=[model | {"clinical": clinical}], splits=splits, best=False
        )
        assert says in command("run", study, "--out", tmp_path / str(clinical), "--no-report")


def test_splits_that_share_their_test_rows_get_an_interval_from_the_patients(tmp_path):
    tables = simulate(240)
    ids = tables["clinical"].index
    rows = [
        (k, name, "test" if i < 80 else "train")
        for k in range(2)
        for i, name in enumerate(ids)
        if i != 100 + k
    ]
    folds = pd.DataFrame(rows, columns=["split", "sample_id", "role"]).set_index("split")
    study = write_study(tmp_path, tables | {"folds": folds}, models=[], splits={"file": "folds.csv"})
    command("run", study, "--out", tmp_path / "run", "--no-report")
    opened = raysurv.open_run(tmp_path / "run")
    row = opened.table("summary").set_index(["model", "metric"]).loc["best", "c_index"]
    held = (
        opened.table("predictions")
        .query("model == 'best' and split == 0")
        .join(tables["clinical"], on="sample_id")
    )

    def c_index(risk, time, event):
        return (risk[:, None] > risk)[(time[:, None] < time) & (event[:, None] == 1)].mean()

    columns = [held[name].to_numpy() for name in ("risk", "time", "event")]
    error = stats.bootstrap(
        columns, c_index, paired=True, n_resamples=300, method="basic", rng=0
    ).standard_error
    assert row.sd < error / 3
    assert row.upper - row.lower == pytest.approx(4 * error, rel=0.35)


def test_repeated_splits_count_each_patient_once_in_the_risk_groups(tmp_path):
    study = write_study(tmp_path, models=[], splits={"outer": 2, "repeats": 3})
    command("run", study, "--out", tmp_path / "run", "--no-report")
    assert set(raysurv.open_run(tmp_path / "run").table("risk_groups").patients) == {90}


def test_parameter_that_decides_the_score_stands_out_from_an_idle_one():
    lr, idle = np.random.default_rng(0).uniform(size=(2, 60))
    configs = [f'{{"lr": {a}, "dropout": {b}}}' for a, b in zip(lr, idle, strict=True)]
    trials = pd.DataFrame({"config": configs, "validation_score": -abs(lr - 0.375)})
    trials = trials.assign(model="m", stage="survival", split=0, status="complete", budget=9)
    found = parameter_table(trials).set_index("parameter")
    assert found.importance["dropout"] < 0.1 < 0.6 < found.importance["lr"]
    low, high = map(float, found.best_values["lr"].split(" to "))
    assert low < 0.375 < high
