"""Times every feature on simulated cohorts, beside its fastest peer where it has one. Needs Linux.

usage: everything.py [CASE...] [--skip CASE...] [--sizes SIZE...] [--epochs N] [--timeout S] [--csv FILE]

A CASE is a pattern such as 'step/*' or '*/deepsurv', and may name sizes: 'search/*@usual,fits'. --list shows all.
Each case runs in a process of its own, on one core; only whole commands may use more. Its memory is the peak above
what it was given. `matmul` is a network's 6 × weights × rows × epochs over its time, as a share of the rate at which
this core multiplies two large matrices; a method that avoids products can exceed 100%.
"""

import argparse
import csv
import ctypes
import multiprocessing
import os
import re
import sys
import traceback
import warnings
from contextlib import suppress
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

os.environ["THP_MEM_ALLOC_ENABLE"] = "1"  # as in a run's workers; torch reads it once

import psutil
import torch
from cases import commands, data, explanations, training
from cases.inputs import SIZES, Inputs
from threadpoolctl import threadpool_limits

from raysurv.fitting.runner import prepare_process
from raysurv.nn.kernels import quick_products

CASES = data.CASES | training.CASES | explanations.CASES | commands.CASES
LIBRARIES = "shap", "xgboost", "sksurv.ensemble", "sksurv.svm", "sksurv.metrics", "lifelines", "torch._dynamo"
COLUMNS = {
    "case": 32,
    "size": 8,
    "seconds": 8,
    "MB": 6,
    "matmul": 6,
    "peer_seconds": 12,
    "ratio": 7,
    "note": 0,
}
SETUP_SECONDS = 180
QUICK = 1.0  # seconds, under which either side is timed again, as its first call in a new process is slow


def matmul_rate(clock):
    """Float32 operations a second, with the quickest kernels."""
    x, times = torch.randn(1536, 1536), []
    with quick_products(len(x) ** 3):
        for _ in range(5):
            began = clock()
            x @ x
            times.append(clock() - began)
    return 2 * len(x) ** 3 / min(times)


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def seconds_of(work, clock):
    began = clock()
    work()
    return clock() - began


def with_memory(case, clock):
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    given, began = megabytes("VmRSS"), clock()
    found = case.work()
    return {"seconds": clock() - began, "MB": found if case.elsewhere else megabytes("VmHWM") - given}


def cpu_time():
    return process_time() + os.times().children_user + os.times().children_system


def measure(make, inputs, arguments, rate, say):
    """In the case's own process. Says when a timed part begins, and then what it found."""
    clock, began = arguments.clock, perf_counter()
    try:
        case = make(inputs)
        say({"begins": "raysurv"})
        row = with_memory(case, clock)
        if row["seconds"] < QUICK and perf_counter() - began < 3 * QUICK:
            case = make(inputs)  # anew, so that nothing is cached
            row["seconds"] = seconds_of(case.work, clock)
        say(row | {"note": case.note})
        if case.operations:
            say({"begins": "counting"})
            say({"matmul": case.operations() / row["seconds"] / rate})
        if case.peer and arguments.peer_timeout:
            say({"begins": "preparing the peer"})
            peer, seconds = case.peer(), 0
            say({"begins": peer.name, "peer": True})
            for work, times in peer.parts:
                first = seconds_of(work, clock)
                seconds += times * (min(first, seconds_of(work, clock)) if first < QUICK else first)
            say({"peer_seconds": seconds, "ratio": seconds / row["seconds"], "also": peer.name})
    except Exception as error:
        traceback.print_exc(limit=-2)
        say({"also": f"failed: {str(error)[:200]}"})


def in_a_process(make, inputs, arguments, rate):
    ours, theirs = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(
        target=measure, args=(make, inputs, arguments, rate, theirs.send)
    )
    process.start()
    theirs.close()
    row, doing, limit = {}, "the set-up", SETUP_SECONDS
    with suppress(EOFError):
        while ours.poll(limit):
            row |= (news := ours.recv())
            if "begins" in news:
                doing, limit = news["begins"], arguments.peer_timeout if "peer" in news else arguments.timeout
        row["also"] = f"{doing}: stopped after {limit:g} s"
        for own in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                own.kill()
    process.join()
    if process.exitcode and "also" not in row:
        row["also"] = f"{doing}: ended with status {process.exitcode}"
    return row | {"note": "; ".join(filter(None, [row.get("note"), row.get("also")]))}


def line(row):
    forms = {
        "seconds": "{:.3f}",
        "MB": "{:.0f}",
        "matmul": "{:.0%}",
        "peer_seconds": "{:.3f}",
        "ratio": "{:.1f}×",
    }
    cells = {name: row.get(name, "") for name in COLUMNS}
    return "  ".join(
        cell.ljust(COLUMNS[name]) if isinstance(cell, str) else forms[name].format(cell).rjust(COLUMNS[name])
        for name, cell in cells.items()
    ).rstrip()


def matches(name, size, patterns):
    parts = (pattern.partition("@") for pattern in patterns)
    return any(fnmatch(name, own) and size in (sizes or size).split(",") for own, _, sizes in parts)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=["*"])
    parser.add_argument("--skip", nargs="+", default=[])
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--timeout", type=float, default=120, help="seconds for raysurv in one case")
    parser.add_argument(
        "--peer-timeout", type=float, default=10, help="seconds for a peer's sample; 0: no peers"
    )
    parser.add_argument("--epochs", type=int, default=6, help="the most that any stage trains for")
    parser.add_argument("--csv", type=Path, default=Path(os.devnull))
    parser.add_argument("--list", action="store_true")
    parser.add_argument(
        "--cpu-time", dest="clock", action="store_const", const=cpu_time, default=perf_counter,
        help="for a busy machine; it misses what Ray's workers do",
    )  # fmt: skip
    arguments = parser.parse_args()
    if arguments.list:
        return print(*CASES, *(f"@{name}: {size}" for name, size in SIZES.items()), sep="\n")
    for library in LIBRARIES:  # no case pays for an import, except the whole commands
        import_module(library)
    warnings.simplefilter("ignore")
    prepare_process()
    threadpool_limits(1)
    rate = matmul_rate(arguments.clock)
    print(f"One core multiplies at {rate / 1e9:.0f} GFLOP/s.\n{line({name: name for name in COLUMNS})}")
    with arguments.csv.open("w", buffering=1, newline="") as file:
        table = csv.DictWriter(file, COLUMNS, extrasaction="ignore")
        table.writeheader()
        for size in arguments.sizes:
            with TemporaryDirectory() as folder:
                inputs = Inputs(SIZES[size], Path(folder), arguments.epochs)
                for name, make in CASES.items():
                    wanted = matches(name, size, arguments.cases) and not matches(name, size, arguments.skip)
                    if wanted and (size != "fits" or name.startswith(("search/", "command/run"))):
                        sys.stdout.flush()
                        inputs.prepare()
                        row = in_a_process(make, inputs, arguments, rate) | {"case": name, "size": size}
                        table.writerow(row)
                        print(line(row))


if __name__ == "__main__":
    main()
