"""Scores `auto` against its peers on public cohorts, through raysurv's splits, feature steps and refits.

usage: python benchmarks/auto.py DATA OUT.csv [--seed N] [--cohorts NAME...] [--repeats N]

Without --seed, the splits are each cohort's folds.csv, and the scores in DATA/peer_scores.csv are paired with them.
With it, they are drawn afresh: that is the way to develop. Cohorts already in OUT.csv are not scored again.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
import pandas as pd
from pyarrow import fs
from scipy import stats
from sksurv.linear_model.coxph import BreslowEstimator
from sksurv.metrics import concordance_index_censored, integrated_brier_score
from sksurv.util import Surv

from raysurv.fitting.cache import Cache
from raysurv.fitting.fit import Fit
from raysurv.fitting.fitted import FittedModel
from raysurv.fitting.packs import Packer
from raysurv.fitting.runner import Runner, Workspace, prepare_process
from raysurv.plan import make_plan
from raysurv.refit.refits import Refit, refit_together
from raysurv.search.dispatch import Dispatcher, Packing
from raysurv.search.selection import Search
from raysurv.storage.folder import Folder
from raysurv.study.schema import Study

COHORTS = "blca", "brca", "gbmlgg", "hnsc", "kirc", "lihc", "luad", "ov"
HELD_OUT = "blca", "lihc", "luad"
PEERS = "clinical_cox", "coxnet", "forest", "pycox_optuna"
COMPARISONS = [
    *(("c_index", "auto", f"peer {peer}") for peer in PEERS),
    ("c_index", "auto", "clinical_cox"),
    ("c_index", "auto", "coxnet"),
    ("c_index", "auto_all_layers", "auto"),
    ("c_index", "auto_noise", "clinical_cox"),
    ("c_index", "auto_noise", "peer clinical_cox"),
    ("c_index", "auto_no_omics", "clinical_cox"),
    ("ibs", "auto", "coxnet"),
    ("ibs", "auto", "clinical_cox"),
]


def plan_for(folder, scratch, seed, repeats, models):
    """The patients are those with mRNA. The noise is mRNA dealt out to other patients, so it keeps its structure."""
    mrna = pd.read_parquet(folder / "mrna.parquet")
    mrna.assign(sample_id=np.random.default_rng(0).permutation(mrna.sample_id)).to_parquet(
        scratch / "noise.parquet"
    )
    layers = {path.stem: path.name for path in sorted(folder.glob("*.parquet"))}
    columns = pd.read_csv(folder / "clinical.csv", nrows=0).columns.drop(["sample_id", "time", "event"])
    cohort = {
        "root": str(folder),
        "clinical": "clinical.csv",
        "time_unit": "months",
        "covariates": [name for name in columns if not name.startswith("meta_")],
        "omics": layers | {"noise": str(scratch / "noise.parquet")},
    }
    splits = {"file": "folds.csv"} if seed is None else {"outer": 5, "repeats": repeats}
    study = {"seed": seed or 0, "cohort": cohort, "splits": splits, "models": models(list(layers))}
    return make_plan(Study.model_validate(study))


def auto_and_coxnet(layers):
    return [
        {"model": "auto", "omics": ["mrna"]},
        {"model": "auto", "name": "auto_all_layers", "omics": layers},
        {"model": "auto", "name": "auto_noise", "omics": ["noise"]},
        {"model": "auto", "name": "auto_no_omics", "omics": []},
        {"model": "coxnet", "omics": ["mrna"], "space": {"scale": "rank"}},
    ]


def fitted(plan, arm, training, runner, folder):
    """As a run does it, but in this process."""
    packer, recipe, chosen, results = Packer(plan.cohort), arm.recipe(arm.typical), [], {}
    if arm.has_choices:
        study = plan.study
        search = Search(
            arm, training, study.search, study.seed, results, runner.cache.release, lambda *_: None
        )

        def asking():
            chosen.append((yield from search.run()))

        dispatcher = Dispatcher([asking()], results, Packing(packer, 4))
        while not dispatcher.finished:
            pack = dispatcher.next_pack()
            dispatcher.finish({fit.key: result for fit, result in zip(pack, runner.run(pack), strict=True)})
        recipe = replace(arm.recipe(chosen[0].config), stops=tuple(chosen[0].epochs))
    refit = Refit(arm.name, arm.inputs, Fit(training.whole, recipe))
    refit_together([refit], runner, packer, folder)
    return FittedModel.load(folder, refit.name)


def brier(model, risk, test):
    """From the tenth to the eightieth percentile of the training rows' event times, within the test follow-up."""
    time, event = model.training["time"], model.training["event"]
    times = np.linspace(*np.quantile(time[event], [0.1, 0.8]), 50)
    times = times[(times > test.time.min()) & (times < test.time.max())]
    curves = BreslowEstimator().fit(model.training["risk"], event, time).get_survival_function(risk)
    end = (times[-1] + min(time.max(), test.time.max())) / 2  # later outcomes count only as "still alive"
    outcome = Surv.from_arrays(test.event & (test.time < end), test.time.clip(max=end))
    return integrated_brier_score(
        Surv.from_arrays(event, time), outcome, [curve(times) for curve in curves], times
    )


def scores(folder, seed, repeats, models=auto_and_coxnet):
    with TemporaryDirectory() as scratch:
        plan = plan_for(folder, Path(scratch), seed, repeats, models)
        store = Folder(fs.LocalFileSystem(), scratch)
        runner = Runner(Workspace(plan.cohort, Cache(store / "cache"), plan.study.seed, "cpu"))
        for training in (t for t in plan.splits.training if t.split in plan.splits.test):
            test = plan.cohort.take(plan.splits.test[training.split])
            for arm in plan.arms:
                began = process_time()
                model = fitted(plan, arm, training, runner, store / "models")
                seconds, risk = process_time() - began, model.risk(test)
                yield {
                    "cohort": folder.name.removeprefix("tcga-"),
                    "model": arm.name,
                    "split": training.split,
                    "c_index": concordance_index_censored(test.event, test.time, risk)[0],
                    "ibs": brier(model, risk, test),
                    "seconds": seconds,
                    "parts": "; ".join(model.weights.get("parts", ())),
                }


def interval(differences):
    """The mean over cohorts, ± a 95% interval from Nadeau and Bengio's variance for overlapping training sets."""
    groups = differences.groupby("cohort")
    variances = groups.var() * (1 / groups.size() + 1 / 4)
    freedom = variances.sum() ** 2 / (variances**2 / (groups.size() - 1)).sum()
    half = stats.t.ppf(0.975, freedom) * np.sqrt(variances.sum()) / len(variances)
    return f"{groups.mean().mean():+.4f} ± {half:.4f}"


def report(table):
    cohorts = {name: [name] for name in table.cohort.unique()}
    cohorts |= {"mean": list(cohorts)} | (
        {"held out": list(HELD_OUT)} if set(HELD_OUT) <= set(cohorts) else {}
    )
    for metric in ("c_index", "ibs", "seconds"):
        means = table.pivot_table(metric, "model", "cohort")
        shown = pd.DataFrame({label: means[own].mean(axis=1) for label, own in cohorts.items()})
        print(f"\n{metric}\n{shown.round(4).to_string()}")
    wide, paired = table.pivot(index=["cohort", "split"], columns="model"), {}
    for metric, ours, theirs in COMPARISONS:
        if (metric, theirs) in wide:
            gap = wide[metric, ours] - wide[metric, theirs]
            paired[f"{metric}: {ours} - {theirs}"] = {k: interval(gap.loc[own]) for k, own in cohorts.items()}
    print(f"\n{pd.DataFrame(paired).T.to_string()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--cohorts", nargs="+", default=COHORTS)
    args = parser.parse_args()
    prepare_process()
    table = pd.read_csv(args.out) if args.out.exists() else pd.DataFrame(columns=["cohort"])
    for name in (name for name in args.cohorts if name not in set(table.cohort)):
        own = pd.DataFrame(scores(args.data.resolve() / "cohorts" / f"tcga-{name}", args.seed, args.repeats))
        table = pd.concat([table, own]) if len(table) else own
        table.to_csv(args.out, index=False)
    if args.seed is None:
        peers = pd.read_csv(args.data / "peer_scores.csv").rename(columns={"cpu_seconds": "seconds"})
        peers = peers.assign(cohort=peers.cohort.str.removeprefix("tcga-"), model="peer " + peers.pop("peer"))
        table = pd.concat([table, peers[peers.cohort.isin(table.cohort)]])
    report(table)
