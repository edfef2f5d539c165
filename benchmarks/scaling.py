"""How busy the driver keeps many workers, and in how much memory.

usage: scaling.py [--workers 64] [--fits 100000] [--seconds 0.05] [--scheduler none|halving]

`raysurv run` uses a real Ray that claims a CPU for each worker. The workers are real too, and do all but train:
a fit sleeps for --seconds, by default as long as one of the reference grid takes.
Busy is the share of the workers' time that is spent in fits, from when the last worker
has started to the end of the search. The workers' own work and Ray's compete with the driver for this machine.
"""

import argparse
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from machines import Machines, require_success
from studies import simulate, write_study

TRAINING_SETS, INNER = 21, 3  # five folds four times over, and all rows


def write(folder, asked):
    (folder / "sleeps").mkdir()
    shutil.copy(Path(__file__).with_name("simulated_model.py"), folder)
    space = {"seconds": asked.seconds, "workers": asked.workers, "folder": str(folder / "sleeps")}
    space |= {"epochs": 150, "layers": 2, "width": 48, "optimizer": "adam", "batch_size": 32}
    write_study(
        folder,
        simulate(400),
        models=[{"model": "simulated_model:Sleeper", "space": space}],
        cohort={"covariates": []},
        splits={"outer": 5, "repeats": 4, "inner": INNER},
        search={"trials": -(-asked.fits // (TRAINING_SETS * INNER)), "scheduler": asked.scheduler},
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--workers", type=int, default=64)
    parser.add_argument("--fits", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, default=0.05)
    parser.add_argument("--scheduler", default="none")
    asked = parser.parse_args()
    with TemporaryDirectory() as scratch, Machines(Path(scratch)) as machines:
        write(machines.folder, asked)
        machines.head(num_cpus=asked.workers, environment={"RAY_enable_worker_prestart": "0"})
        run, samples = machines.run(), []
        driver = psutil.Process(run.pid)
        while run.poll() is None:
            with suppress(psutil.Error):
                samples.append((time.time(), driver.memory_info().rss / 1e9, sum(driver.cpu_times()[:2])))
            time.sleep(0.5)
        require_success(run)
        logs = [np.loadtxt(path, ndmin=2) for path in (machines.folder / "sleeps").iterdir()]
    (began, seconds, fits), (when, memory, cpu) = np.concatenate(logs).T, np.array(samples).T
    first, last = began.min(), (began + seconds).max()
    span, marks = last - first, np.linspace(first, last, 5)
    print(f"{len(logs)} workers, {fits.sum():,.0f} fits at their rungs in {len(fits):,} packs, {span:.0f} s")
    print(f"busy: {seconds.sum() / span / asked.workers:.1%}; {fits.sum() / span:,.0f} fits a second")
    print(f"driver: {np.ptp(np.interp(marks, when, cpu)) / span:.0%} of a core")
    print(
        "driver's GB by quarters of the search:",
        np.interp(marks, when, memory).round(2),
        f"peak {memory.max():.2f}",
    )


if __name__ == "__main__":
    main()
