import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from studies import AUTOSURV, DEEPSURV, folds_table, plan_for, simulate, write_study
from typer.testing import CliRunner

from raysurv import limits
from raysurv.checks.leaks import leak
from raysurv.cli import app
from raysurv.errors import UserError
from raysurv.plan import make_plan
from raysurv.study.load import load_study

RNG = np.random.default_rng(0)
LEAKS = {
    "the time in days": lambda t: t.time * 30.44,
    "a noisy log time": lambda t: np.log1p(t.time) + RNG.normal(0, 0.1, len(t)),
    "whole years": lambda t: t.time // 12,
    "two years reached": lambda t: (t.time > 24).map({True: "yes", False: "no"}),
    "days to death": lambda t: t.time.where(t.event == 1),
    "disease-free time": lambda t: t.time * np.where(RNG.random(len(t)) < 0.5, 1, RNG.random(len(t)) ** 4),
    "vital status": lambda t: t.event.map({1: "gone", 0: "here"}),
    "a flag with a few errors": lambda t: t.event.where(np.arange(len(t)) > 3, 0),
    "cause of death": lambda t: pd.Series(RNG.choice(["cancer", "other"], len(t)), t.index).where(
        t.event == 1
    ),
}


@pytest.mark.parametrize("kind", LEAKS)
def test_covariate_that_encodes_the_outcome_stops_the_run_unless_allowed(tmp_path, kind):
    tables = simulate(200)
    tables["clinical"]["marker"] = LEAKS[kind](tables["clinical"])
    with pytest.raises(UserError, match=r'covariate "marker".*cohort\.allow'):
        plan_for(tmp_path, tables, cohort={"covariates": ["age", "marker"]})
    assert (
        "marker"
        in plan_for(
            tmp_path, tables, cohort={"covariates": ["marker"], "allow": ["marker"]}
        ).cohort.covariates
    )


@pytest.mark.parametrize(
    ("name", "stops"),
    [
        *(
            (name, True)
            for name in [
                "DFS_STATUS",
                "Disease Free Status",
                "vitalStatus",
                "OS.time",
                "PFI",
                "days_to_last_followup",
            ]
        ),
        *(
            (name, False)
            for name in ["recurrence_score", "idh_status", "diagnosis", "nodes_positive", "ER status", "dose"]
        ),
    ],
)
def test_names_of_later_findings_are_leaks_and_baseline_names_are_not(name, stops):
    clinical = simulate()["clinical"].reset_index()
    assert (
        bool(leak(name, clinical.stage, clinical.time.to_numpy(), clinical.event.to_numpy() == 1, []))
        is stops
    )


def test_the_true_risk_of_a_strong_effect_is_no_leak():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        risk = rng.normal(0, 2, 150)
        survival, follow_up = rng.exponential(np.exp(-risk)), rng.uniform(0, 4, 150)
        assert (
            leak("marker", pd.Series(risk), np.minimum(survival, follow_up), survival < follow_up, []) is None
        )


def with_sites():
    """Six sites; patients of the first two die ten times sooner."""
    tables = simulate(240)
    site = np.arange(240) % 6
    tables["clinical"] = tables["clinical"].assign(site=site, plate=np.arange(240) // 6 % 4)
    tables["clinical"].loc[site < 2, "time"] /= 10
    return tables


def test_batch_or_absent_layer_that_predicts_the_outcome_is_noted(tmp_path):
    tables = with_sites()
    tables["mirna"] = tables["mirna"][tables["clinical"].site.iloc[8:] >= 2]
    tables["mrna"] = tables["mrna"].iloc[30:]
    notes = [
        note.split(" predicts")[0]
        for note in plan_for(tmp_path, tables, cohort={"batch": ["site", "plate"]}).reading.notes
    ]
    assert notes == ['Batch "site"', 'Lacking the layer "mirna"']


def test_splits_grouped_by_a_column_keep_each_site_on_one_side(tmp_path):
    splits = plan_for(tmp_path, with_sites(), splits={"outer": 3, "inner": 2, "group": "site"}).splits
    for training in splits.training[:-1]:
        for one, other in [
            (training.whole.train, splits.test[training.split]),
            *((f.train, f.valid) for f in training.inner),
        ]:
            assert not set(one % 6) & set(other % 6)


def test_splits_file_may_name_patients_that_were_left_out(tmp_path):
    tables = simulate()
    tables["folds"] = folds_table(tables["clinical"].index)
    tables["clinical"].loc["p004", "time"] = np.nan
    assert [
        len(rows) for rows in plan_for(tmp_path, tables, splits={"file": "folds.csv"}).splits.test.values()
    ] == [44, 45]


def test_check_shows_the_cohort_and_the_fits_and_starts_no_ray(tmp_path):
    tables = simulate()
    tables["clinical"].loc["p089", "time"] = -1
    study = write_study(tmp_path, tables, models=[DEEPSURV, AUTOSURV])
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "raysurv", "check", study],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "| ray\n" not in ran.stderr.replace("  ", "")
    for said in (
        f"89 patients, {tables['clinical'].event[:89].sum()} events",
        "Layer mrna: 40 features for 89 of 89 samples; 40 of them are in gene sets",
        "Layer mirna: 6 features for 81 of 89 samples",
        "Left out 1 rows with a negative time: p089",
        f"Plan: {3 * (2 * (4 + (3 + 4) + 1) + 3)} fits",
    ):
        assert said in ran.stdout


@pytest.mark.parametrize(
    ("override", "what"),
    [
        ("search.trials=1000000000", "fits"),
        ("splits.repeats=1000000000", "outer splits"),
        ("splits.inner=1000000000", "inner folds"),
        (
            f"models.0.compare={ {name: list(range(1, 200)) for name in ('width', 'batch_size', 'max_features')} }",
            "arms",
        ),
    ],
    ids=lambda value: value[:16],
)
def test_study_past_a_limit_is_refused(tmp_path, override, what):
    with pytest.raises(UserError, match=f"the limit is [0-9,]+ {what}"):
        make_plan(load_study(write_study(tmp_path), [override]))


@pytest.mark.parametrize(
    "what", ["rows in a clinical or splits table", "rows or columns in a matrix", "cells in a matrix"]
)
def test_table_past_a_limit_is_refused(tmp_path, monkeypatch, what):
    monkeypatch.setitem(limits.LIMITS, what, 60)
    with pytest.raises(UserError, match=f"csv: the limit is 60 {what}"):
        plan_for(tmp_path)


def test_init_drafts_a_study_that_is_ready_and_leaves_leaks_out(tmp_path, monkeypatch):
    tables = simulate(120)
    clinical = tables["clinical"].rename(
        columns={"time": "OS_MONTHS", "event": "OS_STATUS", "age": "Diagnosis Age"}
    )
    tables["clinical"] = clinical.assign(**{"DFS_stage": clinical.stage, 'odd: "#name\n': np.arange(120) % 3})
    write_study(tmp_path / "data", tables)
    monkeypatch.chdir(tmp_path)
    words = [
        "init",
        "--clinical",
        "data/clinical.csv",
        "--omics",
        "mrna=data/mrna.csv",
        "--out",
        "studies/s.yaml",
    ]
    output = CliRunner().invoke(app, words, catch_exceptions=False).output
    plan = make_plan(load_study(tmp_path / "studies/s.yaml"))
    assert (plan.study.cohort.time_unit, plan.study.cohort.covariates) == (
        "months",
        ["Diagnosis Age", "stage"],
    )
    assert ([arm.name for arm in plan.arms], len(plan.cohort)) == (["auto", "clinical_cox"], 120)
    assert "DFS" not in output
    with pytest.raises(UserError, match="cannot write a new file"):
        CliRunner().invoke(app, words, catch_exceptions=False)


@pytest.mark.parametrize("kind", ["the time in days", "the event"])
def test_copy_of_the_outcome_among_the_features_stops_the_run(tmp_path, kind):
    tables = simulate()
    tables["mrna"]["x"] = tables["clinical"].event if kind == "the event" else LEAKS[kind](tables["clinical"])
    with pytest.raises(UserError, match=r"mrna\.csv: x is a copy of the time or the event"):
        plan_for(tmp_path, tables)


def test_init_never_pairs_columns_of_two_endpoints(tmp_path):
    (tmp_path / "c.csv").write_text("sample_id,OS_MONTHS,OS_STATUS,DFS_MONTHS,DFS_STATUS\na,5,1,3,1\n")
    words = [
        "init",
        "--clinical",
        str(tmp_path / "c.csv"),
        "--time",
        "DFS_MONTHS",
        "--out",
        str(tmp_path / "s.yaml"),
    ]
    with pytest.raises(UserError, match="Give both --time and --event"):
        CliRunner().invoke(app, words, catch_exceptions=False)


def test_check_names_a_layer_whose_features_are_all_constant(tmp_path):
    tables = simulate()
    tables["mirna"][:] = 2.5
    output = CliRunner().invoke(app, ["check", str(write_study(tmp_path, tables))]).output
    assert 'Layer "mirna" has no usable feature' in output
    assert 'Layer "mrna" has no usable feature' not in output
