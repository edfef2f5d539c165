import pandas as pd
import pytest
from studies import documented, simulate, write_study

from raysurv.errors import UserError


def test_the_documented_model_runs_from_the_studys_folder_beside_baselines(raysurv, tmp_path):
    models = [
        "beside_the_study:Gated",
        "coxnet",
        {"model": "xgb_cox", "space": {"reduce": ["pca", "univariate"]}},
    ]
    study = write_study(tmp_path, simulate(200), models=models, search={"trials": 3, "max_epochs": 45})
    (tmp_path / "beside_the_study.py").write_text(documented("own-model.md", "python"))
    raysurv("run", study, "--out", tmp_path / "run")
    scores = pd.read_parquet(tmp_path / "run/tables/scores.parquet").query("metric == 'c_index'")
    assert (scores.groupby("model").value.mean()[["Gated", "coxnet", "xgb_cox"]] > 0.7).all()

    with (tmp_path / "beside_the_study.py").open("a") as file:
        file.write("# changed\n")
    with pytest.raises(UserError, match=r"the content of beside_the_study\.py has changed"):
        raysurv("run", study, "--out", tmp_path / "run")
