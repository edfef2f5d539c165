"""Times `raysurv run` beside Ray Tune + pycox and Optuna + pycox, on the same fits and two cores.

usage: search.py DATA reference|deepsurv|autosurv|ewas|finetuning [--sample N] [--epochs N] [--keep best]

raysurv is timed as a whole process, with its all-rows search and its refits. A peer is timed on a sample of
the five outer splits' trials, on features that are ready, and its whole time is its start-up plus the
mean trial's time × the trials / 2 cores. Both sides train every fit to its last epoch, and score
it there; with `--keep best`, they score a trial at the best of the epochs that raysurv looks at.

`finetuning` searches 12 configurations on each encoder of `ewas` with 1,024 clusters. raysurv first pretrains
its encoders, for 5 epochs a depth; the peers are given theirs.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import peer_fits
import yaml

from raysurv.features.pipeline import Features
from raysurv.nn.loop import looks
from raysurv.plan import make_plan
from raysurv.study.load import load_study

HERE = Path(__file__).resolve().parent
GRID = {"lr": [1e-4, 3e-4, 1e-3, 3e-3], "l2": [1e-4, 1e-3, 1e-2, 1e-1], "dropout": [0.1, 0.2, 0.3, 0.5]}
FINETUNING = {"lr": [3e-5, 1e-4, 3e-4], "l2": [0.0, 1e-3], "dropout": [0.1, 0.3]}


def study_for(workload, data, scratch, epochs=None, early_stopping=False, keep="last"):
    glioma, kirc = data / "cohorts/tcga-glioma-methylation", data / "cohorts/tcga-kirc"
    search, model = {"scheduler": "none"}, {"model": workload, "space": {}}
    cohort = {"root": str(kirc), "omics": {"mrna": "mrna.parquet", "mirna": "mirna.parquet"}}
    if workload == "reference":
        pd.read_parquet(glioma / "methylation.parquet").iloc[:, :129].to_parquet(scratch / "cpgs.parquet")
        cohort = {"root": str(glioma), "omics": {"cpgs": str(scratch / "cpgs.parquet")}}
        search["sampler"] = "grid"
        fixed = {
            "layers": 2,
            "width": 48,
            "optimizer": "adam",
            "batch_size": 32,
            "epochs": 150,
        }
        model = {"model": "deepsurv", "space": fixed | GRID}
    elif workload == "ewas":  # two arms, so that `best` asks for the inner fits of its one-point space
        cohort = {"root": str(glioma), "omics": {"methylation": "methylation.parquet"}}
        model["compare"] = {"embedding": [16, 32]}
    elif workload == "finetuning":
        cohort = {"root": str(glioma), "omics": {"methylation": "methylation.parquet"}}
        space = {"clusters": 1024} | FINETUNING
        model, search["sampler"] = {"model": "ewas", "pretrain": {"epochs": 5}, "space": space}, "grid"
    else:
        cohort |= {"covariates": ["age", "sex", "race", "stage", "grade"]}
        cohort |= {"gene_sets": str(data / "annotation/ReactomePathways.gmt")}
    if epochs:
        search["max_epochs"] = epochs
    if early_stopping:
        search["scheduler"], keep = "halving", "best"
    model["space"]["keep"] = keep
    cohort |= {"clinical": "clinical.csv", "time_unit": "months"}
    (scratch / "study.yaml").write_text(
        yaml.safe_dump({"cohort": cohort, "models": [model], "search": search}, sort_keys=False)
    )
    return scratch / "study.yaml"


def timed(*command):
    began = time.time()
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(HERE), str(HERE.parent)])}
    subprocess.run([sys.executable, *map(str, command)], check=True, capture_output=True, env=environment)
    return time.time() - began


def folds_for(plan, arm, config, split):
    folds = []
    for fold in plan.splits.training[split].inner:
        features, train = Features.fit(arm.recipe(config).features, plan.cohort.take(fold.train))
        sides = {}
        for side, rows in (("train", train), ("valid", features.transform(plan.cohort.take(fold.valid)))):
            x = np.ascontiguousarray(np.vstack(list(rows.blocks.values())).T)
            omics = x.shape[1] - len(rows.blocks.get("clinical", ()))
            sides[side] = {"x": x, "omics": x[:, :omics].copy(), "clinical": x[:, omics:]}
            sides[side] |= {"time": rows.time, "event": rows.event}
        if train.pathways:
            sides["mask"] = np.zeros((train.pathways.count, len(train.blocks["mrna"])), "f")
            sides["mask"][tuple(train.pathways.edges)] = 1
        folds.append(sides)
    return folds


def peer_trials(plan, sample, pretrained=False):
    """(kind, settings, folds) for each sampled row of trials.parquet. pretrained: `ewas` is given its encoders."""
    arms, ready, trials = {arm.name: arm for arm in plan.arms}, {}, []
    for row in sample.itertuples():
        arm, config = arms[row.model], json.loads(row.config)
        model = arm.model(config)
        kind, settings = model.name, asdict(model) | {"widths": getattr(model, "widths", ())}
        settings["scored"] = sorted(looks(model.epochs)) if model.keep == "best" else [model.epochs]
        if kind == "autosurv":
            kind, settings = ("vae", settings["pretrain"]) if row.stage == "pretrain" else ("head", settings)
        if (kind, row.split) not in ready:
            folds = folds_for(plan, arm, config, row.split)
            if pretrained:
                folds = [fold | {"encoder": peer_fits.pretrained_encoder(settings, fold)} for fold in folds]
            encoded = (peer_fits.on_latents(settings["pretrain"], fold) for fold in folds)
            ready[kind, row.split] = list(encoded) if kind == "head" else folds
        trials.append((kind, settings, ready[kind, row.split]))
    return trials


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda path: Path(path).resolve())
    parser.add_argument("workload", choices=["reference", "deepsurv", "autosurv", "ewas", "finetuning"])
    parser.add_argument("--sample", type=int, default=32, help="trials of three fits that each peer runs")
    parser.add_argument("--epochs", type=int, help="at most this many, to try the benchmark out")
    parser.add_argument("--keep", choices=["last", "best"], default="last")
    arguments = parser.parse_args()
    finetuning = arguments.workload == "finetuning"
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        study = study_for(arguments.workload, arguments.data, scratch, arguments.epochs, keep=arguments.keep)
        ours = timed("-m", "raysurv", "run", study, "--out", scratch / "run")
        trials = pd.read_parquet(scratch / "run/tables/trials.parquet")
        training = trials.seconds.sum() / 2
        trials = trials.query("split >= 0 and model != 'clinical_cox'")
        on_encoders = arguments.workload == "autosurv"  # those of one split are prepared
        pool = trials.query("split == 0") if on_encoders else trials
        sample = pool.groupby("stage").sample(frac=min(1, arguments.sample / len(pool)), random_state=0)
        print(f"{arguments.workload}: {3 * len(trials)} fits, of which a peer runs {3 * len(sample)}")
        shared = f"{trials.seconds.sum() / 2:.1f} s for the fits that the peers have too"
        print(f"raysurv  {ours:7.1f} s, of which {training:.1f} s in scored packs, {shared}")
        payload = pickle.dumps(peer_trials(make_plan(load_study(study)), sample, finetuning))
        for peer in ("tune", "optuna"):
            (scratch / peer).mkdir()
            (scratch / peer / "trials.pickle").write_bytes(payload)
            wall = timed(HERE / "peer_search.py", peer, scratch / peer)
            done = [json.loads((scratch / peer / f"{i}.json").read_text()) for i in range(len(sample))]
            done = pd.DataFrame(done, sample.index)
            start_up = wall - (done.ended.max() - done.began.min())
            each = (done.ended - done.began).groupby(sample.stage).mean()
            whole = start_up + (each * trials.stage.value_counts()).sum() / 2
            both = (
                sample.assign(peer=done.score).dropna().groupby("stage")[["validation_score", "peer"]].mean()
            )
            scores = "; ".join(f"{stage} {a:.4f} against {b:.4f}" for stage, a, b in both.itertuples())
            print(
                f"{peer:8} {whole:7.1f} s, start-up {start_up:.1f} s: {whole / ours:.1f}×. Validation: {scores}"
            )


if __name__ == "__main__":
    main()
