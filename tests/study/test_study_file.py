from pathlib import Path

import pytest
from studies import needs_shared, plan_for, write_study

from raysurv.errors import UserError
from raysurv.examples.write import write_example
from raysurv.plan import make_plan
from raysurv.study.load import load_study


def arms(tmp_path, *overrides):
    return {arm.name: arm for arm in make_plan(load_study(write_study(tmp_path), overrides)).arms}


def test_1e_minus_4_is_a_number(tmp_path):
    space = arms(tmp_path, "models.0.space={lr: 1e-4, l2: {log: [1e-4, 1e-2]}, dropout: [1e-1]}")[
        "deepsurv"
    ].space
    assert [space[name].grid() for name in ("lr", "l2", "dropout")] == [(1e-4,), (1e-4, 1e-3, 1e-2), (0.1,)]


def test_set_reaches_into_sections_lists_and_bare_model_names(tmp_path):
    overrides = ["models=[ewas]", "models.0.pretrain.epochs=7", "search.trials=5", "resources.workers=1"]
    study = load_study(write_study(tmp_path), overrides)
    assert (study.models[0].pretrain, study.search.trials, study.resources.workers) == ({"epochs": 7}, 5, 1)


def test_paths_resolve_from_the_study_file(tmp_path, monkeypatch):
    write_study(tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    assert len(make_plan(load_study((tmp_path / "data/study.yaml").relative_to(tmp_path))).cohort) == 90


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("serch.trials=3", 'unknown key "serch". Did you mean "search"'),
        ("cohort.covariate=[age]", 'unknown key "cohort.covariate". Did you mean "covariates"'),
        ("models.0.spac={}", 'Did you mean "space"'),
        ("models.0.space.dropuot=0.1", 'no parameter "dropuot". Did you mean "dropout"'),
        ("models.0.model=deepsurf", 'Did you mean "deepsurv"'),
        ("models.0.omics=[mRNAs]", 'Did you mean "mrna"'),
        ("models.0.space.batch_size=1", "batch_size is 1, but must be 2 or more"),
        ("models.0.space.batch_size=[1, 32]", "batch_size is 1, but must be 2 or more"),
        ("models.0.space.dropout={uniform: [0, 1]}", "below 1"),
        ("models.0.space.lr={log: [0, 1]}", "must start above 0"),
        ("models.0.space.lr={between: [1, 2]}", "write a range as"),
        ("models.0.space.lr=fast", "lr is 'fast', but should be a valid number"),
        ("models.0.space.lr=[]", "one or more"),
        ("models.0.pretrain.lr=0.1", "Move it to space"),
        ("models=[{model: autosurv, space: {latent: 4}}]", "Move it to pretrain"),
        ("models=[autosurv]", "gene sets with 15 or more genes in one layer, but the most is 10"),
        ("models.0.compare.epochs=[1, 2]", "Compare it or tune it"),
        ("models=[deepsurv, deepsurv]", 'name "deepsurv" is taken'),
        ("models.0.name=best", 'name "best" is taken'),
        ("models.0.name=../up", "only letters"),
        ("models=[{model: deepsurv, omics: [], clinical: false}]", "has no input"),
        ("search.sampler=bayes", "'grid', 'random', 'sobol' or 'tpe'"),
        ("splits.outer=1", "greater than or equal to 2"),
        ("cohort={clinical: clinical.csv}", "cohort.time_unit is required"),
        ("models.3.clinical=false", "number its entries from 0 to 0"),
        ("search.trials", "write KEY=VALUE"),
        ("search={trials: 1, trials: 2}", '"trials" is given twice'),
        ("cohort.clinical=absent.csv", "absent.csv: there is no file at"),
    ],
)
def test_mistake_is_named_with_its_remedy(tmp_path, override, message):
    with pytest.raises(UserError, match=message):
        arms(tmp_path, override)


def test_compare_makes_an_arm_for_each_point_and_covariates_add_clinical_cox(tmp_path):
    compare = {"clusters": [8, 16], "omics": [["mrna"], ["mrna", "mirna"]], "pretrain.lr": [0.5]}
    made = plan_for(
        tmp_path, models=[{"model": "ewas", "name": "net", "compare": compare, "clinical": False}]
    ).arms
    assert [arm.name for arm in made][1::3] == [
        "net@clusters=8,omics=mrna+mirna,pretrain.lr=0.5",
        "clinical_cox",
    ]
    models = [(arm.model(arm.typical), arm.inputs) for arm in made[:4]]
    assert [(model.clusters, len(inputs.layers)) for model, inputs in models] == [
        (8, 1),
        (8, 2),
        (16, 1),
        (16, 2),
    ]
    assert all(model.pretrain.lr == 0.5 and not inputs.clinical for model, inputs in models)


def test_grid_is_over_the_named_parameters_and_other_samplers_add_the_defaults(tmp_path):
    named = "models.0.space={lr: [0.1, 0.01]}"
    assert list(arms(tmp_path, named, "search.sampler=grid")["deepsurv"].space) == ["lr"]
    assert {"lr", "l2", "dropout"} < set(arms(tmp_path, named)["deepsurv"].space)


@pytest.mark.parametrize(
    ("best", "keep", "searched"), [(True, {}, True), (False, {}, False), (False, {"keep": "best"}, True)]
)
def test_one_point_gets_inner_fits_only_if_they_are_needed(tmp_path, best, keep, searched):
    plan = plan_for(tmp_path, models=[{"model": "ewas", "space": keep}], best=best)
    assert plan.is_searched(plan.arms[0]) is searched


def test_study_as_an_editor_saves_it_means_the_same(tmp_path):
    path = write_study(tmp_path)
    plain = load_study(path)
    path.write_bytes(("---\n# mine\n" + path.read_text()).replace("\n", " \r\n").encode("utf-8-sig"))
    assert load_study(path) == plain


def test_words_and_codes_that_yaml_would_convert_stay_text(tmp_path):
    study = load_study(write_study(tmp_path), ["cohort.where={site: [010, NO, true]}", "best=no"])
    assert (study.cohort.where, study.best) == ({"site": ["010", "NO", "true"]}, False)


ROOT = Path(__file__).parents[2]


@needs_shared
@pytest.mark.parametrize(("job", "arms"), [("autosurv-kirc", 3), ("ewas-glioma", 8)])
def test_job_passes_its_checks(job, arms):
    assert len(make_plan(load_study(ROOT / f"jobs/{job}.yaml")).arms) == arms


def test_study_in_the_docs_is_ready_to_run_on_the_example(tmp_path):
    write_example("multiomics", tmp_path)
    (tmp_path / "study.yaml").write_text(
        (ROOT / "docs/study.md").read_text().split("```yaml")[1].split("```")[0]
    )
    assert len(make_plan(load_study(tmp_path / "study.yaml")).arms) == 6
