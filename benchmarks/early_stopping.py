"""Times `raysurv run` with halving beside Ray Tune's ASHA + pycox, on the reference grid and two cores.

usage: early_stopping.py DATA [--splits N] [--epochs N]

Both sides search the same 64 candidates on the same three inner folds of each outer split, and keep a third of
them after a ninth and after a third of the epochs. The peer takes them in a shuffled order, reuses its actors
and reports every epoch. A split's score is the highest mean validation C over its folds, of any candidate at
any epoch that was scored. The peer scores six times as many epochs, which favours it a little.

raysurv is timed as a whole process, with its all-rows search, its refits and its report. The peer is timed on the
first N outer splits, on features that are ready. Its time is one start-up plus 5 × a split's mean time:

- to the end of its search. The two sides have the same score if their means differ by at most 0.005.
- until it first has the lower of the two sides' final scores in that split. Only hindsight could stop it
  there, and raysurv is still charged its whole time, so this ratio is a lower bound.
"""

import argparse
import json
import pickle
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from search import HERE, peer_trials, study_for, timed

from raysurv.plan import make_plan
from raysurv.study.load import load_study

SAME_WITHIN = 0.005


def by_split(reports, ours):
    """For each of the peer's splits, both scores and its two times. ours: raysurv's scores by split."""
    for split, own in reports.groupby("split"):
        began, target = own.began.min(), min(own.score.max(), ours[split])
        yield {
            "split": split,
            "raysurv C": ours[split],
            "peer C": own.score.max(),
            "to the end, s": own["at"].max() - began,
            "to the lower C, s": own["at"][own.score >= target].min() - began,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda path: Path(path).resolve())
    parser.add_argument("--splits", type=int, default=5, choices=range(1, 6), help="that the peer searches")
    parser.add_argument("--epochs", type=int, help="at most this many, to try the benchmark out")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        study = study_for("reference", arguments.data, scratch, arguments.epochs, early_stopping=True)
        ours = timed("-m", "raysurv", "run", study, "--out", scratch / "run")
        trials = pd.read_parquet(scratch / "run/tables/trials.parquet")
        print(f"raysurv {ours:.1f} s, of which {trials.seconds.sum() / 2:.1f} s in scored packs", flush=True)
        outer = trials.split.max() + 1
        sample = trials[trials.split.between(0, arguments.splits - 1)].sample(frac=1, random_state=0)
        sample = sample.sort_values("split", kind="stable")
        (scratch / "trials.pickle").write_bytes(
            pickle.dumps(peer_trials(make_plan(load_study(study)), sample))
        )
        launched = time.time()
        timed(HERE / "peer_search.py", "asha", scratch)
        reports = pd.DataFrame(json.loads((scratch / "reports.json").read_text()))
    reports["split"] = sample.split.to_numpy()[reports.number]
    start_up = reports.began.min() - launched
    table = pd.DataFrame(by_split(reports, sample.groupby("split").validation_score.max())).set_index("split")
    mean, last = table.mean(), reports.groupby("number").last()
    waiting = last.waited.sum() / (last["at"] - last.began).sum()
    print(table.round(4).to_string())
    print(
        f"Epochs a split: raysurv {sample.budget.sum() / len(table):.0f}, the peer {len(reports) / len(table):.0f}"
    )
    print(f"The peer starts in {start_up:.1f} s, and its trials spend {waiting:.0%} of their time reporting")
    same = "the same" if abs(mean["raysurv C"] - mean["peer C"]) <= SAME_WITHIN else "NOT the same"
    print(f"Validation C: raysurv {mean['raysurv C']:.4f}, the peer {mean['peer C']:.4f}: {same}")
    for until in ("to the end", "to the lower C"):
        whole = start_up + outer * mean[f"{until}, s"]
        print(f"ASHA + pycox {until}: {whole:.1f} s, {whole / ours:.1f}×")


if __name__ == "__main__":
    main()
