"""`explain` on real Ray, on the simulated examples with their planted risks."""

import shutil

import numpy as np
import pandas as pd
import pytest
from studies import write_study

from raysurv import open_run
from raysurv.errors import UserError
from raysurv.examples.write import write_example
from raysurv.explain.results import load_explanation

METHODS = ["kernel_shap", "permutation", "deep_shap", "tree_shap", "univariate"]
GENES = {f"GENE{i:03d}" for i in range(1, 21)} | {f"miR-{i}" for i in range(1, 6)}
SITES = {f"cg{i:05d}" for i in range(1, 21)}


def table(run, name):
    return pd.read_parquet(run / "tables" / f"{name}.parquet")


def run_example(raysurv, folder, name, *settings):
    write_example(name, folder)
    sets = (f"--set={setting}" for setting in ("splits={outer: 2, inner: 2}", *settings))
    return folder / "run", raysurv("run", folder / "study.yaml", "--out", folder / "run", *sets)


@pytest.fixture(scope="module")
def multiomics(raysurv, tmp_path_factory):
    models = "[{model: autosurv, pretrain: {latent: 32, lr: 0.01, l2: 0.005}, space: {l2: 0.05}}, xgb_cox]"
    explain = f"{{methods: {METHODS}, coalitions: 600, permutations: 2000}}"
    search = "search={trials: 2, max_epochs: 200}"
    return run_example(
        raysurv,
        tmp_path_factory.mktemp("multi"),
        "multiomics",
        f"models={models}",
        f"explain={explain}",
        search,
    )


@pytest.fixture(scope="module")
def methylation(raysurv, tmp_path_factory):
    models = "models=[{model: ewas, space: {clusters: 30, lr: 0.003}, compare: {embedding: [4, 8]}}]"
    return run_example(
        raysurv, tmp_path_factory.mktemp("sites"), "methylation", models, "search.max_epochs=15", "best=false"
    )[0]


def test_every_method_ranks_the_planted_genes_and_pathway_at_the_top(multiomics):
    run, output = multiomics
    importance = table(run, "importance").query("layer != 'clinical'")
    assert set(importance.method) == set(METHODS[:4])
    for _, rows in importance.query("level == 'feature'").groupby(["model", "method"]):
        assert rows.feature[:5].isin(GENES).sum() >= 4
        planted = rows[:5][rows.feature[:5].isin(GENES)]
        assert (np.sign(planted.direction) == np.where(planted.layer == "mrna", 1, -1)).all()
    assert set(importance.query("level == 'pathway'").groupby("model").feature.first()) == {"PATHWAY_01"}
    assert set(table(run, "univariate").sort_values("p_value").feature[:25]) == GENES
    enrichment = table(run, "enrichment")
    assert set(enrichment.groupby(["model", "method", "test"]).gene_set.first()) == {"PATHWAY_01"}
    assert set(enrichment.query("q_value <= 0.05").gene_set) == {"PATHWAY_01"}
    assert "on one CPU core" in output


def test_the_report_shows_the_explanations_and_python_loads_those_of_best(multiomics):
    run = open_run(multiomics[0])
    assert all(
        word in (run.path / "report.html").read_text() for word in ("PATHWAY_01", "Mean |SHAP|", "Drop in C")
    )
    values = run.shap("best", split=1)
    risks = run.table("predictions").query("model == 'best' and split == 1")
    assert values.values.sum(1) + values.base_values == pytest.approx(risks.risk.to_numpy(), abs=1e-4)


def test_autosurvs_chain_leads_from_the_top_latent_to_the_planted_pathway(multiomics):
    links, keys = (table(multiomics[0], name) for name in ("chain", "key_factors"))
    top = links.query("target == 'risk' and layer == 'latent'").sort_values("rank").feature.iloc[0]
    assert links.target.nunique() == 7
    first = links[(links.target == top) & (links["rank"] == 1)].set_index("layer").feature
    assert (first["mrna"] in GENES, first["pathway"]) == (True, "PATHWAY_01")
    counted = links.query("target != 'risk' and rank <= 10").feature.value_counts()
    assert keys.set_index("feature").latents.to_dict() == counted[counted > 1].to_dict()
    assert (keys.query("feature in @GENES").q_value < 0.01).all()


def test_one_worker_resumes_to_the_same_tables_and_repeats_no_block(raysurv, multiomics, tmp_path):
    run = shutil.copytree(multiomics[0], tmp_path / "run")
    lost, *kept = sorted(
        (run / "explain").rglob("*.safetensors"), key=lambda path: "kernel_shap/autosurv" not in str(path)
    )
    lost.unlink()
    shutil.rmtree(run / "explain/permutation/xgb_cox")
    times = {
        path: path.stat().st_mtime_ns for path in [*kept, *(run / "models").rglob("*.*")] if path.exists()
    }
    assert "of which 3 are left" in raysurv("explain", run, "--set", "resources.workers=1")
    assert times == {path: path.stat().st_mtime_ns for path in times}
    for name in ("importance", "enrichment", "stability", "scores"):
        pd.testing.assert_frame_equal(table(run, name), table(multiomics[0], name))


def test_a_finished_run_is_explained_against_controls_with_a_profile_and_stability(raysurv, methylation):
    backgrounds = ["training", "low_risk", "reference", "matched"]
    raysurv(
        "explain",
        methylation,
        "--method",
        "kernel_shap",
        "--model",
        "ewas",
        *(f"--background={b}" for b in backgrounds),
    )
    profiles = table(methylation, "importance").query("layer == 'methylation' and level == 'feature'")
    assert {len(own) for _, own in profiles.groupby(["model", "background"])} == {600}
    assert all(set(own.feature[:20]) == SITES for _, own in profiles.groupby(["model", "background"]))
    scores = table(methylation, "scores").pivot_table("value", "model", "metric").dropna()
    assert (scores.stability > scores.stability_chance).tolist() == [True, True]

    # The controls were simulated with lower values at the planted sites, and so seem safer than the cases.
    base = {
        b: load_explanation(methylation, "ewas@embedding=4", background=b, split=0).base_values[0]
        for b in backgrounds
    }
    assert max(base["reference"], base["matched"], base["low_risk"]) < base["training"]
    assert base["reference"] != base["matched"]
    with pytest.raises(UserError, match=r"clusters differ between splits\. Choose a split from 0, 1"):
        load_explanation(methylation, "ewas@embedding=4")


def test_a_run_whose_files_have_changed_is_not_explained(raysurv, methylation, tmp_path):
    folder = shutil.copytree(methylation.parent, tmp_path / "moved")
    (folder / "methylation.csv").write_text((folder / "methylation.csv").read_text().replace(",0.5", ",0.6"))
    with pytest.raises(UserError, match=r"the content of methylation\.csv has changed"):
        raysurv("explain", folder / "run", "--set", f"cohort.root={folder}")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("methods=[tree_shap]", "tree_shap is for XGBoost models"),
        ("methods=[shap]", "should be 'kernel_shap'"),
        ("models=[deepsurf]", 'Did you mean "deepsurv"'),
        ("backgrounds=[reference]", "Set cohort.reference"),
        ("gene_sets=absent.gmt", "absent.gmt"),
    ],
)
def test_a_mistake_under_explain_is_refused_before_any_training(raysurv, tmp_path, setting, message):
    with pytest.raises(UserError, match=message):
        raysurv("run", write_study(tmp_path), "--out", tmp_path / "run", "--set", f"explain.{setting}")
    assert not (tmp_path / "run").exists()
