"""Studies at the edges still end with scores, a report and predictions."""

from dataclasses import dataclass

import numpy as np
import pytest
from finished import command, without_ray
from studies import simulate, write_study

import raysurv
from raysurv.models.baselines.coxph import CoxPh

COXPH = {"model": "coxph", "space": {"l2": 30}}


@dataclass(frozen=True, kw_only=True)
class Flat(CoxPh):
    """Gives everyone the same risk, and has something to say about it."""

    def risk(self, weights, rows, device):
        return np.zeros(len(rows))

    def describe(self, weights):
        return "It kept no <gene>."


def coarse(clinical):
    """Whole years from 0, and a study that ends for everyone at 3."""
    years = clinical.time // 12
    return clinical.assign(time=years.clip(upper=3), event=clinical.event * (years < 3))


CASES = {
    "no censoring": (90, lambda c: c.assign(event=1), {}),
    "few tied times": (90, coarse, {"models": [COXPH, "knn", {"model": "deephit", "space": {"epochs": 3}}]}),
    "few events": (90, lambda c: c.assign(event=c.event * (np.arange(90) % 9 == 0)), {}),
    "one hold-out of few patients": (24, lambda c: c, {"splits": {"holdout": 0.25, "inner": 2}}),
}


@pytest.mark.parametrize("case", CASES)
def test_awkward_cohort(tmp_path, case):
    patients, change, sections = CASES[case]
    tables = simulate(patients)
    tables["clinical"] = change(tables["clinical"])
    command("run", write_study(tmp_path, tables, **{"models": [COXPH]} | sections), "--out", tmp_path / "run")
    run = raysurv.open_run(tmp_path / "run")
    assert run.answer.startswith("On patients it had not seen, the best model has a C-index of 0.")
    assert "nan" not in run.answer
    found = run.model().predict(tables.pop("clinical"), tables)
    assert found.table.filter(like="survival").stack().between(0, 1).all()
    assert found.scores.set_index("metric").value["c_index"] > 0.5


def test_model_that_tells_nobody_apart_is_at_chance_and_its_own_sentence_is_shown(tmp_path):
    flat = {"model": f"{Flat.__module__}:Flat", "space": {"l2": 1}}
    study = write_study(tmp_path, models=[flat], cohort={"covariates": []})
    with without_ray():
        run = raysurv.run_study(study, tmp_path / "run", quiet=True)
    assert "0.500 (95% interval 0.500 to 0.500). That cannot be told from chance" in run.answer
    assert "It kept no &lt;gene&gt;." in (tmp_path / "run" / "report.html").read_text()
    assert run.table("summary").query("metric == 'brier_skill'")["mean"].abs().max() < 0.01


def test_external_cohorts_without_a_layer_or_outcomes_get_what_they_allow(tmp_path):
    tables = simulate()
    other = {name: table.rename(index="x{}".format) for name, table in simulate(60, 1).items()}
    tables |= {
        "other": other["clinical"],
        "unfollowed": other["clinical"][["age", "stage"]],
        "genes": other["mrna"],
    }
    external = {
        "clinic": {"clinical": "other.csv", "time_unit": "months"},
        "new": {
            "clinical": "unfollowed.csv",
            "time_unit": "months",
            "outcomes": False,
            "omics": {"mrna": "genes.csv"},
        },
    }
    study = write_study(tmp_path, tables, models=[COXPH | {"omics": ["mrna"]}], external=external)
    assert "external.clinic lacks mrna, mirna" in command("run", study, "--out", tmp_path / "run")
    run = raysurv.open_run(tmp_path / "run")
    assert set(run.table("external_scores")[["cohort", "model"]].itertuples(index=False)) == {
        ("clinic", "clinical_cox")
    }
    assert set(run.table("external_predictions").query("cohort == 'new'").model) == {
        "best",
        "coxph",
        "clinical_cox",
    }


def test_study_of_dataframes_resumes_and_refuses_other_data_without_losing_its_own(tmp_path):
    def study(tables):
        cohort = {
            "clinical": tables["clinical"].reset_index(),
            "omics": {"mrna": tables["mrna"]},
            "time_unit": "months",
        }
        return {"cohort": cohort, "models": [COXPH], "splits": {"outer": 2}}

    with without_ray():
        scores = raysurv.run_study(study(simulate()), tmp_path, quiet=True, report=False).table("scores")
    kept = set(tmp_path.rglob("*"))
    assert (
        raysurv.run_study(study(simulate()), tmp_path, quiet=True, report=False)
        .table("scores")
        .equals(scores)
    )
    with pytest.raises(raysurv.UserError, match="a different study"):
        raysurv.run_study(study(simulate(seed=1)), tmp_path, quiet=True)
    assert set(tmp_path.rglob("*")) == kept
    with pytest.raises(raysurv.UserError, match='Did you mean "scores"'):
        raysurv.open_run(tmp_path).table("score")
