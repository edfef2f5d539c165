"""`predict` reads the portals' own files as `run` does."""

import numpy as np
import pandas as pd
import pytest
from finished import command
from numpy.testing import assert_allclose
from studies import SHARED, needs_shared, write_study

import raysurv

pytestmark = needs_shared
DOWNLOADS = SHARED / "downloads"
OV = "cbioportal/ov_tcga_pan_can_atlas/data_clinical_"


@pytest.mark.parametrize(
    ("files", "age"),
    [
        (["xena/LUAD_clinicalMatrix.gz"], "age_at_initial_pathologic_diagnosis"),
        ([f"{OV}patient.txt", f"{OV}sample.txt"], "AGE"),
        (["gdc/TCGA-LIHC.clinical.tsv"], "demographic.age_at_index"),
    ],
)
def test_validation_on_the_training_files_scores_the_runs_own_patients(tmp_path, files, age):
    words = [word for name in files for word in ("--clinical", DOWNLOADS / name)]
    command("init", *words, "--out", tmp_path / "study.yaml")
    changes = "--set", f"cohort.covariates=[{age}]", "--set", "models=[]"
    command("run", tmp_path / "study.yaml", "--out", tmp_path / "run", "--no-report", *changes)
    command("predict", tmp_path / "run", *words, "--out", tmp_path / "out.tsv")
    outcomes = raysurv.open_run(tmp_path / "run").table("outcomes")
    scores = pd.read_csv(tmp_path / "out.scores.tsv", sep="\t", index_col="metric").value
    assert (scores["patients"], scores["events"]) == (len(outcomes), outcomes.event.sum())
    assert set(outcomes.sample_id) <= set(pd.read_csv(tmp_path / "out.tsv", sep="\t").sample_id)


@pytest.mark.parametrize(
    ("name", "skipped", "annotations"),
    [
        ("gct/Leukemia_hgu95av2.trim.gct", 2, 2),
        ("cbioportal/study_es_0/data_expression_median.txt", 0, 2),
        ("linkedomics/exampleExpressionData.cct", 0, 1),
    ],
)
def test_matrix_gives_the_same_risks_without_a_clinical_table(tmp_path, name, skipped, annotations):
    ids = pd.read_csv(DOWNLOADS / name, sep="\t", skiprows=skipped, comment="!", nrows=1).columns[
        annotations:
    ]
    time = np.random.default_rng(0).permutation(len(ids)) + 1
    clinical = pd.DataFrame({"time": time, "event": 1}, ids.rename("sample_id"))
    cohort = {"covariates": [], "omics": {"mrna": str(DOWNLOADS / name)}, "gene_sets": None, "samples": "all"}
    model = {"model": "coxph", "space": {"l2": 100}}
    study = write_study(tmp_path, {"clinical": clinical}, cohort=cohort, models=[model])
    command("run", study, "--out", tmp_path / "run", "--no-report")
    model = raysurv.load_model(tmp_path / "run")
    alone, listed = (model.predict(table, cohort["omics"], score=False).table for table in (None, clinical))
    assert alone.sample_id.tolist() == sorted(ids)
    assert_allclose(alone.risk, listed.risk)
