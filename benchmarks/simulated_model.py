"""DeepSurv whose inner fits only take their time, so that one machine can stand in for many."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from raysurv.models.networks.deepsurv import DeepSurv
from raysurv.nn.loop import Curve, Outcome, looks


@dataclass(frozen=True, kw_only=True)
class Sleeper(DeepSurv):
    """seconds: of one whole fit. No pack begins until `workers` have started. Each logs its sleeps in `folder`."""

    seconds: float = 0
    workers: int = 1
    folder: str = ""

    @classmethod
    def fit(cls, settings, pack):
        if pack.members[0].valid is None:
            return super().fit(settings, pack)
        own = settings[0]
        with Path(own.folder, str(os.getpid())).open("a") as log:
            while len(os.listdir(own.folder)) < own.workers:
                time.sleep(0.2)
            seconds = own.seconds * len(settings) * (pack.stop - pack.start) / own.epochs
            print(time.time(), seconds, len(settings), file=log)
        time.sleep(seconds)
        epochs = sorted(looks(pack.stop))
        values = np.random.default_rng(pack.members[0].seed).random((len(settings), 2, len(epochs))).tolist()
        return [Outcome(Curve(epochs, *series)) for series in values]
