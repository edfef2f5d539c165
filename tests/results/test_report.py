import os
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from finished import add_explanations, command
from numpy.testing import assert_allclose
from openpyxl import load_workbook
from playwright.sync_api import sync_playwright
from sksurv.metrics import concordance_index_censored
from studies import write_study

import raysurv
from raysurv import UserError

COXPH = {"model": "coxph", "space": {"l2": [10, 100]}}


@pytest.fixture(scope="module")
def reported(run, tables, tmp_path_factory):
    """Away from its cohort's files, and with explanations."""
    copy = shutil.copytree(run, tmp_path_factory.mktemp("report") / "<b>run")
    (copy / "study.yaml").write_text((run / "study.yaml").read_text().replace(str(run.parent), "/gone"))
    arms = raysurv.open_run(run).table("arms").model.tolist()
    add_explanations(copy, arms, list(tables["mrna"]), tables["clinical"].index)
    command("report", copy)
    return copy


def figures(run):
    return {path.stem for path in (run / "figures").iterdir()}


def words(run, figure):
    """Parsing also shows that the file is sound XML."""
    texts = ElementTree.parse(run / "figures" / f"{figure}.svg").iter("{http://www.w3.org/2000/svg}text")
    return [text.text for text in texts]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_page_opens_in_a_browser_with_no_error_no_request_and_names_as_text(reported):
    problems, requests, address = [], [], (reported / "report.html").as_uri()
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # for whom Chromium has no sandbox
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-quic"], chromium_sandbox=not is_root
        )
        page = browser.new_page()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: problems.append(what))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        assert (problems, requests) == ([], [address])
        assert page.locator("script, b").count() == 0
        assert page.locator("figure svg").count() == len(figures(reported))
        assert {"<script>", "=1+1", "$a_{$"} <= set(page.locator("svg text").all_text_contents())
        assert {"<script>", "=1+1"} <= set(page.locator("td").all_text_contents())
        best = (
            raysurv.open_run(reported).table("scores").query("model == 'best' and metric == 'c_index'").value
        )
        assert f"C-index of {best.mean():.3f}" in page.locator(".score").inner_text()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        browser.close()


def test_every_figure_is_saved_and_the_map_shows_c_and_stability(reported):
    assert figures(reported) == {
        *("leaderboard", "kaplan-meier", "calibration", "proportional-hazards", "map-1", "hyperparameters"),
        *("training-curves", "embedding-1", "embedding-2", "embedding-3", "shap-beeswarm", "enrichment"),
        *("importance-feature", "importance-covariate", "importance-pathway", "importance-layer"),
    }
    assert all(words(reported, name) for name in figures(reported))
    means = raysurv.open_run(reported).table("scores").groupby(["model", "metric"]).value.mean()
    shown = {f"{means['ewas@clusters=8,embedding=4', metric]:.3f}" for metric in ("c_index", "stability")}
    assert shown <= set(words(reported, "map-1"))


def test_numbers_at_risk_are_the_held_out_patients_still_followed(reported, tables):
    held = (
        raysurv.open_run(reported)
        .table("predictions")
        .query("model == 'best'")
        .join(tables["clinical"], on="sample_id")
    )
    shown = words(reported, "kaplan-meier")
    ticks = [float(word) for word in shown[: shown.index("Months")]]
    counts = [
        str((rows.time >= tick).sum())
        for group in ("low", "high")
        for rows in [held[held.risk_group == group]]
        for tick in ticks
    ]
    assert shown[shown.index("Number at risk") + 1 :][: len(counts)] == counts


def test_workbook_holds_the_tables_and_no_formula(reported):
    book = load_workbook(reported / "results.xlsx", read_only=True)
    assert set(book.sheetnames) == {"contents", *raysurv.open_run(reported).tables}
    for sheet in ("outcomes", "univariate"):
        assert {cell.data_type for row in book[sheet] for cell in row if cell.value == "=1+1"} == {"s"}
    book.close()
    pd.testing.assert_frame_equal(
        pd.read_excel(reported / "results.xlsx", "summary"), raysurv.open_run(reported).table("summary")
    )


def test_time_predictor_has_higher_risk_for_earlier_events_and_only_it_has_time_errors(run):
    summary = raysurv.open_run(run).table("summary").set_index(["metric", "model"]).sort_index()["mean"]
    assert summary["c_index", "deephit"] > 0.6
    assert (list(summary["mae"].index), list(summary["f1"].index)) == (["deephit"], ["knn"])


def test_embeddings_are_of_held_out_patients_once_and_only_ewas_has_one_before_fine_tuning(run, tables):
    table = raysurv.open_run(run).table("embeddings")
    assert all(sorted(ids) == sorted(tables["clinical"].index) for _, ids in table.groupby("model").sample_id)
    assert {name.partition("@")[0] for name in table.model} == {"deephit", "autosurv", "ewas"}
    assert table.pc1_before.notna().tolist() == table.model.str.startswith("ewas").tolist()


def test_curve_of_the_chosen_configuration_peaks_at_its_validation_score(run):
    opened = raysurv.open_run(run)
    peaks = (
        opened.table("curves")
        .query("model == 'deephit' and stage == 'survival'")
        .groupby("split")
        .validation.max()
    )
    assert_allclose(
        peaks, opened.table("choices").query("model == 'deephit'").sort_values("split").validation_c
    )


def test_unfinished_run_reports_what_it_has_and_is_left_to_resume(tmp_path):
    study, out = write_study(tmp_path, models=[COXPH]), tmp_path / "run"
    for refits, drawn in [(0, set()), (1, {"leaderboard", "kaplan-meier"})]:
        with pytest.raises(InterruptedError):
            command("run", study, "--out", out, most_refits=refits)
        assert f"6 searches have ended, and {refits} of 6 models" in command("report", out)
        assert "has not finished" in (out / "report.html").read_text()
        assert drawn <= {path.stem for path in out.glob("figures/*")}
    with pytest.raises(UserError, match="has not finished"):
        raysurv.load_model(out)
    (tmp_path / "mrna.csv").rename(tmp_path / "away.csv")
    assert "needs the cohort's files" in command("report", out)
    (tmp_path / "away.csv").rename(tmp_path / "mrna.csv")
    (out / "figures").mkdir(exist_ok=True)
    (out / "figures" / "mine.svg").write_text("<svg/>")
    command("run", study, "--out", out)
    page = (out / "report.html").read_text()
    assert "has not finished" not in page
    assert "2-fold cross-validation, stratified by event" in page
    assert "mine" in figures(out)


def test_another_horizon_scores_a_finished_run_again_without_training(tmp_path):
    study, out = write_study(tmp_path, models=[]), tmp_path / "run"
    command("run", study, "--out", out, "--no-report")
    said = command("run", study, "--out", out, "--no-report", "--set", "evaluate.horizon=9000")
    horizons = raysurv.open_run(out).table("scores").query("metric == 'horizon'").value
    assert "Searching" not in said
    assert f"The horizon is {horizons.max():g} months: not every split follows patients beyond 9000" in said


def test_run_of_format_1_reports_and_predicts_unchanged_and_the_same_command_completes_it(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "run" / "format_1.zip", tmp_path)
    old, clinical = tmp_path / "run", pd.read_csv(tmp_path / "clinical.csv", index_col="sample_id")
    before = {path: path.read_bytes() for path in old.rglob("*") if path.is_file()}
    assert re.search("format version 1, which kept no training curves", command("report", old))
    opened, omics = raysurv.open_run(old), {name: tmp_path / f"{name}.csv" for name in ("mrna", "mirna")}
    outcomes = opened.table("outcomes").set_index("sample_id")
    assert outcomes[["time", "event"]].astype(float).equals(clinical[["time", "event"]].astype(float))
    stored = pd.read_parquet(old / "tables" / "scores.parquet")
    assert_allclose(opened.table("scores").query("metric == 'c_index'").value, stored.value)
    found = opened.model().predict(clinical, omics)
    assert "not checked against training's range" in " ".join(found.notes)
    c_index = concordance_index_censored(clinical.event == 1, clinical.time, found.table.risk)[0]
    assert found.scores.set_index("metric").value["c_index"] == pytest.approx(c_index)
    assert {path: path.read_bytes() for path in before} == before

    assert "Searching" not in command("run", tmp_path / "study.yaml", "--out", old, "--no-report")
    completed = raysurv.open_run(old)
    assert completed.gaps == []
    pd.testing.assert_frame_equal(completed.table("summary"), opened.table("summary"), atol=1e-4)
    again = completed.model().predict(clinical, omics).table
    assert np.isfinite(again.outside_range).all()
    assert_allclose(again.risk, found.table.risk)


def test_folder_that_is_no_run_or_a_later_versions_is_refused(run, tmp_path):
    with pytest.raises(UserError, match="is not a run"):
        command("report", tmp_path)
    shutil.copy(run / "study.yaml", tmp_path)
    (tmp_path / "run.json").write_text('{"format_version": 99, "input_hashes": {}}')
    with pytest.raises(UserError, match="later version"):
        raysurv.open_run(tmp_path)
