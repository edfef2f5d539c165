"""One run on a real Ray: first while it is going, then after its end. The tests keep that order."""

import json
import os
import re
import secrets
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pandas as pd
import psutil
import pytest
from object_store import free_ports
from prometheus_client.parser import text_string_to_metric_families
from studies import AUTOSURV, DEEPSURV, EWAS, ROOT, simulate, write_study

from raysurv.results.searches import finished_searches
from raysurv.store.run_folder import open_run_folder

ARMS = ["autosurv", "clinical_cox", "deepsurv", "ewas"]
CELLS = """rows => rows.map(row => [...row.querySelectorAll("[part~=cell]:not([part~=details-cell]) slot")]
    .map(slot => slot.assignedNodes()[0].innerText.trim()))"""
TOKEN = secrets.token_hex(32)
ODD_IDS = {f"p{i:03d}": f"<img src=x onerror=alert({i})>" for i in range(10, 20)}
ODD_IDS |= {f"p{i:03d}": f'tab\tand "quote" {i}' for i in range(20, 30)}


def table(run, name):
    return pd.read_parquet(run / "tables" / f"{name}.parquet")


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    folder, home, (port,) = tmp_path_factory.mktemp("watched"), tmp_path_factory.mktemp("home"), free_ports(1)
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # else a head asks the cloud metadata addresses
    environment = {
        "HOME": str(home),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": TOKEN,
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled",
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "RAY_metrics_report_interval_ms": "1000",
    }
    tables = {name: rows.rename(ODD_IDS) for name, rows in simulate().items()}
    study = write_study(folder, tables, models=[DEEPSURV, AUTOSURV, EWAS])
    words = [
        Path(__file__).with_name("held_run.py"),
        port,
        "run",
        study,
        "--out",
        folder / "run",
        "--no-report",
    ]
    with subprocess.Popen(
        [sys.executable, *map(str, words)], env=os.environ | environment, stdin=subprocess.PIPE
    ) as process:
        yield SimpleNamespace(process=process, run=folder / "run", port=port)


@pytest.fixture
def going(driver, logs_of, soon):
    """The search is over and the refits are not."""

    def refitting():
        assert driver.process.poll() is None
        return any("2-stages/3_refitted_stages" in tags for tags in logs_of(driver.run).tags.values())

    soon(refitting)
    yield driver
    assert not open_run_folder(driver.run).record["finished"]


@pytest.fixture(scope="module")
def run(driver):
    driver.process.stdin.close()
    assert driver.process.wait(300) == 0
    return driver.run


def best_by_arm(run):
    """The highest of the scores that the finished searches kept, which no early rung's can lower."""
    rows = [
        (arm, max(trial.validation_c for trial in selection.trials if trial.stage == "survival"))
        for (arm, _), selection in finished_searches(open_run_folder(run)).items()
    ]
    return pd.DataFrame(rows).groupby(0)[1].mean().to_dict()


def test_plain_tensorboard_opens_on_curves_and_fills_hparams_while_the_run_is_going(going, served, page):
    with served("tensorboard.main", "--logdir", going.run / "tensorboard") as (_, address):
        page.goto(address)
        legend = page.locator("scalar-card", has_text="best_validation_c").locator("tb-data-table")
        for arm in ARMS:
            legend.get_by_text(arm, exact=True).wait_for(state="attached")
        page.locator("scalar-card", has_text="fits_per_second").get_by_text("all arms").wait_for()
        page.locator("metrics-tag-filter-component input").fill("validation_c/split-0")
        curves = page.locator("scalar-card:visible", has_text="split-0")
        curves.get_by_text("autosurv/survival/").first.wait_for()
        assert curves.locator("line-chart").is_visible()

        page.get_by_role("tab", name="hparams").click()
        page.locator("vaadin-grid-cell-content", has_text="ewas/survival/").wait_for()
        headings, *rows = page.locator("tf-hparams-table-view tr:visible").evaluate_all(CELLS)
    shown = pd.DataFrame([row for row in rows if "deepsurv" in row], columns=headings)
    searches = finished_searches(open_run_folder(going.run))
    trials = pd.DataFrame(
        {"lr": trial.config["lr"], "validation_c": trial.validation_c}
        for (arm, _), selection in searches.items()
        if arm == "deepsurv"
        for trial in selection.trials
    )
    expected = trials.groupby("lr").mean().reset_index()
    np.testing.assert_allclose(shown[list(expected)].astype(float).sort_values("lr"), expected, rtol=1e-4)


def test_every_metric_of_the_grafana_dashboard_is_at_rays_endpoint_on_loopback(going, soon):
    dashboard = json.loads((ROOT / "dashboards" / "grafana.json").read_text())
    targets = [target for panel in dashboard["panels"] for target in panel["targets"]]
    asked = {name for target in targets for name in re.findall(r"\bray_\w+", target["expr"])}

    def scrape():
        request = Request(
            f"http://127.0.0.1:{going.port}/metrics", headers={"Authorization": f"Bearer {TOKEN}"}
        )
        with build_opener(ProxyHandler({})).open(request) as reply:
            families = text_string_to_metric_families(reply.read().decode())
        rows = pd.DataFrame(
            s.labels | {"name": s.name, "value": s.value} for f in families for s in f.samples
        )
        return len(rows) and asked <= set(rows.name) and "refit" in set(rows.stage) and [rows]

    (samples,) = soon(scrape)
    for target in targets:
        labels = set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
        for name, label in re.findall(r"(ray_\w+){(\w+)=", target["expr"]):
            assert samples[samples.name == name][[label, *labels]].notna().all(axis=None)
    ours = samples[samples.run == str(going.run)].set_index("name")
    assert {name.removesuffix("_total") for name in ours.index} == {
        name.removesuffix("_total") for name in asked if "raysurv" in name
    }
    best = ours.loc["ray_raysurv_best_validation_c"].set_index("arm").value
    assert best.to_dict() == pytest.approx(best_by_arm(going.run))
    assert ours.loc["ray_raysurv_phase"].set_index("phase").value.to_dict() == {"search": 0, "refit": 1}
    stages = ours.loc["ray_raysurv_trials"].set_index(["arm", "stage"]).value
    assert (stages["deepsurv", "survival"], stages["autosurv", "pretrain"]) == (3 * 4, 3 * 3)
    fits, packs = (ours.value[f"ray_raysurv_{name}_total"] for name in ("fits", "packs"))
    assert fits >= 2 * stages.drop("refit", level="stage").sum() > packs > 0  # each trial has two inner folds
    listening = {
        connection.laddr.ip
        for child in psutil.Process(going.process.pid).children(recursive=True)
        if child.is_running()
        for connection in child.net_connections()
        if connection.laddr.port == going.port
    }
    assert listening == {"127.0.0.1"}


def test_no_patient_is_in_the_logs_before_the_end(going):
    files = [path for path in (going.run / "tensorboard").rglob("[!.]*") if path.is_file()]
    assert {path.name for path in files if "tfevents" not in path.name} == {"shown.json"}


def test_tensorboard_has_curves_and_a_filled_hparams_table(run, logs_of):
    logs, trials = logs_of(run), table(run, "trials").query("model == 'autosurv' and stage == 'survival'")
    winner = trials.query("split == 0 and chosen").iloc[0]
    name = f"autosurv/survival/{winner.trial}"
    assert dict(logs.points(name, "validation_c/split-0"))[winner.epoch] == pytest.approx(
        winner.validation_score
    )
    assert {name.split("/")[1] for name in logs.tags if name.startswith("ewas/")} == {
        "pretrain",
        "survival",
        "refit",
    }
    row = logs.hparams()[name]
    assert row["lr"] == json.loads(winner.config)["lr"]
    assert row["validation_c"] == pytest.approx(
        trials.query("trial == @winner.trial").validation_score.mean()
    )


def test_overview_ends_at_the_tables_numbers(run, logs_of):
    logs = logs_of(run)
    assert {arm: logs.last(arm, "1-study/best_validation_c") for arm in ARMS} == pytest.approx(
        best_by_arm(run)
    )
    counts = table(run, "trials").query("model == 'autosurv'").stage.value_counts()
    stages = ("1_pretraining_trials", "2_survival_trials", "3_refitted_stages")
    assert [logs.last("autosurv", f"2-stages/{tag}") for tag in stages] == [
        counts.pretrain,
        counts.survival,
        3 * 2,
    ]
    assert [logs.last("all arms", f"1-study/{tag}") for tag in ("percent_done", "workers_busy")] == [100, 0]
    assert max(rate for _, rate in logs.points("all arms", "1-study/fits_per_second")) > 0


def test_kl_schedule_is_drawn_once_with_its_four_cycles(run, logs_of):
    logs = logs_of(run)
    (drawn,) = (points for name in logs.tags if (points := logs.points(name, "2-stages/kl_weight")))
    assert [epoch for epoch, _ in drawn] == list(range(1, 13))
    assert [weight for _, weight in drawn] == pytest.approx([1 / 3, 1, 1] * 4)


def test_projector_shows_held_out_patients_with_their_ids_as_text(run, served, page):
    places = table(run, "embeddings").query("model == 'autosurv' and split == 0")
    odd = next(name for name in places.sample_id if "<img" in name)
    with served("raysurv", "board", run) as (_, address):
        asked = {"run": "all arms/embeddings", "name": "autosurv split-0"}
        page.goto(address)
        page.get_by_role("tab", name="projector").click()
        frame = page.frame_locator("iframe").frame_locator("iframe")
        frame.get_by_text(f"Points: {len(places)}").wait_for()
        frame.get_by_text("Total variance described: 100.0%").wait_for()
        points, labels = (
            page.request.get(f"{address}data/plugin/projector/{route}", params=asked).body()
            for route in ("tensor", "metadata")
        )
        frame.locator("#search-box input").fill("img")
        frame.get_by_text(odd, exact=True).first.wait_for()
    np.testing.assert_allclose(
        np.frombuffer(points, "f4").reshape(-1, 3)[:, :2], places[["pc1", "pc2"]], 1e-6
    )
    rows = [line.split("\t") for line in labels.decode().splitlines()[1:]]
    assert [(row[0], int(row[1])) for row in rows] == list(
        zip(places.sample_id.str.replace("\t", " "), places.subgroup, strict=True)
    )
