import pytest
from finished import command
from studies import AUTOSURV, EWAS, simulate, write_study

MODELS = [
    {"model": "coxph", "space": {"l2": [1, 3, 10, 100, 1e4, 1e5]}},
    {"model": "coxph", "name": "genes", "omics": ["mrna"], "clinical": False, "space": {"l2": 30}},
    {"model": "deephit", "space": {"epochs": 20, "lr": 0.01, "l2": 0.01, "ranking": 0.2}},
    {"model": "knn", "space": {"neighbours": 9}},
    AUTOSURV | {"space": AUTOSURV["space"] | {"lr": 0.01, "l2": 0.01, "dropout": 0.1, "width": 8}},
    EWAS | {"space": {"epochs": 4, "lr": 0.01}, "compare": {"clusters": [8, 16], "embedding": [2, 4]}},
]


@pytest.fixture(scope="session")
def tables():
    """With names that a page or a spreadsheet could take for code."""
    names = {
        "p000": "=1+1",
        "p001": "<script>alert(1)</script>",
        "g0": "<script>",
        "g1": "=1+1",
        "g2": "$a_{$",
    }
    return {name: table.rename(index=names, columns=names) for name, table in simulate(150).items()}


@pytest.fixture(scope="session")
def run(tmp_path_factory, tables):
    """A finished run, beside its study and files. Tests that change it take a copy."""
    folder = tmp_path_factory.mktemp("results")
    search = {"trials": 6, "pretrain_trials": 2}
    study = write_study(folder, tables, models=MODELS, splits={"outer": 3, "inner": 2}, search=search)
    command("run", study, "--out", folder / "run", "--no-report")
    return folder / "run"
