"""`auto` on simulated effects, against the true risk and against linear models that are tuned on the test rows.

usage: python benchmarks/auto_simulated.py [--patients N] [--seeds FIRST STOP] [--only SCENARIO...]
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd

from raysurv.cohort.cohort import Cohort, Layer
from raysurv.features.pipeline import Features
from raysurv.fitting.runner import prepare_process
from raysurv.models.auto.model import Auto
from raysurv.models.base import Inputs
from raysurv.models.baselines.coxnet import Coxnet
from raysurv.models.baselines.coxph import CoxPh
from raysurv.nn.concordance import c_index

TEST_ROWS = 2000

# name: features, hidden factors (0: the features are independent), and the risk of x (either) and of age.
SCENARIOS = {
    "product": (200, 0, lambda x, age: 1.2 * x[0] * x[1]),
    "square and product": (1000, 0, lambda x, age: 0.7 * x[0] ** 2 + x[1] * x[2] + 0.5 * x[3]),
    "age times gene": (1000, 0, lambda x, age: age * x[0]),
    "sine and step": (20, 0, lambda x, age: 1.2 * np.sin(2 * x[0]) + 1.5 * (x[1] > 0) * (x[2] > 0)),
    "bump": (10, 0, lambda x, age: 3 * np.exp(-(x[0] ** 2 + x[1] ** 2) / 2)),
    "exclusive or": (50, 0, lambda x, age: np.sign(x[0] * x[1])),
    "product of factors": (1000, 8, lambda x, age: x[0] * x[1] + 0.5 * x[2] ** 2),
    "maximum of factors": (1000, 8, lambda x, age: 2 * np.abs(x[:3]).max(0)),
    "three-way product": (10, 0, lambda x, age: x[0] * x[1] * x[2]),
    "folded sums": (12, 0, lambda x, age: 0.6 * np.abs(x.reshape(2, 6, -1).sum(1)).T @ [1, -1]),
    "linear in 10 genes": (2000, 0, lambda x, age: 0.4 * x[:10].sum(0)),
    "linear in 30 genes": (1000, 0, lambda x, age: 0.22 * x[:30].sum(0)),
    "linear in factors": (1000, 8, lambda x, age: 0.5 * x[:3].sum(0)),
}


def simulate(scenario, patients, seed):
    """A cohort with about 60% of events, and its true risk, to which age always adds a little."""
    features, factors, effect = SCENARIOS[scenario]
    rng = np.random.default_rng(seed)
    x = causes = rng.normal(size=(features, patients))
    if factors:
        causes = rng.normal(size=(factors, patients))
        x = x + rng.uniform(0.3, 1, (features, 1)) * causes[np.arange(features) % factors]
    age = rng.normal(size=patients)
    risk = effect(causes, age) + 0.3 * age
    death, leaving = rng.exponential(np.exp(risk.mean() - risk)), rng.exponential(1.7, patients)
    rows = np.arange(patients)
    layer = Layer(np.arange(features).astype(str), x.T.astype(np.float32), rows)
    covariates = pd.DataFrame({"age": age, "stage": rng.choice(["i", "ii", "iii"], patients)})
    return Cohort(rows, np.minimum(death, leaving), death <= leaving, rows, covariates, {"mrna": layer}), risk


def scores(models, train, test):
    """The test C of each of `models`, which are of one kind."""
    features, rows = Features.fit(models[0].features(Inputs(("mrna",), True)), train)
    fits = models[0].estimate_all(models, rows, 0)
    rows = features.transform(test)
    return [c_index(m.risk(w, rows, "cpu"), test.time, test.event) for m, w in zip(models, fits, strict=True)]


def grid(kind):
    name = max(kind.space, key=lambda name: len(kind.space[name].grid()))
    return [replace(kind(), **{name: value}) for value in kind.space[name].grid()]


def one(scenario, patients, seed):
    cohort, risk = simulate(scenario, patients + TEST_ROWS, seed)
    train, test = cohort.take(np.arange(patients)), cohort.take(np.arange(patients, len(cohort)))
    return {
        "best linear": max(max(scores(grid(kind), train, test)) for kind in (CoxPh, Coxnet)),
        "no networks": scores([Auto(networks=False)], train, test)[0],
        "auto": scores([Auto()], train, test)[0],
        "true risk": c_index(risk[patients:], test.time, test.event),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=500)
    parser.add_argument("--seeds", type=int, nargs=2, default=(100, 105))
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=SCENARIOS)
    args = parser.parse_args()
    prepare_process()
    means = {
        name: pd.DataFrame([one(name, args.patients, seed) for seed in range(*args.seeds)]).mean()
        for name in args.only
    }
    print(pd.DataFrame(means).T.round(3).to_string())
