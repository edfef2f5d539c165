import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from finished import command, without_ray
from numpy.testing import assert_allclose
from openpyxl import load_workbook
from sksurv.linear_model.coxph import BreslowEstimator
from sksurv.metrics import concordance_index_censored
from studies import simulate, write_study

import raysurv
from raysurv import UserError
from raysurv.predict.model import SavedModel
from raysurv.store.run_folder import open_run_folder

ARMS = ["coxph", "deephit", "knn", "autosurv", "ewas@clusters=8,embedding=2", "clinical_cox"]
COXPH = {"model": "coxph", "space": {"l2": 30}}


@pytest.fixture
def new(tables):
    """Other patients, with the same names for their features."""
    drawn = {name: table.rename(index="new-{}".format) for name, table in simulate(120, seed=5).items()}
    return drawn | {"mrna": drawn["mrna"].set_axis(tables["mrna"].columns, axis=1)}


def predict(run, tables, arm="coxph", **options):
    omics = {name: tables[name] for name in ("mrna", "mirna") if name in tables}
    return raysurv.load_model(run, arm).predict(tables.get("clinical"), omics, **options)


def files(folder):
    layers = (word for name in ("mrna", "mirna") for word in ("--omics", f"{name}={folder / name}.csv"))
    return ["--clinical", folder / "clinical.csv", *layers]


@pytest.mark.parametrize("arm", ARMS)
def test_training_patients_get_their_training_risks_and_falling_curves(run, tables, arm):
    found = predict(run, tables, arm, times=[0, 5, 20, 60], score=False).table
    training = SavedModel.load(open_run_folder(run), arm).fitted.training
    assert found.sample_id.tolist() == sorted(tables["clinical"].index)
    assert_allclose(found.risk, training["risk"], atol=1e-5)
    assert (found.risk_group == "high").tolist() == (found.risk > np.median(training["risk"])).tolist()
    curves = found.filter(like="survival_")
    assert (np.diff(curves, axis=1) <= 0).all()
    assert found.risk.corr(found.survival_20_months, method="spearman") < -0.9
    outlived = 1 - np.mean(training["event"] & (training["time"] <= 5))  # nobody is censored before 5
    assert found.survival_5_months.mean() == pytest.approx(outlived, abs=0.04)


def test_clinical_cox_has_scikit_survivals_breslow_curves(run, tables):
    found = predict(run, tables, "clinical_cox", times=[30]).table.join(tables["clinical"], on="sample_id")
    risk = found.risk.to_numpy()
    curves = (
        BreslowEstimator()
        .fit(risk, found.event.to_numpy(bool), found.time.to_numpy())
        .get_survival_function(risk)
    )
    assert_allclose(found.survival_30_months, [curve(30) for curve in curves], atol=1e-6)


@pytest.mark.parametrize("arm", ARMS)
def test_one_patient_alone_gets_the_same_answer_as_among_others(run, new, arm):
    new["mrna"].iloc[20, 3] = np.nan
    among = predict(run, new, arm, score=False).table
    alone = predict(run, {name: table.loc[["new-p020"]] for name, table in new.items()}, arm).table
    pd.testing.assert_frame_equal(alone, among[20:21].reset_index(drop=True), atol=1e-5)


@pytest.mark.parametrize("arm", ["coxph", "autosurv"])
@pytest.mark.parametrize("others", [0, 30])
def test_one_patient_who_lacks_a_layer_gets_the_same_answer_alone(run, new, arm, others):
    among = predict(run, new, arm, score=False).table
    own = {name: new[name].loc[["new-p003"]] for name in ("clinical", "mrna")}
    alone = predict(run, own | {"mirna": new["mirna"][:others]}, arm)
    pd.testing.assert_frame_equal(alone.table, among[3:4].reset_index(drop=True), atol=1e-5)
    assert '"new-p003" is taken to lack a layer' in " ".join(alone.notes)


def test_a_layer_that_matches_none_of_several_patients_is_refused(run, new):
    with pytest.raises(UserError, match="no sample matches the cohort's ids"):
        predict(run, new | {"mirna": new["mirna"].rename(index="other-{}".format)})


def test_moved_run_predicts_the_same_in_a_new_process_without_ray_or_pickle(run, new, tmp_path):
    write_study(tmp_path, new)
    moved = shutil.copytree(run, tmp_path / "elsewhere")
    (moved / "study.yaml").write_text((run / "study.yaml").read_text().replace(str(run.parent), "/gone"))
    code = (
        "import atexit, sys, raysurv.cli\n"
        "sys.addaudithook(lambda event, _: event == 'pickle.find_class' and print('UNPICKLED'))\n"
        "atexit.register(lambda: print('RAY' * ('ray' in sys.modules)))\n"
        "raysurv.cli.main()"
    )
    words = ["predict", moved, *files(tmp_path), "--out", tmp_path / "out.csv", "--model", "autosurv"]
    ran = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True, check=True)
    assert "UNPICKLED" not in ran.stdout
    assert "RAY" not in ran.stdout
    expected = predict(run, new, "autosurv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), expected.table, atol=1e-6)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.scores.csv"), expected.scores, atol=1e-6)


def test_other_order_and_orientation_change_nothing_and_a_layer_needs_no_clinical_table(run, new):
    expected = predict(run, new, "genes", score=False).table
    turned = new["mrna"].iloc[::-1, ::-1].T.rename_axis("gene")
    for mrna in (turned, new["mrna"].iloc[::-1, ::-1]):
        pd.testing.assert_frame_equal(predict(run, {"mrna": mrna}, "genes").table, expected)
    shuffled = {name: table.iloc[::-1, ::-1] for name, table in new.items()}
    pd.testing.assert_frame_equal(predict(run, shuffled).table, predict(run, new).table)


def test_unseen_levels_and_absent_features_are_counted_and_count_as_typical(run, new):
    new["clinical"]["stage"] = ["IV"] * 7 + ["II"] * 113
    new["mrna"] = new["mrna"].drop(columns=["g5", "g6", "g7"])
    found = predict(run, new)
    notes = " ".join(found.notes)
    assert "rarely or never in 7 rows (iv)" in notes
    assert "3 of the model's 40 features are absent (g5, g6, g7)" in notes
    assert found.table.measured.round(3).value_counts().to_dict() == {
        round(43 / 46, 3): 112,
        round(37 / 46, 3): 8,
    }
    new["clinical"].iloc[:7, -1] = None
    assert_allclose(predict(run, new).table.risk, found.table.risk)


def test_outcomes_give_an_external_validation_in_any_time_unit(run, new):
    new["clinical"].iloc[0, 0] = np.nan
    found = predict(run, new, times=[12])
    rows = found.table.join(new["clinical"], on="sample_id")
    scores = found.scores.set_index("metric")
    assert (len(rows), scores.value["patients"]) == (120, 119)
    c_index = concordance_index_censored(rows.event[1:] == 1, rows.time[1:], rows.risk[1:])[0]
    assert scores.lower["c_index"] < scores.value["c_index"] == pytest.approx(c_index)
    assert scores.lower["hazard_ratio"] > 1

    new["clinical"]["time"] *= 30.4375
    with pytest.raises(
        UserError, match=r"against [\d.]+ months in training\. Give its unit with --time-unit"
    ):
        predict(run, new)
    in_days = predict(run, new, times=[365.25], time_unit="days")
    assert_allclose(in_days.table["survival_365.25_days"], found.table.survival_12_months)
    factors = np.where(scores.index == "horizon", 30.4375, 1)
    assert_allclose(in_days.scores.value, scores.value * factors, rtol=2e-2)


def test_another_platform_is_refused_until_a_saved_scaling_maps_it(run, new, tmp_path):
    expected, path = predict(run, new).table, tmp_path / "platform.scaling"
    new["mrna"] = 2 ** (new["mrna"] + 8)
    with pytest.raises(UserError, match=r"100% of a typical patient's values lie outside.*--fit-scaling"):
        predict(run, new)
    scaled = predict(run, new, fit_scaling=path).table
    assert scaled.risk.corr(expected.risk) > 0.98
    one = {name: table.loc[["new-p030"]] for name, table in new.items()}
    assert predict(run, one, scaling=path).table.risk.item() == pytest.approx(scaled.risk[30], abs=1e-5)
    with pytest.raises(UserError, match="values lie outside"):
        predict(run, one | {"mrna": np.log2(one["mrna"])}, scaling=path)
    with pytest.raises(UserError, match="needs 20 patients or more, and here are 1"):
        predict(run, one, fit_scaling=tmp_path / "small")
    with pytest.raises(UserError, match="exists, and is not this scaling"):
        predict(run, {name: table[:60] for name, table in new.items()}, fit_scaling=path)
    assert predict(run, new, allow_outside=True).table.outside_range.min() == 1


@pytest.mark.parametrize(
    ("change", "options", "says"),
    [
        ({"mrna": lambda t: t.iloc[:, :15]}, {}, r"15 of the 40 features.*needs 50%.*under `external`"),
        ({"mrna": lambda t: t.add_prefix("x_")}, {"min_features": 0}, r"0 of the 40 features"),
        ({"mrna": lambda t: t / 10}, {}, r"vary 0\.\d+ times as much"),
        ({"clinical": lambda t: t.assign(age=t.age * 365)}, {}, r'"age" is \d+ for "new-p\d+", and was'),
        ({"clinical": lambda t: t.assign(age="old")}, {}, r'"age" holds "old".*not a plain number'),
        ({"clinical": lambda t: t.drop(columns="age")}, {}, r'coxph needs the column "age"'),
        ({"clinical": lambda t: t.rename_axis("who")}, {}, r'no column "sample_id".*--id'),
        ({}, {"times": [900]}, r"survival at 900 is unknown"),
        ({}, {"arm": "coxhp"}, r'Did you mean "coxph"'),
        ({}, {"scaling": __file__}, r"no reference scaling here"),
    ],
)
def test_unfit_input_is_refused_with_its_remedy(run, new, change, options, says):
    with pytest.raises(UserError, match=says):
        predict(run, new | {name: alter(new[name]) for name, alter in change.items()}, **options)


def test_ids_stay_text_in_csv_and_xlsx_and_no_input_is_overwritten(run, tmp_path):
    for name in ("out.csv", "out.xlsx"):
        said = command("predict", run, *files(run.parent), "--out", tmp_path / name)
    assert "150 of these patients seem to be training's own" in said
    assert pd.read_csv(tmp_path / "out.csv").sample_id[:2].tolist() == ["<script>alert(1)</script>", "'=1+1"]
    cell = load_workbook(tmp_path / "out.xlsx")["predictions"]["A3"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")
    with pytest.raises(UserError, match="is one of the input files"):
        command("predict", run, *files(run.parent), "--out", run.parent / "clinical.csv")


def test_counts_at_another_depth_or_with_absent_genes_keep_their_risks(tmp_path):
    tables = simulate(120)
    tables["mrna"] = (300 * 1.5 ** tables["mrna"]).round()
    del tables["mirna"]
    command(
        "run",
        write_study(tmp_path, tables, models=[COXPH], best=False),
        "--out",
        tmp_path / "run",
        "--no-report",
    )
    expected = predict(tmp_path / "run", tables).table.risk
    assert_allclose(
        predict(tmp_path / "run", tables | {"mrna": tables["mrna"] * 20}).table.risk, expected, atol=1e-4
    )
    fewer = predict(
        tmp_path / "run", tables | {"mrna": tables["mrna"].iloc[:, np.arange(40) % 4 > 0]}
    ).table.risk
    assert abs((fewer - expected).mean()) < 0.1 * expected.std()
    assert fewer.corr(expected) > 0.9


def test_each_stratum_has_its_own_baseline(tmp_path):
    tables = simulate(150)
    tables["clinical"].loc[lambda t: t.stage == "III", "time"] /= 10
    study = write_study(tmp_path, tables, models=[], cohort={"covariates": ["age"], "strata": "stage"})
    command("run", study, "--out", tmp_path / "run", "--no-report")
    patients = pd.DataFrame({"sample_id": list("abc"), "age": 60, "stage": ["I", "new", "III"]})
    found = raysurv.load_model(tmp_path / "run").predict(patients, times=[5])
    assert found.table.risk.nunique() == 1
    assert (np.diff(found.table.survival_5_months) < -0.05).all()


def test_study_trains_on_the_features_that_its_external_cohort_shares_and_scores_it(tmp_path):
    tables, other = simulate(100), {name: t.rename(index="x{}".format) for name, t in simulate(80, 3).items()}
    external = {
        "clinical": other["clinical"],
        "omics": {"mrna": other["mrna"].iloc[:, 2:14] * 3 + 20},
        "time_unit": "months",
    }
    cohort = {
        "clinical": tables["clinical"],
        "omics": {"mrna": tables["mrna"]},
        "time_unit": "months",
        "covariates": ["age"],
    }
    study = {"cohort": cohort, "models": [COXPH], "splits": {"outer": 2, "inner": 2}}
    with pytest.raises(UserError, match="`rescale: true`"):
        raysurv.run_study(study | {"external": {"other": external}}, tmp_path, quiet=True)
    assert list(tmp_path.iterdir()) == []
    with without_ray():
        run = raysurv.run_study(
            study | {"external": {"other": external | {"rescale": True}}}, tmp_path, quiet=True
        )
    assert run.model("coxph").features == {"mrna": [f"g{i}" for i in range(2, 14)], "clinical": ["age"]}
    scaling = tmp_path / "scalings" / "other.safetensors"
    rows = run.model().predict(external["clinical"], external["omics"], scaling=scaling).table
    c_index = concordance_index_censored(other["clinical"].event == 1, other["clinical"].time, rows.risk)[0]
    assert c_index > 0.7
    assert (
        f"(80 patients, {other['clinical'].event.sum()} events), best has a C-index of {c_index:.3f}"
        in run.answer
    )
    assert (tmp_path / "figures" / "external-1.svg").exists()
