"""The watcher by itself, told of made-up trials."""

import resource
from dataclasses import asdict
from math import nan
from threading import Event

import pytest
from pyarrow import fs
from studies import DEEPSURV, plan_for

from raysurv.errors import UserError
from raysurv.nn.loop import Curve
from raysurv.search.trials import Selection, Trial
from raysurv.storage.folder import Folder
from raysurv.store.run_folder import RunFolder, search_file
from raysurv.watch import watcher as module
from raysurv.watch.tensorboard import FIRST_CONFIGURATIONS, MOST_CONFIGURATIONS, MOST_SPLITS
from raysurv.watch.watcher import Watcher

BEST = "1-study/best_validation_c"


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(module, "_TICK", 0.05)


@pytest.fixture(scope="module")
def arms(tmp_path_factory):
    batched = {"model": "deepsurv", "name": "batched", "space": {"batch_size": [None, 16]}}
    return plan_for(tmp_path_factory.mktemp("study"), models=[DEEPSURV, batched]).arms[:2]


@pytest.fixture
def run(tmp_path):
    return RunFolder(Folder.at(tmp_path))


@pytest.fixture
def remote(tmp_path):
    """The same folder, through a file system that is not known to be local."""
    return RunFolder(Folder(fs.SubTreeFileSystem(str(tmp_path.parent), fs.LocalFileSystem()), tmp_path.name))


def tell(watcher, arm, name, split, scores, status="complete", loss=1.0, **config):
    """A trial with one score for each epoch."""
    epochs, score = list(range(1, len(scores) + 1)), scores[-1]
    trial = Trial(
        "survival", name, arm.typical | config, epochs[-1], epochs[-1], status, score, validation_c=score
    )
    watcher.trial(arm, split, trial, Curve(epochs, [loss / epoch for epoch in epochs], scores))
    return trial


def test_best_so_far_is_the_mean_of_each_splits_best_and_ignores_divergence(arms, run, tmp_path, logs_of):
    with Watcher(arms, run) as watcher:
        for name, split, score in [("a", 0, 0.75), ("b", 0, 0.5), ("a", 1, 0.25), ("b", 1, 0.5)]:
            tell(watcher, arms[0], name, split, [score])
        tell(watcher, arms[0], "c", 0, [0.875], "stopped")
        tell(watcher, arms[0], "c", 0, [0.875, nan], "diverged")
        tell(watcher, arms[1], "d", 0, [nan], "diverged")
    logs = logs_of(tmp_path)
    assert logs.last("deepsurv", BEST) == (0.875 + 0.5) / 2
    assert logs.last("deepsurv", "2-stages/2_survival_trials") == 5
    assert logs.points("batched", BEST) == []
    rows = logs.hparams()
    assert [rows["deepsurv/survival/a"][key] for key in ("validation_c", "splits")] == [0.5, 2]
    assert "validation_c" not in rows["batched/survival/d"]


def test_large_search_has_few_runs_and_its_late_winner_is_one(arms, run, tmp_path, logs_of):
    with Watcher(arms, run) as watcher:
        for split in range(MOST_SPLITS + 2):
            for i in range(1000):
                tell(watcher, arms[0], str(i), split, [0.75 if (i, split) == (900, 3) else 0.5])
        tell(watcher, arms[1], "late", 0, [0.5], "stopped")
    logs = logs_of(tmp_path)
    rows = logs.hparams()
    first = {f"deepsurv/survival/{i}" for i in range(FIRST_CONFIGURATIONS // 2)}
    assert set(rows) == first | {"deepsurv/survival/900", "batched/survival/late"}
    assert rows["deepsurv/survival/900"]["splits"] == MOST_SPLITS + 2  # also those from before it led
    assert sum(tag.startswith("validation_c/") for tag in logs.tags["deepsurv/survival/0"]) == MOST_SPLITS
    assert logs.last("deepsurv", "2-stages/2_survival_trials") == 1000 * (MOST_SPLITS + 2)


def test_runs_stay_bounded_over_sittings_even_if_every_trial_leads(arms, run, tmp_path, logs_of):
    for sitting in range(2):
        with Watcher(arms, run) as watcher:
            for i in range(1000 * sitting, 1000 * (sitting + 1)):
                tell(watcher, arms[0], str(i), 0, [i / 2000])
    logs = logs_of(tmp_path)
    assert len(logs.hparams()) == MOST_CONFIGURATIONS
    assert len(logs.tags) <= 500  # with more, TensorBoard ticks none
    assert logs.last("deepsurv", BEST) == pytest.approx(1999 / 2000)


def test_second_sitting_repeats_no_point_and_counts_the_finished_searches(arms, run, tmp_path, logs_of):
    with Watcher(arms[:1], run) as watcher:
        kept = tell(watcher, arms[0], "a", 0, [0.5, 0.75])
        tell(watcher, arms[0], "a", 1, [0.125], "stopped")
    run.folder.write_json(search_file("deepsurv", 0), asdict(Selection(kept.config, [2], 0.75, [kept])))
    with Watcher(arms, run) as watcher:
        tell(watcher, arms[0], "a", 1, [0.125], "stopped")
        tell(watcher, arms[0], "a", 1, [0.125, 0.25])
        tell(watcher, arms[1], "whole", 0, [0.5], batch_size=None)
        tell(watcher, arms[1], "small", 0, [0.5], batch_size=16)
    logs = logs_of(tmp_path)
    assert logs.points("deepsurv/survival/a", "validation_c/split-1") == [(1, 0.125), (2, 0.25)]
    assert (logs.last("deepsurv", BEST), logs.last("deepsurv", "2-stages/2_survival_trials")) == (0.5, 2)
    steps = [step for step, _ in logs.points("all arms", "1-study/percent_done")]
    assert steps == sorted(set(steps))
    rows = logs.hparams(sort_by="batch_size")
    assert rows["deepsurv/survival/a"]["validation_c"] == 0.5
    assert [rows[f"batched/survival/{name}"]["batch_size"] for name in ("whole", "small")] == ["all", "16"]


def test_one_head_on_two_encoders_has_two_curves(arms, run, tmp_path, logs_of):
    with Watcher(arms, run) as watcher:
        tell(watcher, arms[0], "a", 0, [0.25], "stopped", loss=1.0)
        tell(watcher, arms[0], "a", 0, [0.5], "stopped", loss=2.0)
        tell(watcher, arms[0], "a", 0, [0.5, 0.75], loss=2.0)
    logs = logs_of(tmp_path)
    assert logs.points("deepsurv/survival/a", "validation_c/split-0") == [(1, 0.25)]
    assert logs.points("deepsurv/survival/a", "validation_c/split-0 (2)") == [(1, 0.5), (2, 0.75)]


def test_file_that_a_full_disk_cut_short_is_completed_later(arms, run, tmp_path, logs_of, soon):
    limits, scores = resource.getrlimit(resource.RLIMIT_FSIZE), [i / 256 for i in range(200)]
    with Watcher(arms, run) as watcher:
        resource.setrlimit(resource.RLIMIT_FSIZE, (5001, limits[1]))
        try:
            tell(watcher, arms[0], "a", 0, scores)
            soon(lambda: 5001 in [path.stat().st_size for path in tmp_path.glob("*/deepsurv/survival/a/*")])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert logs_of(tmp_path).points("deepsurv/survival/a", "validation_c/split-0") == list(
        enumerate(scores, 1)
    )


def test_storage_that_never_takes_a_byte_is_survived(arms, remote, tmp_path):
    (tmp_path / "tensorboard").write_text("a file")
    with Watcher(arms, remote) as watcher:
        tell(watcher, arms[0], "a", 0, [0.5])
    with pytest.raises(UserError, match="cannot be written"):
        remote.folder.write("tensorboard/probe", b"")
    assert not watcher.writer.thread.is_alive()


def test_storage_that_hangs_holds_up_no_call_nor_the_end(arms, remote, tmp_path, monkeypatch):
    stuck, freed, asked = Event(), Event(), []

    def write(folder, name, data):
        asked.append(name)
        stuck.set()
        freed.wait(120)

    monkeypatch.setattr(Folder, "write", write)
    monkeypatch.setattr(module, "_PATIENCE", 0.1)
    with Watcher(arms, remote) as watcher:
        assert stuck.wait(120)
        tell(watcher, arms[0], "a", 0, [0.5])
        watcher.pack([])
        watcher.status("search", 0.5, 2)
    assert watcher.writer.thread.is_alive()
    freed.set()
    watcher.writer.thread.join()
    assert len(asked) == 1  # by now the folder may be another run's


def test_remote_run_keeps_one_whole_file_for_each_tensorboard_run(arms, remote, tmp_path, logs_of, soon):
    with Watcher(arms, remote) as watcher:
        for rung in range(1, 4):
            tell(watcher, arms[0], "a", 0, [0.5] * rung)
            soon(
                lambda n=rung: (
                    len(logs_of(tmp_path).points("deepsurv/survival/a", "validation_c/split-0")) == n
                )
            )
    assert len(list(tmp_path.glob("tensorboard/deepsurv/survival/a/*"))) == 1


def test_interrupted_run_keeps_its_curves_and_is_not_shown_as_done(arms, run, tmp_path, logs_of):
    def interrupted():
        with Watcher(arms, run) as watcher:
            watcher.status("search", 0.25, 2)
            tell(watcher, arms[0], "a", 0, [0.5])
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    logs = logs_of(tmp_path)
    assert (logs.last("all arms", "1-study/percent_done"), logs.last("deepsurv", BEST)) == (25, 0.5)
