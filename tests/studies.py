"""Small cohorts and studies for the tests."""

import shlex
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
import yaml

from raysurv.plan import make_plan
from raysurv.study.load import load_study

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the real data")

DEEPSURV = {"model": "deepsurv", "space": {"epochs": 18, "layers": [1, 2]}}
AUTOSURV = {"model": "autosurv", "pretrain": {"epochs": 12}, "space": {"epochs": 18, "pathway_min": 5}}
EWAS = {
    "model": "ewas",
    "pretrain": {"epochs": 3},
    "space": {"epochs": 6, "clusters": 16, "embedding": 4, "lr": 0.01},
}


def simulate(patients=90, seed=0):
    """Tables by name. Genes g0 to g9 share a factor that is a risk, as is age. Some patients lack mirna."""
    rng = np.random.default_rng(seed)
    ids = pd.Index([f"p{i:03d}" for i in range(patients)], name="sample_id")
    factors, age = rng.normal(size=(patients, 4)), rng.normal(60, 10, patients).round()
    survival = rng.exponential(30 * np.exp(-1.5 * factors[:, 0] - (age - 60) / 30))
    follow_up = rng.uniform(5, 150, patients)
    clinical = {
        "time": np.minimum(survival, follow_up).round(1),
        "event": (survival <= follow_up).astype(int),
        "age": age,
        "stage": rng.choice(["I", "II", "III"], patients),
    }
    mrna = factors.repeat(10, axis=1) + rng.normal(0, 0.5, (patients, 40))
    return {
        "clinical": pd.DataFrame(clinical, ids),
        "mrna": pd.DataFrame(mrna, ids, [f"g{i}" for i in range(40)]).round(3),
        "mirna": pd.DataFrame(rng.normal(size=(patients, 6)), ids, [f"m{i}" for i in range(6)])
        .round(3)
        .iloc[8:],
    }


def write_study(folder, tables=None, *, cohort=None, models=(DEEPSURV,), **sections):
    """Writes the tables as CSV, four gene sets and study.yaml, and returns the study's path."""
    folder.mkdir(parents=True, exist_ok=True)
    tables = simulate() if tables is None else tables
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv")
    sets = ("\t".join([f"set{k}", "", *(f"g{i}" for i in range(10 * k, 10 * k + 10))]) for k in range(4))
    (folder / "sets.gmt").write_text("\n".join(sets))
    files = {
        "clinical": "clinical.csv",
        "time_unit": "months",
        "covariates": ["age", "stage"],
        "omics": {name: f"{name}.csv" for name in ("mrna", "mirna") if name in tables},
        "gene_sets": "sets.gmt",
    }
    study = {"cohort": files | (cohort or {}), "models": list(models)}
    study |= {"splits": {"outer": 2, "inner": 2}, "search": {"trials": 4, "pretrain_trials": 3}} | sections
    (folder / "study.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    return folder / "study.yaml"


def documented(page, language):
    """The first block of code in that language on a page of the docs."""
    return (ROOT / "docs" / page).read_text().split(f"```{language}\n")[1].split("```")[0]


def short_run(job):
    """The overrides that a job's opening comment gives."""
    lines = (ROOT / "jobs" / f"{job}.yaml").read_text().splitlines()
    return shlex.split(" ".join(line[1:] for line in lines if line.startswith("#   --set")))[1::2]


@cache
def own_model():
    """Makes the docs' example importable as own_model, for as long as the folder that is returned lives."""
    folder = TemporaryDirectory()
    Path(folder.name, "own_model.py").write_text(documented("own-model.md", "python"))
    sys.path.append(folder.name)
    return folder


def plan_for(folder, tables=None, **changes):
    return make_plan(load_study(write_study(folder, tables, **changes)))


def scrambled(tables, ids, seed=1):
    """The tables with other outcomes, covariates and features for `ids`."""
    other = simulate(len(tables["clinical"]), seed)
    other["mrna"] = other["mrna"] * 50 + 7
    other["clinical"]["stage"] = "IV"
    return {
        name: table.mask(pd.Series(table.index.isin(ids), table.index), other[name], axis=0)
        for name, table in tables.items()
    }


def folds_table(ids, count=2):
    rows = [
        (k, name, "test" if i % count == k else "train") for k in range(count) for i, name in enumerate(ids)
    ]
    return pd.DataFrame(rows, columns=["split", "sample_id", "role"]).set_index("split")
