"""format_2.zip holds a study on a simulated cohort, and a finished and an interrupted run of it by raysurv 0.2.0."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from finished import command
from numpy.testing import assert_allclose

from raysurv import open_run


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format_2.zip"), tmp_path)
    return tmp_path


def test_finished_run_reports_predicts_and_grows(old):
    run = open_run(old / "run")
    before = run.table("trials").drop(columns="chosen")
    assert "autosurv" in run.report().read_text()
    omics = {name: old / f"{name}.csv" for name in ("mrna", "mirna")}
    assert run.model().predict(old / "clinical.csv", omics).table.risk.notna().sum() == 90
    command("run", old / "study.yaml", "--out", old / "run", "--no-report", "--set", "search.trials=5")
    after = open_run(old / "run").table("trials")
    assert len(before.merge(after)) == len(before)
    assert set(
        after.query("stage == 'survival' and model != 'clinical_cox'").groupby(["model", "split"]).size()
    ) == {5}


def test_interrupted_run_resumes_to_the_finished_ones_tables(old):
    command("run", old / "study.yaml", "--out", old / "unfinished", "--no-report")
    resumed, whole = open_run(old / "unfinished"), open_run(old / "run")
    columns = ["model", "split", "arm", "config", "epochs"]
    pd.testing.assert_frame_equal(resumed.table("choices")[columns], whole.table("choices")[columns])
    assert_allclose(resumed.table("predictions").risk, whole.table("predictions").risk, atol=1e-3)
