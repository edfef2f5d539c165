"""Whole runs on real Ray."""

import json

import numpy as np
import pandas as pd
import pytest
from sksurv.metrics import concordance_index_censored
from studies import AUTOSURV, DEEPSURV, EWAS, folds_table, scrambled, simulate, write_study

from raysurv.errors import UserError

WILD = {"model": "deepsurv", "name": "wild", "space": {"epochs": 9, "lr": 1e30, "layers": 2}}
ARMS = ["deepsurv", "autosurv", "ewas", "clinical_cox"]
TABLES = simulate()
FOLDS = folds_table(TABLES["clinical"].index)


def study(folder, tables=TABLES):
    models, splits = [DEEPSURV, AUTOSURV, EWAS, WILD], {"file": "folds.csv", "inner": 2}
    return write_study(folder, tables | {"folds": FOLDS}, models=models, splits=splits)


def table(run, name):
    return pd.read_parquet(run / "tables" / f"{name}.parquet")


@pytest.fixture(scope="module")
def finished(raysurv, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    return folder / "run", raysurv(
        "run", study(folder), "--out", folder / "run", "--set", "resources.workers=2"
    )


def test_scores_are_scikit_survivals_c_of_the_test_rows_predictions(finished):
    run, _ = finished
    scores = table(run, "scores").query("metric == 'c_index'").set_index(["model", "split"])
    assert set(scores.index) == {(arm, split) for arm in [*ARMS, "best"] for split in (0, 1)}
    for (arm, split), rows in table(run, "predictions").groupby(["model", "split"]):
        assert set(rows.sample_id) == set(FOLDS.loc[split].query("role == 'test'").sample_id)
        truth = TABLES["clinical"].loc[rows.sample_id]
        expected = concordance_index_censored(truth.event == 1, truth.time, rows.risk)[0]
        assert scores.loc[arm, split].tolist() == ["c_index", pytest.approx(expected)]


def test_best_is_the_arm_that_inner_validation_prefers(finished):
    run, _ = finished
    winners = table(run, "trials").query("chosen and stage == 'survival'")
    risks = table(run, "predictions").set_index(["model", "split"]).sort_index().risk
    picked = table(run, "choices").query("model == 'best'").set_index("split").arm
    assert picked.to_dict() == {
        split: g.model[g.validation_score.idxmax()] for split, g in winners.groupby("split")
    }
    assert all(np.array_equal(risks["best", split], risks[picked[split], split]) for split in (0, 1))


def test_output_is_a_table_of_arms_and_names_the_one_that_diverged(finished):
    run, output = finished
    for arm, values in table(run, "scores").query("metric == 'c_index'").groupby("model").value:
        assert [arm, f"{values.mean():.3f}", f"{values.std():.3f}"] in [
            line.split()[:3] for line in output.splitlines()
        ]
    assert "wild diverged in 3 of its 3 training sets" in output
    assert set(table(run, "trials").query("model == 'wild'").status) == {"diverged"}


def test_finished_run_holds_only_the_winners_weights_and_no_pickle(finished):
    run, _ = finished
    weights = {path.relative_to(run).as_posix() for path in run.rglob("*.safetensors")}
    assert weights - {"models/profile.safetensors"} == {
        f"models/{arm}/{name}.safetensors" for arm in ARMS for name in ("split-0", "split-1", "all-rows")
    }
    kinds = {path.suffix for path in run.rglob("[!.]*") if path.is_file()}
    assert kinds == {
        *(".safetensors", ".json", ".yaml", ".parquet", ".html", ".svg", ".xlsx"),
        *(".raysurv", ".pbtxt", ".tsv"),  # TensorBoard's
    }
    record = json.loads((run / "run.json").read_text())
    assert (record["format_version"], len(record["input_hashes"]), len(record["devices"])) == (2, 5, 1)


def test_one_worker_and_two_give_the_same_tables(raysurv, finished, tmp_path):
    raysurv("run", study(tmp_path), "--out", tmp_path / "run", "--set", "resources.workers=1", "--no-report")
    for name in ("splits", "trials", "choices", "predictions", "scores"):
        one, two = (
            table(run, name).drop(columns="seconds", errors="ignore")
            for run in (tmp_path / "run", finished[0])
        )
        pd.testing.assert_frame_equal(one, two)


def test_scrambled_test_rows_leave_their_splits_models_unchanged(raysurv, finished, tmp_path):
    tables = scrambled(TABLES, FOLDS.loc[0].query("role == 'test'").sample_id)
    raysurv("run", study(tmp_path, tables), "--out", tmp_path / "run", "--no-report")
    runs = tmp_path / "run", finished[0]
    pd.testing.assert_frame_equal(*(table(run, "choices").query("split == 0") for run in runs))
    for arm in ARMS:
        for split, distinct in ((0, 1), (1, 2)):
            assert (
                len({(run / f"models/{arm}/split-{split}.safetensors").read_bytes() for run in runs})
                == distinct
            )


def test_same_command_on_a_finished_run_changes_nothing(raysurv, finished):
    run, output = finished
    before = {path: path.stat().st_mtime_ns for path in run.rglob("[!.]*")}
    again = raysurv("run", run.parent / "study.yaml", "--out", run)
    assert {path: path.stat().st_mtime_ns for path in run.rglob("[!.]*")} == before
    assert again.splitlines()[-8:] == output.splitlines()[-8:]


def test_message_says_so_if_everything_diverges(raysurv, tmp_path):
    path = write_study(tmp_path, models=[WILD], cohort={"covariates": []})
    with pytest.raises(UserError, match=r"Every configuration of wild diverged.*Lower lr"):
        raysurv("run", path, "--out", tmp_path / "run")


def test_refusal_inside_a_worker_reaches_the_user(raysurv, tmp_path):
    path = write_study(
        tmp_path, models=[{"model": "deepsurv", "space": {"preprocess": "paper"}}], cohort={"covariates": []}
    )
    with pytest.raises(UserError, match="Set preprocess to robust"):
        raysurv("run", path, "--out", tmp_path / "run")


def test_strata_add_a_within_strata_score(raysurv, tmp_path):
    path = write_study(tmp_path, models=[], cohort={"covariates": ["age"], "strata": "stage"})
    assert "within strata" in raysurv("run", path, "--out", tmp_path / "run")
    rows = table(tmp_path / "run", "predictions").query("model == 'clinical_cox' and split == 0")
    rows = rows.join(TABLES["clinical"], on="sample_id")
    counts = sum(
        np.array(concordance_index_censored(g.event == 1, g.time, g.risk)[1:4])
        for _, g in rows.groupby("stage")
    )
    scores = table(tmp_path / "run", "scores").set_index(["model", "split", "metric"]).value
    assert scores["clinical_cox", 0, "c_index_within_strata"] == pytest.approx(
        counts @ [1, 0, 0.5] / counts.sum()
    )
