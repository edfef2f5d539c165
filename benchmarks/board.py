"""Times the watcher on a large study, and how soon TensorBoard then shows it in Chromium.

usage: board.py FITS [--out RUN]    a study of about that many fits; RUN may be a URI
       board.py --open RUN          a run that exists

The searches are raysurv's own, over three arms and five outer splits, but no network is trained: each fit's curve
is drawn at random. A time to open runs from starting the command until the first page lists an arm's best score.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tracemalloc
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import numpy as np
import psutil
from playwright.sync_api import sync_playwright
from pyarrow import fs

from raysurv.examples.write import write_example
from raysurv.fitting.fit import Result
from raysurv.nn.loop import Curve, looks
from raysurv.plan import make_plan
from raysurv.search.selection import Search
from raysurv.storage.locations import is_uri
from raysurv.store.run_folder import claim
from raysurv.study.load import load_study
from raysurv.watch.watcher import Watcher

MODELS = "models=[{model: deepsurv, compare: {layers: [1, 2]}}, {model: autosurv}]"


def plan_of(fits, folder):
    write_example("multiomics", folder)
    trials = max(1, round(fits / (3 * 6 * 3 * (1 + 1 / 3 + 1 / 9))))  # arms, training sets, folds, rungs
    settings = [MODELS, f"search={{trials: {trials}}}", "splits={outer: 5, inner: 3}"]
    return make_plan(load_study(folder / "study.yaml", settings))


def simulated(plan):
    """The fits' number, and the arguments of each call to `Watcher.trial`."""
    rng, results, calls = np.random.default_rng(0), {}, []

    def finish(fit):
        own = np.random.default_rng(hash(repr(fit.recipe.stages)) % 2**32)  # the same at every rung
        peak, pace, loss = own.uniform(0.02, 0.25), own.uniform(3, 60), own.uniform(3, 5)
        epochs = np.array(sorted(looks(fit.stop)))
        risen = 1 - np.exp(-epochs / pace)
        scores = 0.5 + peak * risen + rng.normal(0, 0.01, len(epochs))
        results[fit.key] = Result(Curve(epochs.tolist(), (loss - risen).tolist(), scores.tolist()), 0.0)

    for arm in plan.arms:
        for training in plan.splits.training:

            def show(trial, curve, arm=arm, split=training.split):
                calls.append((arm, split, replace(trial), curve))

            search = Search(
                arm, training, plan.study.search, plan.study.seed, results, lambda fit: None, show
            )
            for asked in search.run():
                for fit in asked:
                    finish(fit)
    return len(results), calls


def watch(plan, calls, location):
    """Returns the run, and the seconds of each call."""
    with (
        claim(location, plan.study, plan.input_hashes(), overwrite=False) as run,
        Watcher(plan.arms, run) as watcher,
    ):
        seconds = np.empty(len(calls))
        for i, call in enumerate(calls):
            began = perf_counter()
            watcher.trial(*call)
            seconds[i] = perf_counter() - began
    return run, seconds


def time_watcher(fits, location, scratch):
    plan = plan_of(fits, scratch / "study")
    fits, calls = simulated(plan)
    began = process_time()
    run, seconds = watch(plan, calls, location)
    work = process_time() - began
    tracemalloc.start()
    watch(plan, calls, scratch / "traced")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    logs = run.folder / "tensorboard"
    sizes = [
        i.size for i in logs.filesystem.get_file_info(fs.FileSelector(logs.path, recursive=True)) if i.is_file
    ]
    print(
        f"{fits:,} fits, {len(calls):,} calls: {seconds.sum():.2f} s in them, {seconds.max() * 1e3:.0f} ms at most"
    )
    print(f"with its threads {work:.1f} s of processor time, and {peak / 1e6:.0f} MB of memory at most")
    print(f"{len(sizes)} files, {sum(sizes) / 1e6:.1f} MB")


def children_time():
    """The processor seconds of the browser and the server, which other work on the machine hardly changes."""
    seconds = 0.0
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(child.cpu_times()[:4])
    return seconds


def time_opening(browser, name, *words):
    page, began = browser.new_page(viewport={"width": 1600, "height": 1200}), perf_counter()
    page.set_default_timeout(120_000)
    work = children_time()
    command = [sys.executable, "-m", *words, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            address = next(found[0] for line in server.stdout if (found := re.search(r"http://\S+", line)))
            serving = perf_counter()
            page.goto(address)
            page.locator("scalar-card", has_text="best_validation_c").locator("tb-data-table").wait_for()
            shown, work = perf_counter(), children_time() - work
            page.get_by_role("tab", name="hparams").click()
            page.locator("vaadin-grid-cell-content", has_text="/survival/").first.wait_for()
            print(
                f"{name}: open in {shown - began:.1f} s, {serving - began:.1f} s of it before the address; "
                f"{work:.1f} s of processor time; HPARAMS in {perf_counter() - shown:.1f} s more; "
                f"load {os.getloadavg()[0]:.1f}"
            )
        finally:
            page.close()
            server.terminate()


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("fits", type=int, nargs="?", default=10_000)
    parser.add_argument("--out")
    parser.add_argument("--open")
    asked = parser.parse_args()
    with TemporaryDirectory() as scratch:
        run = asked.open or asked.out or f"{scratch}/run"
        if not asked.open:
            time_watcher(asked.fits, run, Path(scratch))
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"),
                args=["--disable-quic"],
                chromium_sandbox=os.geteuid() != 0,
            )
            time_opening(browser, "raysurv board", "raysurv", "board", run)
            if not is_uri(run):
                time_opening(browser, "tensorboard", "tensorboard.main", "--logdir", f"{run}/tensorboard")


if __name__ == "__main__":
    main()
