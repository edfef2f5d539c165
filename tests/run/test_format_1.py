"""format_1.zip is a small finished run of format version 1, with its study and its simulated cohort."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pyarrow import fs

from raysurv.fitting.fitted import FittedModel
from raysurv.plan import make_plan
from raysurv.storage.folder import Folder
from raysurv.study.load import load_study


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format_1.zip"), tmp_path)
    return tmp_path


def table(folder, name):
    return pd.read_parquet(folder / "run" / "tables" / f"{name}.parquet")


def test_saved_models_give_their_stored_predictions_on_the_same_splits(old):
    plan = make_plan(load_study(old / "study.yaml"))
    pd.testing.assert_frame_equal(plan.splits.table(plan.cohort), table(old, "splits"))
    models = Folder(fs.LocalFileSystem(), str(old / "run" / "models"))
    for (arm, split), stored in (
        table(old, "predictions").query("model != 'best'").groupby(["model", "split"])
    ):
        risk = FittedModel.load(models, f"{arm}/split-{split}").risk(
            plan.cohort.take(plan.splits.test[split])
        )
        assert_allclose(risk, stored.risk, atol=1e-5)


def test_finished_run_opens_under_its_own_study(raysurv, old):
    assert "picked deepsurv in 2 of 2" in raysurv("run", old / "study.yaml", "--out", old / "run")


def test_unfinished_run_resumes_to_the_same_choices_and_predictions(raysurv, old):
    choices, predictions, record = table(old, "choices"), table(old, "predictions"), old / "run" / "run.json"
    record.write_text(record.read_text().replace('"finished": true', '"finished": false'))
    for lost in ("tables", "search/autosurv", "models/autosurv", "models/deepsurv"):
        shutil.rmtree(old / "run" / lost)
    raysurv("run", old / "study.yaml", "--out", old / "run", "--set", "resources.device=cpu")
    pd.testing.assert_frame_equal(table(old, "choices")[choices.columns], choices)
    pd.testing.assert_frame_equal(table(old, "predictions")[predictions.columns], predictions, atol=1e-5)
