"""More trials, more models and a time limit, each on a run folder that already holds work."""

import json
from itertools import count
from unittest.mock import patch

import pandas as pd
import pytest
from finished import command
from machines import require_same_tables
from studies import AUTOSURV, DEEPSURV, EWAS, write_study

from raysurv import open_run
from raysurv.errors import UserError
from raysurv.fitting.runner import Runner

TABLES = ("trials", "choices", "predictions", "scores")


@pytest.fixture
def trained(monkeypatch):
    """Every fit that is trained."""
    fits, run = [], Runner.run
    monkeypatch.setattr(Runner, "run", lambda self, pack: fits.extend(pack) or run(self, pack))
    return fits


def run(folder, *sets, out="run", **options):
    words = (word for change in sets for word in ("--set", change))
    return command("run", folder / "study.yaml", "--out", folder / out, "--no-report", *words, **options)


def survival(folder, out="run"):
    return open_run(folder / out).table("trials").query("stage == 'survival' and model != 'clinical_cox'")


@pytest.mark.parametrize("sampler", ["sobol", "random", "tpe"])
def test_raising_trials_trains_only_the_new_configurations(tmp_path, trained, sampler):
    write_study(tmp_path, models=[AUTOSURV], search={"trials": 4, "pretrain_trials": 3, "sampler": sampler})
    run(tmp_path)
    before = open_run(tmp_path / "run").table("trials")
    heads = {f.key for f in trained if f.fold.valid is not None and f.parent}
    trained.clear()
    run(tmp_path, "search.trials=10")
    after = open_run(tmp_path / "run").table("trials")
    assert set(survival(tmp_path).groupby("split").trial.nunique()) == {10}
    assert len(before.drop(columns="chosen").merge(after)) == len(before)
    assert (after.stage == "pretrain").sum() == (before.stage == "pretrain").sum()
    assert not heads & {fit.key for fit in trained}
    top = survival(tmp_path).query("status == 'complete'").groupby("split").validation_score.max()
    choices = open_run(tmp_path / "run").table("choices").query("model == 'autosurv'").set_index("split")
    assert choices.validation_score.to_dict() == top.to_dict()
    for split, config in choices.config.items():
        saved = tmp_path / "run/models/autosurv" / ("all-rows.json" if split < 0 else f"split-{split}.json")
        assert json.loads(saved.read_text())["parameters"]["lr"] == json.loads(config)["lr"]
    assert set(open_run(tmp_path / "run").table("curves").query("model == 'autosurv'").stage) == {
        "pretrain",
        "survival",
        "refit",
    }


def test_trials_raised_in_the_midst_of_a_run_give_the_same_tables_as_after_it(tmp_path, trained):
    write_study(tmp_path)
    run(tmp_path, out="after")
    run(tmp_path, "search.trials=9", out="after")
    trained.clear()
    original = Runner.run

    def interrupted(self, pack):
        if len(trained) > 12:
            raise InterruptedError
        return original(self, pack)

    with patch.object(Runner, "run", interrupted), pytest.raises(InterruptedError):
        run(tmp_path)
    run(tmp_path, "search.trials=9")
    require_same_tables(tmp_path / "run", tmp_path / "after", TABLES)
    assert len({fit.key for fit in trained}) == len(trained)


def test_added_model_and_compared_value_are_all_that_is_trained(tmp_path, trained):
    compared = DEEPSURV | {"compare": {"width": [8]}}
    write_study(tmp_path, models=[EWAS, compared])
    run(tmp_path)
    trained.clear()
    write_study(tmp_path, models=["coxph", EWAS, compared | {"compare": {"width": [4, 8]}}])
    run(tmp_path)
    assert {(fit.name, getattr(fit.stage, "width", None)) for fit in trained} == {
        ("coxph", None),
        ("deepsurv", 4),
    }
    run(tmp_path, out="fresh")
    require_same_tables(tmp_path / "run", tmp_path / "fresh", (*TABLES, "embeddings"))


def test_arm_that_first_needs_inner_fits_when_another_is_added_ends_as_in_a_fresh_run(tmp_path):
    fixed = {
        "model": "deepsurv",
        "space": {"epochs": 60, "lr": 0.1, "l2": 0.001, "dropout": 0, "layers": 2, "width": 30},
    }
    write_study(tmp_path, models=[fixed], cohort={"covariates": []})
    run(tmp_path)
    write_study(tmp_path, models=[fixed, "coxph"], cohort={"covariates": []})
    run(tmp_path)
    run(tmp_path, out="fresh")
    require_same_tables(tmp_path / "run", tmp_path / "fresh", TABLES)


def test_explanation_follows_the_models_of_a_grown_run(tmp_path):
    write_study(tmp_path, explain={"methods": "permutation", "permutations": 100}, search={"trials": 1})
    run(tmp_path)
    before = open_run(tmp_path / "run").table("choices").config
    run(tmp_path, "search.trials=9")
    assert (before != open_run(tmp_path / "run").table("choices").config).any()
    grown = open_run(tmp_path / "run").table("importance")
    for block in (tmp_path / "run/explain").rglob("*.safetensors"):
        block.unlink()
    command("explain", tmp_path / "run")
    pd.testing.assert_frame_equal(grown, open_run(tmp_path / "run").table("importance"))
    assert "raysurv explain" in run(tmp_path, "search.trials=10", "explain=null")
    assert "importance" not in open_run(tmp_path / "run").tables


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ("search.trials=2", "trials was 4 and is now 2"),
        ("models=[coxph]", "models.0.model was"),
        (
            "models=[{model: deepsurv, space: {epochs: 18, layers: [1, 2]}}, {model: coxph, name: clinical_cox}]",
            "models was",
        ),
    ],
)
def test_change_that_would_void_earlier_work_is_refused(tmp_path, change, says):
    write_study(tmp_path)
    run(tmp_path)
    with pytest.raises(UserError, match=says):
        run(tmp_path, change)


@pytest.mark.parametrize("sampler", ["sobol", "grid"])
def test_time_limit_ends_with_the_best_so_far_in_every_split_and_more_time_goes_on(
    tmp_path, trained, sampler
):
    model = {
        "model": "deepsurv",
        "space": {"epochs": 9, "layers": 1, "lr": {"log": [0.001, 0.1], "points": 20}},
    }
    write_study(tmp_path, models=[model], search={"trials": 20, "sampler": sampler})
    with patch("raysurv.search.rounds.monotonic", lambda: len(trained)):  # a second for each fit
        assert "Raise resources.minutes" in run(tmp_path, "resources.minutes=1")
        tried = survival(tmp_path).groupby("split").size()
        assert (len(tried), tried.min(), tried.max() < 20) == (3, 4, True)
        choices = open_run(tmp_path / "run").table("choices").query("model == 'deepsurv'").set_index("split")
        top = survival(tmp_path).query("status == 'complete'").groupby("split").validation_score.max()
        assert choices.validation_score.to_dict() == top.to_dict()
        assert "ended the search early" in open_run(tmp_path / "run").report().read_text()
        spent = len(trained)
        run(tmp_path, "resources.minutes=1")
        assert len(trained) == spent
        assert "Raise resources.minutes" not in run(tmp_path, "resources.minutes=99")
    assert set(survival(tmp_path).groupby("split").size()) == {20}


def test_no_time_at_all_still_gives_every_arm_a_model(tmp_path):
    write_study(tmp_path, models=[DEEPSURV, AUTOSURV], resources={"minutes": 1})
    with patch("raysurv.search.rounds.monotonic", count(0, 100).__next__):
        run(tmp_path)
    assert survival(tmp_path).groupby(["model", "split"]).size().tolist() == [1] * 6
    assert len(open_run(tmp_path / "run").table("choices")) == 12
