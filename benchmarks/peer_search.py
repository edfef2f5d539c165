"""Runs a list of trials on two cores under Ray Tune or Optuna. search.py starts it as a process.

usage: peer_search.py tune|optuna FOLDER   (reads FOLDER/trials.pickle, writes FOLDER/<number>.json)
"""

import json
import pickle
import sys
import time
from functools import cache
from multiprocessing import Process
from pathlib import Path


@cache
def load(folder):
    return pickle.loads(Path(folder, "trials.pickle").read_bytes())


def run_trial(folder, number):
    """One configuration on the inner folds of one split."""
    import peer_fits
    import torch
    import torch._dynamo  # torch's optimisers import it on first use; that is start-up, not training

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(number)
    kind, config, folds = load(folder)[number]
    began = time.time()
    score = sum(getattr(peer_fits, kind)(config, fold) for fold in folds) / len(folds)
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

    {"tune": peer_search.under_tune, "optuna": peer_search.under_optuna}[sys.argv[1]](sys.argv[2])
