"""Whole run folders for the tests, made in this process. Only the scheduling differs from a run on Ray."""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from raysurv.cli import app
from raysurv.cluster.pool import Lane
from raysurv.explain.tasks import Worker
from raysurv.fitting.cache import Cache
from raysurv.fitting.packs import Packer
from raysurv.fitting.runner import Runner, Workspace
from raysurv.refit.refits import refit_together


def _runner(pool, seed):
    return Runner(Workspace(pool.cohort, Cache(pool.folder / "cache"), seed, "cpu"))


def _run_packs(rounds, pool, done):
    runner = _runner(pool, rounds.study.seed)
    while not rounds.finished:
        pack = rounds.dispatcher.next_pack()
        results = runner.cache.record(pack, runner.run(pack))
        done(pack, 1)
        rounds.dispatcher.finish(results)


def _run_tasks(tasks, networks, inputs, pool, done):
    worker = Worker(inputs)
    for task in tasks:
        worker.run(task)


@contextmanager
def without_ray(most_refits=None):
    """With `most_refits`, the run is interrupted after that many."""

    def run_refits(refits, pool, seed, watch):
        runner = _runner(pool, seed)
        for refit in refits[:most_refits]:
            refit_together([refit], runner, Packer(pool.cohort), pool.folder / "models")
        if most_refits is not None:
            raise InterruptedError

    def pool(workers, networks):
        return SimpleNamespace(cohort=workers.cohort, folder=workers.run, gpu=None, lane=lambda gpu: Lane())

    with (
        patch("raysurv.search.tune.run_packs", _run_packs),
        patch("raysurv.refit.train.run_refits", run_refits),
        patch("raysurv.explain.data.run_tasks", _run_tasks),
        patch("raysurv.cluster.Workers.pool", pool),
    ):
        yield


def command(*words, most_refits=None):
    """The command line's output."""
    with without_ray(most_refits):
        result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def add_explanations(run, arms, features, patients, methods=("kernel_shap", "permutation")):
    """Made-up tables in the form that `raysurv explain` writes. The first feature matters most."""
    rng, count = np.random.default_rng(0), len(features)
    sizes = 0.3 / np.arange(1, count + 1) ** 0.7
    sets = [f"Signalling by pathway number {i}" for i in range(40)]
    keys = pd.DataFrame(
        [(arm, method, "controls" * (method == "kernel_shap")) for arm in arms for method in methods],
        columns=["model", "method", "background"],
    )
    units = pd.DataFrame(
        [("feature", "mrna", name, size) for name, size in zip(features, sizes, strict=True)]
        + [
            ("feature", "clinical", "stage", 0.1),
            ("layer", "mrna", "mrna", 1),
            ("layer", "clinical", "clinical", 0.1),
        ]
        + [("pathway", "mrna", name, 1 / (i + 1)) for i, name in enumerate(sets)],
        columns=["level", "layer", "feature", "importance"],
    )
    units = units.assign(
        direction=rng.uniform(-1, 1, len(units)),
        standard_error=0.001,
        grouped=False,
        spread=units.importance / 5,
    )
    dots = units[:20].merge(pd.DataFrame({"sample_id": patients}), how="cross")
    value = rng.normal(size=len(dots))
    dots = dots.assign(split=0, shap=value * dots.importance * np.sign(dots.direction), value=value)
    dots = dots.assign(value=dots.value.mask(dots.feature == features[3]))
    p_values = np.geomspace(1e-6, 1, 40)
    found = pd.DataFrame({"test": "ks", "gene_set": sets, "size": 20, "statistic": 0.5, "p_value": p_values})
    found = found.assign(
        layer="mrna", q_value=(found.p_value * 400).clip(upper=1), leading=";".join(features[:5])
    )
    each = pd.DataFrame({"layer": "mrna", "feature": features})
    stability = keys.assign(stability=rng.uniform(0.3, 0.8, len(keys)), chance=0.05)
    tables = {
        "importance": keys.merge(units, how="cross"),
        "shap_values": keys[keys.method == "kernel_shap"].merge(
            dots[["split", "sample_id", "layer", "feature", "shap", "value"]], how="cross"
        ),
        "enrichment": keys.merge(found, how="cross"),
        "univariate": each.assign(
            hazard_ratio=1.5, lower=1.1, upper=2.0, z=2.5, p_value=1 - sizes, q_value=0.2
        ),
        "key_factors": each[:5].assign(model=arms[0], latents=2, importance=sizes[:5]),
        "stability": stability,
    }
    rows = stability.drop_duplicates("model").rename(columns={"chance": "stability_chance"})
    rows = rows.melt("model", ["stability", "stability_chance"], "metric").assign(split=-1)
    tables["scores"] = pd.concat([pd.read_parquet(run / "tables" / "scores.parquet"), rows])
    for name, table in tables.items():
        table.to_parquet(run / "tables" / f"{name}.parquet", index=False)
