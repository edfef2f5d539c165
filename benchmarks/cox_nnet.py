"""Times Cox-nnet's search of 12 penalties on all 15,528 genes of breast-gse1992, beside a plain PyTorch loop.

usage: cox_nnet.py DATA [--sample N] [--lr RATE] [--device cuda]

Both sides train on one inner fold for 4,000 epochs, from the same weights, on one core. The plain loop is timed
on N of the 12 values, since each costs it the same. Its loss is Efron's, as raysurv's is. As a yardstick for
rounding, raysurv is also run on inputs that are one part in five million larger.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from networks import plain_fit

from raysurv.features.pipeline import Features
from raysurv.fitting.runner import prepare_process
from raysurv.nn.loop import Member, Pack
from raysurv.nn.stack import Stack, slots_of, take
from raysurv.plan import make_plan
from raysurv.study.schema import Study


def efron(time, event, device):
    """The loss as one product with a fixed matrix of risk sets, which is quick for so few rows."""
    order = np.lexsort((event, -time))
    time, event = time[order], event[order]
    tied = (time[event, None] == time) & event
    earlier = np.array([tied[i, : np.flatnonzero(event)[i]].sum() for i in range(len(tied))])
    sets = (time >= time[event, None]) - tied * (earlier / tied.sum(1))[:, None]
    sets, events = torch.tensor(sets, dtype=torch.float32, device=device), torch.tensor(event, device=device)
    return lambda risk, *outcome: ((sets @ risk.exp()).log().sum() - (risk * events).sum()) / len(sets)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda path: Path(path).resolve())
    parser.add_argument("--sample", type=int, default=2)
    parser.add_argument("--lr", type=float, default=0.01)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    device, clock = arguments.device, time.process_time if arguments.device == "cpu" else time.perf_counter
    prepare_process()
    files = {"clinical": "clinical.csv", "time_unit": "months", "omics": {"mrna": "mrna.parquet"}}
    cohort = {"root": str(arguments.data / "cohorts/breast-gse1992")} | files
    plan = make_plan(Study.model_validate({"cohort": cohort, "models": ["cox_nnet"]}))
    arm, fold = plan.arms[0], plan.splits.training[0].inner[0]
    features, train = Features.fit(arm.recipe(arm.typical).features, plan.cohort.take(fold.train))
    member = Member(train, features.transform(plan.cohort.take(fold.valid)), fold.seed)
    models = [arm.model({"l2": l2, "keep": "last", "lr": arguments.lr}) for l2 in arm.space["l2"].grid()]
    torch.zeros(1, device=device)

    began = clock()
    outcomes = models[0].fit(models, Pack([member] * len(models), 0, models[0].epochs, device=device))
    ours, times = clock() - began, []
    print(f"{train.layout.widths} × {len(train)} rows. raysurv: {ours:.1f} s")
    nudged = replace(
        member, train=replace(train, blocks={"mrna": train.blocks["mrna"] * np.float32(1 + 2e-7)})
    )
    others = models[0].fit(models, Pack([nudged] * len(models), 0, models[0].epochs, device=device))
    for i in np.linspace(1, len(models) - 4, arguments.sample).astype(int):
        start = take(dict(slots_of(models[i].network([models[i]], Stack([train.layout], [fold.seed])))), 0)
        began = clock()
        twin = plain_fit(models[i], member, start, device, efron(train.time, train.event, device))
        theirs = (
            twin.eval()({"mrna": torch.tensor(member.valid.joined(), device=device)}, None)
            .detach()
            .cpu()
            .numpy()
        )
        times.append(clock() - began)
        risk, other = (models[i].risk(own[i].weights, member.valid, device) for own in (outcomes, others))
        gaps = (
            f"{np.abs(risk - theirs).max():.1g} from plain, and {np.abs(risk - other).max():.1g} when nudged"
        )
        print(
            f"l2 = {models[i].l2}: plain {times[-1]:.1f} s; risks of sd {theirs.std():.2g} differ by {gaps}"
        )
    print(f"plain: {np.mean(times) * len(models):.0f} s for all, {np.mean(times) * len(models) / ours:.0f}×")


if __name__ == "__main__":
    main()
