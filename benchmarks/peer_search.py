"""Runs a list of trials on two cores under Ray Tune or Optuna. Other benchmarks start it as a process.

usage: peer_search.py tune|optuna|asha FOLDER   (reads FOLDER/trials.pickle, writes FOLDER/<number>.json)
"""

import json
import os
import pickle
import sys
import time
from functools import cache
from itertools import groupby
from math import ceil
from multiprocessing import Process
from pathlib import Path

import numpy as np


@cache
def load(folder):
    return pickle.loads(Path(folder, "trials.pickle").read_bytes())


def prepared(number):
    """peer_fits, in a process that is ready to train."""
    import peer_fits
    import torch
    import torch._dynamo  # torch's optimisers import it on first use; that is start-up, not training

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(number)
    return peer_fits


def run_trial(folder, number):
    """One configuration on the inner folds of one split."""
    peer_fits = prepared(number)
    kind, config, folds = load(folder)[number]
    began = time.time()
    score = np.mean([getattr(peer_fits, kind)(config, fold) for fold in folds], 0).max().item()
    Path(folder, f"{number}.json").write_text(
        json.dumps({"began": began, "ended": time.time(), "score": score})
    )
    return score


def under_tune(folder):
    import ray
    from ray import tune

    ray.init(address="local", num_cpus=2, include_dashboard=False)
    tune.Tuner(
        lambda config: {"score": run_trial(folder, config["number"])},
        param_space={"number": tune.grid_search(list(range(len(load(folder)))))},
        tune_config=tune.TuneConfig(reuse_actors=True),
        run_config=tune.RunConfig(storage_path=folder, verbose=0),
    ).fit()


def report_epochs(config, folder):
    """One configuration on the inner folds of one split, an epoch of each at a time, until Tune stops it."""
    from ray import tune

    peer_fits = prepared(config["number"])
    _, settings, folds = load(folder)[config["number"]]
    began, waited = time.time(), 0
    for scores in zip(*(peer_fits.deepsurv_epochs(settings, fold) for fold in folds), strict=True):
        now = time.time()
        tune.report({"score": sum(scores) / len(scores), "began": began, "at": now, "waited": waited})
        waited += time.time() - now


def under_asha(folder):
    """A search for each outer split, with the rungs of raysurv's halving. Writes FOLDER/reports.json."""
    os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"  # as in raysurv; they would write every report
    import ray
    from ray import tune

    reports, trials = [], load(folder)

    class Record(tune.Callback):
        def on_trial_result(self, iteration, trials, trial, result):
            reports.append(trial.config | {key: result[key] for key in ("score", "began", "at", "waited")})

    ray.init(address="local", num_cpus=2, include_dashboard=False)
    epochs = trials[0][1]["epochs"]
    for _, numbers in groupby(range(len(trials)), lambda number: id(trials[number][2])):
        asha = tune.schedulers.ASHAScheduler(max_t=epochs, grace_period=ceil(epochs / 9), reduction_factor=3)
        tune.Tuner(
            lambda config: report_epochs(config, folder),
            param_space={"number": tune.grid_search(list(numbers))},
            tune_config=tune.TuneConfig(metric="score", mode="max", scheduler=asha, reuse_actors=True),
            run_config=tune.RunConfig(storage_path=folder, verbose=0, callbacks=[Record()]),
        ).fit()
    Path(folder, "reports.json").write_text(json.dumps(reports))


def under_optuna(folder):
    import optuna
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    storage, trials = JournalStorage(JournalFileBackend(f"{folder}/optuna.log")), len(load(folder))
    study = optuna.create_study(storage=storage, direction="maximize")
    for number in range(trials):
        study.enqueue_trial({"number": number})

    def work():
        enough = optuna.study.MaxTrialsCallback(
            trials, states=[s for s in optuna.trial.TrialState if s.name != "WAITING"]
        )
        study.optimize(
            lambda trial: run_trial(folder, trial.suggest_int("number", 0, trials - 1)), callbacks=[enough]
        )

    workers = [Process(target=work) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


if __name__ == "__main__":
    import peer_search  # by name, so that Ray's workers import these functions and keep what they load

    getattr(peer_search, f"under_{sys.argv[1]}")(sys.argv[2])
