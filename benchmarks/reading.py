"""Times the reading of large matrices, and measures the memory of a search on one.

usage: reading.py speed|memory

speed: a 60,000 × 1,000 TSV, beside pandas.read_csv. memory: a 450,000 × 500 TSV of beta values through
`check` and a five-fold deepsurv search. Both files are random, and are written to the temporary folder.
"""

import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
from pyarrow import csv

from raysurv.cohort.read import CohortReader
from raysurv.study.load import load_study


def write_study(folder, features, samples, draw):
    rng, ids = np.random.default_rng(0), [f"S{i:04d}" for i in range(samples)]
    outcome = {"time": rng.exponential(40, samples).round(1), "event": rng.integers(0, 2, samples)}
    pd.DataFrame(outcome, pd.Index(ids, name="sample_id")).to_csv(folder / "clinical.csv")
    options = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with (folder / "matrix.tsv").open("wb") as file:
        file.write("\t".join(["feature", *ids]).encode() + b"\n")
        for start in range(0, features, 10_000):
            names = [f"f{i:07d}" for i in range(start, start + 10_000)]
            csv.write_csv(pa.table([names, *draw(rng, (samples, 10_000))], ["", *ids]), file, options)
    cohort = "cohort: {clinical: clinical.csv, time_unit: months, omics: {layer: matrix.tsv}}"
    (folder / "study.yaml").write_text(f"{cohort}\nmodels: [deepsurv]\nsearch: {{trials: 9}}\n")
    return folder / "study.yaml"


def fastest(run):
    times = []
    for _ in range(3):
        began = time.perf_counter()
        run()
        times.append(time.perf_counter() - began)
    return min(times)


def speed(folder):
    for decimals in (4, 15):
        study = write_study(folder, 60_000, 1_000, partial(abundances, decimals=decimals))
        ours = fastest(lambda study=study: CohortReader(load_study(study).cohort).cohort())
        print(f"{decimals} decimals. raysurv, the whole cohort: {ours:.2f} s")
        for engine in ("c", "pyarrow"):
            peer = fastest(partial(pd.read_csv, folder / "matrix.tsv", sep="\t", index_col=0, engine=engine))
            print(f"pandas.read_csv, engine {engine}: {peer:.2f} s: {peer / ours:.1f}×")
        watched("check", study)


def abundances(rng, shape, decimals):
    return rng.gamma(2, 2, shape).round(decimals)


def memory(folder):
    study = write_study(folder, 450_000, 500, lambda rng, shape: rng.random(shape).round(4))
    watched("check", study)
    watched("run", study, "--out", folder / "run")


def watch(*words):
    """A command's seconds, and its peak GB: resident, which counts shared pages in every process, and proportional."""
    began, peak = time.time(), np.zeros(2)
    command = psutil.Popen([sys.executable, "-m", "raysurv", *map(str, words)], stdout=subprocess.DEVNULL)
    while command.returncode is None:
        with suppress(psutil.NoSuchProcess):
            used = [process.memory_full_info() for process in [command, *command.children(recursive=True)]]
            peak = np.maximum(peak, np.sum([(one.rss, one.pss) for one in used], axis=0) / 1e9)
        with suppress(psutil.TimeoutExpired):
            command.wait(0.25)
    if command.returncode:
        raise RuntimeError(f"raysurv {words[0]} ended with status {command.returncode}")
    return time.time() - began, *peak


def watched(*words):
    seconds, resident, proportional = watch(*words)
    print(
        f"raysurv {words[0]}: {seconds:.1f} s; {resident:.1f} GB resident, {proportional:.1f} GB proportional"
    )


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        {"speed": speed, "memory": memory}[sys.argv[1]](Path(scratch))
