"""Fits a second of small networks on one device: stacked, and one at a time in plain PyTorch.

usage: gpu.py [--device cuda] [--folds N...] [--sample N] [--epochs N]

It needs only torch and NumPy. The networks are the reference grid's: 128 features, 2 layers of 48, Adam, batches of
32 and 64 configurations. A fold is 345 training and 172 validation rows of a simulated cohort, and a stack holds all
configurations of N folds. Its time includes building it, and scoring it as a search does. The plain loop has its data
on the device and torch's fused Adam, never waits for the device, and is timed on a sample of the first fold's fits.

Then the first fold's validation C is set beside that of the same stack on the CPU, and of the plain fits.
"""

import argparse
import time
from itertools import product

import numpy as np
import torch
from torch import nn

from raysurv.models.networks.deepsurv import DeepSurv
from raysurv.nn.concordance import c_index
from raysurv.nn.cox import risk_order
from raysurv.nn.loop import Member, Pack
from raysurv.nn.rows import Rows

FEATURES, TRAIN, VALID = 128, 345, 172


def grid(epochs):
    points = product([1e-4, 3e-4, 1e-3, 3e-3], [1e-4, 1e-3, 1e-2, 1e-1], [0.1, 0.2, 0.3, 0.5])
    fixed = {"optimizer": "adam", "batch_size": 32, "epochs": epochs, "keep": "last"}
    return [DeepSurv(lr=lr, l2=l2, dropout=dropout, **fixed) for lr, l2, dropout in points]


def simulated_fold(seed):
    """Sixteen features measure the log hazard, with noise."""
    rng = np.random.default_rng(seed)

    def rows(count):
        hazard, x = rng.standard_normal(count), rng.standard_normal((FEATURES, count))
        x[:16] += hazard
        death, end = rng.exponential(np.exp(-hazard)), rng.exponential(1, count)
        return Rows({"omics": x.astype("f")}, np.minimum(death, end), death <= end)

    return Member(rows(TRAIN), rows(VALID), seed)


def stacked(stages, folds, device):
    """The validation C of every configuration, fold by fold."""
    members = [fold for fold in folds for _ in stages]
    outcomes = DeepSurv.fit(stages * len(folds), Pack(members, 0, stages[0].epochs, False, device=device))
    return np.array([outcome.curve.scores[-1] for outcome in outcomes])


def plain(stage, fold, device):
    """The validation C of one fit. Its loss is Breslow's without regard to ties, of which there are none."""
    order, width = risk_order(fold.train.time, fold.train.event), stage.width
    x, event = (
        torch.tensor(a[order], device=device).float() for a in (fold.train.joined(), fold.train.event)
    )
    hidden = (
        part
        for n in (FEATURES, width)
        for part in (nn.Linear(n, width), nn.ReLU(), nn.Dropout(stage.dropout))
    )
    network = nn.Sequential(*hidden, nn.Linear(width, 1, bias=False)).to(device)
    optimizer = torch.optim.Adam(network.parameters(), stage.lr, weight_decay=stage.l2, fused=True)
    steps = -(-len(x) // stage.batch_size)
    for _ in range(stage.epochs):
        shuffled = torch.randperm(len(x), device=device).repeat(2)[: steps * stage.batch_size]
        batches = shuffled.view(steps, -1).sort().values
        weights = event[batches] / event[batches].sum(1, keepdim=True).clamp(min=1)
        for rows, weight in zip(x[batches], weights, strict=True):
            risk = network(rows).squeeze(1)
            optimizer.zero_grad()
            ((risk.logcumsumexp(0) - risk) @ weight).backward()
            optimizer.step()
    risk = network.eval()(torch.tensor(fold.valid.joined(), device=device)).detach().cpu().numpy()
    return c_index(risk, fold.valid.time, fold.valid.event)


def timed(work, *arguments):
    """Both kinds of fit end by reading their scores, and so have waited for the device."""
    began = time.perf_counter()
    return work(*arguments), time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--folds", type=int, nargs="+", default=[1, 18, 72], help="in a stack; each is timed")
    parser.add_argument("--sample", type=int, default=8, help="fits of the plain loop")
    parser.add_argument("--epochs", type=int, default=150)
    arguments = parser.parse_args()
    device, stages = arguments.device, grid(arguments.epochs)
    if device != "cpu" and not torch.cuda.is_available():
        parser.error("torch finds no GPU here. Give --device cpu to try the benchmark out.")
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    folds = [simulated_fold(seed) for seed in range(max(arguments.folds))]
    stacked(grid(1), folds[:1], device)  # neither side pays for its first calls
    plain(grid(1)[0], folds[0], device)

    sample = np.random.default_rng(0).permutation(len(stages))[: arguments.sample]
    alone, seconds = timed(lambda: [plain(stages[i], folds[0], device) for i in sample])
    rate = len(sample) / seconds
    print(
        f"{'CPU, one core' if device == 'cpu' else torch.cuda.get_device_name(device)}, torch {torch.__version__}"
    )
    print(f"one at a time: {rate:.2f} fits a second")
    for count in arguments.folds:
        scores, seconds = timed(stacked, stages, folds[:count], device)
        print(
            f"a stack of {len(scores)}: {len(scores) / seconds:.1f} fits a second, {len(scores) / seconds / rate:.1f}×"
        )

    here, on_cpu = scores[: len(stages)], stacked(stages, folds[:1], "cpu")
    gaps = np.abs(here - on_cpu)
    print(f"Validation C: {here.mean():.4f} on {device}, and {on_cpu.mean():.4f} on the CPU")
    print(f"  a fit differs by {gaps.mean():.4f} on average, and by {gaps.max():.4f} at most")
    print(f"Of the sampled fits: {here[sample].mean():.4f} stacked, and {np.mean(alone):.4f} one at a time")


if __name__ == "__main__":
    main()
