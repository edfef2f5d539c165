"""Feature steps, shared parameters and one's own models, as a study names them."""

import pandas as pd
import pytest
from studies import ROOT, SHARED, needs_shared, plan_for, short_run, simulate, write_study
from typer.testing import CliRunner

from raysurv.cli import app
from raysurv.errors import UserError
from raysurv.features.pipeline import Features
from raysurv.models.registry import MODELS
from raysurv.plan import make_plan
from raysurv.search.spaces import parameter_types
from raysurv.study.load import load_study

JOBS = ["autosurv", "cox-nnet", "deepomicssurv", "ewas", "mdcadon"]


def widths(plan, arm):
    return Features.fit(arm.recipe(arm.typical).features, plan.cohort)[1].layout.widths


def test_a_layer_has_its_own_steps_and_layer_subsets_are_arms(tmp_path):
    model = {"model": "coxph", "space": {"reduce": "pca", "components": 3}}
    model["compare"] = {"mrna.components": [2, 5], "omics": [["mrna"], ["mrna", "mirna"]]}
    plan = make_plan(load_study(write_study(tmp_path, models=[model]), ["models.0.space.mirna.reduce=none"]))
    assert {arm.name: list(widths(plan, arm).values()) for arm in plan.arms[:-1]} == {
        "coxph@mrna.components=2,omics=mrna": [2, 4],
        "coxph@mrna.components=2,omics=mrna+mirna": [2, 6, 4],
        "coxph@mrna.components=5,omics=mrna": [5, 4],
        "coxph@mrna.components=5,omics=mrna+mirna": [5, 6, 4],
    }


def test_the_studys_space_reaches_each_model_that_has_the_parameter_and_leaves_it_open(tmp_path):
    models = ["deepsurv", {"model": "coxph", "space": {"reduce": "ward"}}, "coxnet"]
    plan = plan_for(
        tmp_path, models=models, space={"dropout": 0.4, "mrna.reduce": "pca"}, search={"sampler": "grid"}
    )
    found = [arm.model(arm.typical) for arm in plan.arms]
    assert [model.for_layer("mrna").reduce for model in found[:3]] == ["pca", "ward", "pca"]
    assert (found[0].dropout, plan.candidates(plan.arms[2])) == (0.4, (0, 19))


def test_max_epochs_shortens_every_stage_and_lengthens_none(tmp_path):
    models = [{"model": "ewas", "space": {"epochs": [5, 300, 400]}}, "xgb_cox"]
    ewas, trees, _ = plan_for(tmp_path, models=models, search={"max_epochs": 160}).arms
    assert (ewas.space["epochs"].grid(), ewas.recipe(ewas.typical).stops[0]) == ((5, 160), 150)
    assert trees.recipe(trees.typical).stops == (160,)


def test_complete_leaves_out_those_who_lack_a_layer_and_says_so(tmp_path):
    plan = plan_for(tmp_path, cohort={"complete": True})
    assert plan.cohort.ids.tolist() == simulate()["mirna"].index.tolist()
    assert "Left out 8 rows that lack a layer" in " ".join(plan.reading.notes)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("models.0.space.mrn.reduce=pca", 'no layer "mrn". Did you mean "mrna"'),
        ("models.0.space.mrna.lr=0.1", '"lr" cannot be set for one layer'),
        ("models.0.space.reduce=pcb", "should be 'none', 'univariate'"),
        ("space.reduec=pca", 'space.reduec: the model has no parameter "reduec". Did you mean "reduce"'),
        ("space.select=[c_index, likelihood]", "Give one value, or move it to compare"),
        (
            "space.select=c_minus_mse",
            "models.0: select is c_minus_mse, which needs a model that predicts a time",
        ),
        ("space.islands=true", "Give cohort.annotation a table"),
        ("cohort.annotation=clinical.csv", "names no feature of any layer"),
        ("models=[{model: deepomicssurv, space: {heads: [2, 3, 4]}}]", "multiple of heads, which is 3"),
        ("models=[absent:Model]", 'cannot import "absent".*beside the study'),
        ("models=[json:JSONDecoder]", "extends a raysurv model"),
        ("models=[raysurv.models.neural:NeuralModel]", "must define network"),
        ("splits.inner=1", "unless inner_holdout"),
        ("splits.balance=[stage]", "give holdout too"),
        ("splits={holdout: 0.2, balance: [sex]}", 'no column "sex", which splits.balance names'),
    ],
)
def test_mistake_is_named_with_its_remedy(tmp_path, override, message):
    with pytest.raises(UserError, match=message):
        make_plan(load_study(write_study(tmp_path), [override]))


def test_models_command_lists_every_model_with_its_parameters_and_space():
    paragraphs = CliRunner().invoke(app, ["models"]).output.split("\n\n")
    for paragraph, (name, kind) in zip(paragraphs, MODELS.items(), strict=False):
        assert paragraph.startswith(f"{name}: ")
        assert all(f" {key}=" in paragraph or f" {key}: " in paragraph for key in parameter_types(kind))
    assert "lr: {log: [0.001, 0.1]}" in paragraphs[list(MODELS).index("deepsurv")]
    table = [line.split() for line in CliRunner().invoke(app, ["models", "deepsurv"]).output.splitlines()]
    assert ["activation", "relu", "relu,", "selu"] in table


@pytest.mark.parametrize("short", [False, True])
@pytest.mark.parametrize("job", JOBS)
def test_job_needs_only_a_root_with_its_files(tmp_path, job, short):
    tables = simulate(150)
    tables["clinical"] = tables["clinical"].assign(sex=["f", "m"] * 75, race="a", grade=[1, 2, 3] * 50)
    tables["annotation"] = pd.DataFrame({"island": "a"}, pd.Index(["g0", "g1"], name="cpg"))
    write_study(tmp_path, tables)
    (tmp_path / "ReactomePathways.gmt").write_text("all\t\t" + "\t".join(tables["mrna"]))
    for name in ("mrna", "mirna", "methylation", "cnv"):
        tables.get(name, tables["mrna"]).to_parquet(tmp_path / f"{name}.parquet")
    overrides = [f"cohort.root={tmp_path}", *short_run(job) * short]
    plan = make_plan(load_study(ROOT / f"jobs/{job}.yaml", overrides))
    assert plan.arms[0].defaults.name == job.replace("-", "_")
    assert not short or sum(map(plan.fits, plan.arms)) < 2000


@needs_shared
def test_autosurv_job_has_the_authors_grids():
    overrides = [
        f"cohort.root={SHARED}/cohorts/tcga-ov",
        "cohort.gene_sets=../../annotation/ReactomePathways.gmt",
    ]
    plan = make_plan(load_study(ROOT / "jobs/autosurv.yaml", overrides))
    assert plan.candidates(plan.arms[0]) == (5120, 675)
