"""DeepSurv and ridge Cox as a user's own models, which log where they run and stop where a test says.

The folder that this file is copied to holds the log. A file `hold-PHASE` there makes the third call of that phase
write `held` and wait until that file is removed.
"""

import json
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from raysurv.models.baselines.coxph import CoxPh
from raysurv.models.networks.deepsurv import DeepSurv

HERE = Path(__file__).parent


def visit(model, phase, **more):
    if not psutil.Process().cmdline()[0].startswith("ray::"):
        return
    import ray

    context = ray.get_runtime_context()
    entry = {"model": model, "phase": phase, "pid": os.getpid(), "session": os.getsid(0)}
    entry |= {
        "gpu": context.get_assigned_resources().get("GPU", 0),
        "cards": os.getenv("CUDA_VISIBLE_DEVICES"),
    }
    with (HERE / f"{phase}.log").open("a") as log:
        log.write(json.dumps(entry | more) + "\n")
    if len((HERE / f"{phase}.log").read_text().splitlines()) >= 3:
        with suppress(FileNotFoundError):
            (HERE / f"hold-{phase}").unlink()
            (HERE / "holding").write_text(json.dumps(entry))
            (HERE / "holding").rename(HERE / "held")
            while (HERE / "held").exists():
                time.sleep(0.05)


class Probe:
    @classmethod
    def fit(cls, settings, pack):
        visit(cls.name, "search" if pack.members[0].valid else "refit", members=len(settings))
        return super().fit(settings, pack)

    def __post_init__(self):
        super().__post_init__()
        if psutil.Process().cmdline()[0].startswith("ray::MapWorker"):  # it is loading a split's model
            visit(self.name, "explain")


@dataclass(frozen=True, kw_only=True)
class Network(Probe, DeepSurv):
    pass


@dataclass(frozen=True, kw_only=True)
class Baseline(Probe, CoxPh):
    pass


@dataclass(frozen=True, kw_only=True)
class Greedy(DeepSurv):
    """A pack of more than `room` members asks for more memory than there is, or with `dies` is killed for it."""

    room: int = 2
    dies: bool = False

    @classmethod
    def fit(cls, settings, pack):
        if len(settings) > settings[0].room:
            os.kill(os.getpid(), 9) if settings[0].dies else torch.empty(2**50)
        return super().fit(settings, pack)
