"""Many simulated studies with a known truth, for the intervals' coverage. benchmarks/intervals.py runs more."""

import numpy as np
import pandas as pd

from raysurv.evaluate.pooled import risk_groups_table
from raysurv.evaluate.uncertainty import WHOLE, Overlap, blocks_of

PATIENTS, GENES = 200, 60
# On the covariates, and on the genes.
_PENALTIES = {
    "clinical": (1, 1e9),
    "both": (1, 150),
    "omics": (1e9, 150),
}


def draw(rng, rows, effect):
    x = rng.normal(size=(rows, 2 + GENES))
    survival = rng.exponential(np.exp(-0.5 * x[:, 0] - 0.4 * x[:, 1] - effect * x[:, 2:7].sum(1)))
    end = rng.exponential(1.2, rows)
    return x, np.minimum(survival, end), survival <= end


def fit(x, time, event):
    """(columns, arms): one Newton step of a ridge Cox model for each arm."""
    order, expected, x = time.argsort(), np.empty(len(time)), x - x.mean(0)
    expected[order] = np.cumsum(event[order] / np.arange(len(time), 0, -1))
    information, score = (x * expected[:, None]).T @ x, x.T @ (event - expected)
    ridges = (np.diag(np.repeat(own, [2, GENES])) for own in _PENALTIES.values())
    return np.column_stack([np.linalg.solve(information + ridge, score) for ridge in ridges])


def c_of(risks, time, event):
    first, second = np.nonzero((time[:, None] < time) & event[:, None])
    return (risks[first] > risks[second]).mean(0)


def divide(rng, design):
    """Each split's training and test rows."""
    if design == "one test set":
        return [(60 + rng.permutation(PATIENTS - 60)[:112], np.arange(60)) for _ in range(3)]
    if design == "10 hold-outs":
        tests = [rng.permutation(PATIENTS)[:40] for _ in range(10)]
    else:
        repeats = {"5 folds": 1, "5 folds × 2": 2}[design]
        tests = [rows for _ in range(repeats) for rows in np.array_split(rng.permutation(PATIENTS), 5)]
    return [(np.setdiff1d(np.arange(PATIENTS), rows), rows) for rows in tests]


def simulate_studies(design, effect, studies):
    """For each arm's C and for the gain: how often the interval holds the truth, and how often it is above 0.

    The truth is the C on new patients, averaged over all the models of all the studies.
    """
    rng = np.random.default_rng(0)
    x, time, event = draw(rng, 60_000, effect)
    earlier = np.flatnonzero((time < np.roll(time, 1)) & event)
    pairs, rows, truths = (x[earlier] - x[earlier - 1]).astype(np.float32), [], []
    sides = [
        (k, i, role)
        for k, pair in enumerate(divide(rng, design))
        for role, ids in zip(("train", "test"), pair, strict=True)
        for i in ids
    ]
    overlap = Overlap.of(pd.DataFrame(sides, columns=["split", "sample_id", "role"]))
    for _ in range(studies):
        (x, time, event), scores = draw(rng, PATIENTS, effect), []
        for train, test in divide(rng, design):
            weights, kept = fit(x[train], time[train], event[train]), [test]
            if overlap.same_patients:
                blocks = blocks_of(test, event[test])
                kept += [test[blocks != block] for block in range(blocks.max() + 1)]
            scores.append([c_of(x[own] @ weights, time[own], event[own]) for own in kept])
        truths.append((pairs @ weights.astype(np.float32) > 0).mean(0))
        scores = dict(zip(_PENALTIES, np.moveaxis(scores, 2, 0), strict=True))
        for name, values in (scores | {"gain": scores["both"] - scores["clinical"]}).items():
            found = overlap.estimate(pd.DataFrame(values, columns=range(WHOLE, values.shape[1] + WHOLE)))
            rows.append((name, found.lower, found.upper))
    truth = dict(zip(_PENALTIES, np.mean(truths, 0), strict=True))
    table = pd.DataFrame(rows, columns=["name", "lower", "upper"])
    own = table.name.map(truth | {"gain": truth["both"] - truth["clinical"]})
    shares = table.assign(covered=own.between(table.lower, table.upper), above=table.lower > 0)
    return shares.groupby("name", sort=False)[["covered", "above"]].mean()


def simulate_risk_groups(studies):
    """How often the pooled log-rank test of a model of pure noise is under 0.05, plain and corrected."""
    rng, parts = np.random.default_rng(0), []
    for study in range(studies):
        x, time, event = draw(rng, PATIENTS, 0)
        for split, (train, test) in enumerate(divide(rng, "5 folds")):
            risk = x @ fit(x[train], time[train], event[train])[:, -1]
            groups = np.where(risk[test] > np.median(risk[train]), "high", "low")
            columns = {"time": time[test], "event": event[test], "risk_group": groups, "survival": 0.5}
            parts.append(pd.DataFrame(columns).assign(model=study, split=split, survival_at_exit=0.5))
    return (risk_groups_table(pd.concat(parts))[["logrank_p", "logrank_p_corrected"]] < 0.05).mean()
