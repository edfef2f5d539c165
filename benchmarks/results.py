"""Times `raysurv report` and `raysurv predict` as whole commands, the quickest of three.

python benchmarks/results.py report      10 arms × 10 splits of 500 patients, with explanations of 5,000 features
python benchmarks/results.py predict     1,000 patients × 20,000 genes

The runs are made first, from simulated patients with short training, and are not timed.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import pandas as pd

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from finished import add_explanations, command
from studies import simulate, write_study


def timed(what, *words):
    seconds = []
    for _ in range(3):
        began = perf_counter()
        subprocess.run([sys.executable, "-m", "raysurv", *words], check=True, stdout=subprocess.DEVNULL)
        seconds.append(perf_counter() - began)
    print(f"{what}: {min(seconds):.1f} s")


def report(folder):
    tables, run, short = simulate(500), folder / "run", {"epochs": 3}
    grid = {"clusters": [8, 16], "embedding": [2, 4]}
    models = [
        {"model": "ewas", "pretrain": {"epochs": 1}, "space": {"epochs": 2}, "compare": grid},
        {"model": "autosurv", "pretrain": short, "space": short | {"pathway_min": 5}},
        *({"model": name, "space": short} for name in ("deepsurv", "deephit")),
        *("coxph", "coxnet"),
    ]
    sections = {
        "splits": {"outer": 5, "repeats": 2, "inner": 2},
        "search": {"trials": 16, "pretrain_trials": 2},
    }
    command("run", write_study(folder, tables, models=models, **sections), "--out", run, "--no-report")
    arms = pd.read_parquet(run / "tables" / "arms.parquet").model.tolist()
    timed(f"report, {len(arms)} arms and best", "report", run)
    add_explanations(run, arms, [f"gene{i}" for i in range(5000)], tables["clinical"].index)
    timed("report, with explanations", "report", run)


def wide(patients, seed):
    tables = simulate(patients, seed)
    noise = np.random.default_rng(seed).normal(0, 0.9, (patients, 19_960)).round(3)
    tables["mrna"] = tables["mrna"].join(pd.DataFrame(noise, tables["mrna"].index).add_prefix("gene"))
    return {name: tables[name] for name in ("clinical", "mrna")}


def predict(folder):
    models, run = [{"model": "deepsurv", "space": {"epochs": 3}}], folder / "run"
    study = write_study(folder, wide(100, 0), models=models, search={"trials": 1}, best=False)
    command("run", study, "--out", run, "--no-report")
    new = wide(1000, 1)
    new["clinical"].to_csv(folder / "new.csv")
    new["mrna"].T.rename_axis("gene").to_csv(folder / "genes.tsv", sep="\t")
    new["mrna"].astype("float32").to_parquet(folder / "genes.parquet")
    words = [
        "predict",
        run,
        "--model",
        "deepsurv",
        "--clinical",
        folder / "new.csv",
        "--out",
        folder / "out.csv",
    ]
    for name in ("genes.tsv", "genes.parquet"):
        timed(f"predict, {name}", *words, "--omics", f"mrna={folder / name}", "--no-score")
        timed(f"predict and validate, {name}", *words, "--omics", f"mrna={folder / name}")


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        {"report": report, "predict": predict}[sys.argv[1]](Path(temporary))
