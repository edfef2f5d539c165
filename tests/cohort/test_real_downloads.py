"""Portals' own files. Each expected count is worked out here with plain pandas."""

import gzip

import numpy as np
import pandas as pd
import pytest
from reading import layer, read_files
from studies import SHARED, needs_shared
from typer.testing import CliRunner

from raysurv.cli import app
from raysurv.errors import UserError
from raysurv.plan import make_plan, read
from raysurv.study.load import load_study
from raysurv.study.schema import Study

pytestmark = needs_shared
DOWNLOADS = SHARED / "downloads"
OV, ES = "cbioportal/ov_tcga_pan_can_atlas/data_clinical_", "cbioportal/study_es_0/data_clinical_"


def tsv(name, **options):
    return pd.read_csv(
        DOWNLOADS / name, sep="\t", na_values=["'--", "[Not Available]"], low_memory=False, **options
    )


def xena(name, id):
    table = tsv(name)
    table = table[table[id].str[13] == "0"]
    return table[id].str[:12], table["OS.time"], table.OS


def cbioportal(table, id="PATIENT_ID", time="OS_MONTHS", status="OS_STATUS"):
    return table[id], table[time], table[status].str[0].astype(float)


def gdc():
    table = tsv("gdc/TCGA-LIHC.clinical.tsv")
    time = table["demographic.days_to_death"].fillna(table["diagnoses.days_to_last_follow_up"])
    primary = table["diagnoses.diagnosis_is_primary_disease"]
    return table["cases.submitter_id"], time.where(primary), table["demographic.vital_status"] == "Dead"


def linkedomics():
    table = tsv("linkedomics/sampleAnnotation.tsi").iloc[2:]
    parts = table.overall_survival.str.split(",", expand=True).apply(pd.to_numeric, errors="coerce")
    return table.Barcode, parts[0], parts[1]


SURVIVAL = {
    ("xena/TCGA-OV.survival.tsv",): lambda: xena("xena/TCGA-OV.survival.tsv", "sample"),
    ("xena/LUAD_clinicalMatrix.gz",): lambda: xena("xena/LUAD_clinicalMatrix.gz", "sampleID"),
    (f"{OV}patient.txt",): lambda: cbioportal(tsv(f"{OV}patient.txt", skiprows=4)),
    (f"{OV}patient.txt", f"{OV}sample.txt"): lambda: cbioportal(tsv(f"{OV}patient.txt", skiprows=4)),
    (f"{ES}samples.txt", f"{ES}patients.txt"): lambda: cbioportal(tsv(f"{ES}patients.txt", skiprows=4)),
    ("cbioportal/hnsc_tcga_clinical_data.tsv",): lambda: cbioportal(
        tsv("cbioportal/hnsc_tcga_clinical_data.tsv"),
        "Patient ID",
        "Overall Survival (Months)",
        "Overall Survival Status",
    ),
    ("gdc/TCGA-LIHC.clinical.tsv",): gdc,
    ("linkedomics/sampleAnnotation.tsi",): linkedomics,
    ("linkedomics/CPTAC_BRCA_survival.txt", "linkedomics/CPTAC_BRCA_phenotype.txt"): lambda: [
        tsv("linkedomics/CPTAC_BRCA_survival.txt")[name] for name in ("case_id", "OS_days", "OS_event")
    ],
}


def init(tmp_path, *clinical):
    words = [word for name in clinical for word in ("--clinical", str(DOWNLOADS / name))]
    CliRunner().invoke(app, ["init", *words, "--out", str(tmp_path / "study.yaml")], catch_exceptions=False)
    return tmp_path / "study.yaml"


@pytest.mark.parametrize("files", SURVIVAL, ids=lambda files: files[-1])
def test_init_and_check_find_the_patients_and_events(tmp_path, files):
    patient, time, event = SURVIVAL[files]()
    expected = (
        pd.DataFrame({"patient": patient, "time": time, "event": event})
        .dropna()
        .query("time >= 0")
        .drop_duplicates("patient")
    )
    study = init(tmp_path, *files)
    output = CliRunner().invoke(app, ["check", str(study)], catch_exceptions=False).output
    assert f"Cohort: {len(expected)} patients, {int(expected.event.sum())} events" in output
    assert np.sort(read(load_study(study)).cohort.time) == pytest.approx(np.sort(expected.time))


@pytest.mark.parametrize(
    ("name", "skipped", "annotations"),
    [
        ("gct/Leukemia_hgu95av2.trim.gct", 2, 2),
        ("cbioportal/prad_su2c_2015_removed_rnaseq_rows.txt", 0, 1),
        ("cbioportal/ov_tcga_pub_expression_median_normals.txt", 0, 1),
        ("cbioportal/study_es_0/data_expression_median.txt", 0, 2),
        ("cbioportal/study_es_0/data_methylation_hm27.txt", 0, 2),
        ("linkedomics/exampleExpressionData.cct", 0, 1),
        ("geo/GSE41169_excerpt_series_matrix.txt", 0, 1),
    ],
)
def test_matrix_equals_what_pandas_reads(tmp_path, name, skipped, annotations):
    expected = (
        tsv(name, skiprows=skipped, comment="!")
        .iloc[:, annotations:]
        .T.sort_index()
        .dropna(axis=1, how="all")
    )
    clinical = pd.DataFrame({"time": 1, "event": 1}, expected.index).to_csv(index_label="sample_id")
    found = layer(read_files(tmp_path, {"clinical.csv": clinical}, omics={"mrna": str(DOWNLOADS / name)}))
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-38)  # the range of float32
    assert found.columns.is_unique


@pytest.mark.parametrize("column", ["Disease Free (Months)", "Disease Free Status", "Person Neoplasm Status"])
def test_hnsc_columns_from_after_baseline_are_stopped(tmp_path, column):
    study = init(tmp_path, "cbioportal/hnsc_tcga_clinical_data.tsv")
    with pytest.raises(UserError, match="A score built on the outcome"):
        make_plan(load_study(study, [f"cohort.covariates=[Sex, {column}]"]))


def test_hnsc_disease_free_time_is_stopped_under_any_name(tmp_path):
    text = (
        (DOWNLOADS / "cbioportal/hnsc_tcga_clinical_data.tsv")
        .read_text()
        .replace("Disease Free (Months)", "x")
    )
    (tmp_path / "renamed.tsv.gz").write_bytes(gzip.compress(text.encode()))
    with pytest.raises(UserError, match='covariate "x"'):
        make_plan(load_study(init(tmp_path, tmp_path / "renamed.tsv.gz"), ["cohort.covariates=[x]"]))


@pytest.mark.parametrize("folder", sorted(SHARED.glob("cohorts/*")), ids=lambda folder: folder.name)
def test_every_baseline_covariate_of_the_real_cohorts_passes(folder):
    table = pd.read_csv(folder / "clinical.csv")
    covariates = [name for name in table.columns[3:] if not name.startswith("meta_")]
    cohort = {
        "root": str(folder),
        "clinical": "clinical.csv",
        "time_unit": "months",
        "covariates": covariates,
    }
    plan = make_plan(Study.model_validate({"cohort": cohort}))
    assert (len(plan.cohort), plan.cohort.event.sum()) == (len(table), table.event.sum())
