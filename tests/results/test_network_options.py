"""`members` and `clinical_path` through a whole run, for each kind of output that a network can have."""

import pytest
from finished import command
from studies import simulate, write_study

from raysurv import open_run


@pytest.mark.parametrize(
    "option", [{"members": 2}, {"clinical_path": True}, {"members": 2, "clinical_path": True}]
)
def test_networks_with_the_options_are_scored_and_predict(tmp_path, option):
    models = [{"model": name, "space": option} for name in ("mogonet", "fnn", "deephit", "cnn")]
    study = write_study(tmp_path, models=models, search={"trials": 1, "max_epochs": 4})
    command("run", study, "--out", tmp_path / "run", "--no-report")
    run, tables = open_run(tmp_path / "run"), simulate()
    scored = run.table("scores").groupby("metric").model.unique().map(set)
    assert ({"mogonet", "fnn"} <= scored["accuracy"], {"deephit", "cnn"} <= scored["mse"]) == (True, True)
    found = run.model("deephit").predict(tables.pop("clinical"), tables, times=[20]).table
    assert found.risk.corr(found.filter(like="survival").iloc[:, 0], method="spearman") < -0.5
