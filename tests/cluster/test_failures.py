"""Each failure strikes one run in its search, its refits and its explanation, while a worker is in the midst of one."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import psutil
import pytest
import torch
from machines import ended, kill_session, processes_of, require_same_tables, require_success, until

PHASES = ("search", "refit", "explain")


class Finished:
    """Notes each finished pack, model and block of explanation, and fails if one is ever made again."""

    def __init__(self, run):
        self.run, self.written, self.fits = run, {}, {}

    def look(self):
        for pattern in ("cache/packs/*.json", "models/*/*.json", "explain/*/*/*/*.safetensors"):
            for path in self.run.glob(pattern):
                assert self.written.setdefault(path, path.stat().st_mtime_ns) == path.stat().st_mtime_ns
                if path.parent.name == "packs":
                    self.fits[path] = list(json.loads(path.read_text()))
        assert max(Counter(key for keys in self.fits.values() for key in keys).values(), default=1) == 1

    def require_every_kind(self):
        self.look()
        assert {path.relative_to(self.run).parts[0] for path in self.written} == {
            "cache",
            "models",
            "explain",
        }


@pytest.fixture
def finished(machines):
    machines.study()
    machines.hold(*PHASES)
    return Finished(machines.folder / "run")


def require_nothing_left(run):
    until(lambda: not processes_of(run.pid), 60)


def test_run_outlives_killed_workers(machines, finished, undisturbed):
    run = machines.run()
    for phase in PHASES:
        worker = machines.held(run)
        assert worker["phase"] == phase
        finished.look()
        os.kill(worker["pid"], signal.SIGKILL)
        machines.release()
    require_success(run)
    require_nothing_left(run)
    finished.require_every_kind()
    require_same_tables(finished.run, undisturbed)


@pytest.mark.skipif(torch.cuda.is_available(), reason="workers are forked only without a GPU")
def test_workers_are_forks_and_outlast_their_server(machines, finished, undisturbed):
    run = machines.run()
    server = psutil.Process(machines.held(run)["pid"]).parent()
    assert server.cmdline()[-1] == "raysurv.cluster.forks"
    server.kill()
    for phase in PHASES:
        assert machines.held(run)["phase"] == phase
        machines.release()
    require_success(run)
    require_nothing_left(run)
    require_same_tables(finished.run, undisturbed)


def test_run_outlives_killed_nodes(machines, finished, undisturbed):
    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
    machines.head(_system_config=quick)
    nodes = [machines.node(), machines.node()]
    run = machines.run()
    for phase in PHASES:
        worker = machines.held(run)
        assert worker["phase"] == phase
        assert worker["session"] in [node.pid for node in nodes]
        finished.look()
        if phase != "search":  # so the search ends on fewer nodes than it began with
            nodes.append(machines.node())
        kill_session(worker["session"])
        machines.release()
    require_success(run)
    finished.require_every_kind()
    require_same_tables(finished.run, undisturbed)
    until(lambda: not [p for node in nodes for p in processes_of(node.pid) if _is_actor(p)], 60)


def _is_actor(process):
    try:
        title = " ".join(process.cmdline())
    except psutil.Error:
        return False
    return title.startswith("ray::") and not title.startswith(
        ("ray::IDLE", "ray::DashboardAgent", "ray::RuntimeEnv")
    )


@pytest.mark.parametrize("how", ["SIGKILL", "Ctrl-C"])
def test_run_resumes_after_its_driver_is_ended(machines, finished, undisturbed, how):
    for phase in PHASES:
        run = machines.run()
        assert machines.held(run)["phase"] == phase
        finished.look()
        if how == "SIGKILL":
            run.kill()
        else:
            os.killpg(run.pid, signal.SIGINT)  # as a terminal sends it
            status, _, errors = ended(run)
            assert (status, errors.count("\n"), errors.split(".")[0]) == (130, 1, "Interrupted"), errors
        require_nothing_left(run)
        machines.release()
        finished.look()
    require_success(machines.run())
    finished.require_every_kind()
    require_same_tables(finished.run, undisturbed)


_INTERRUPTED_MIDWAY = """
import ray
from raysurv.cluster.session import connected

def rows():
    try:
        yield
    finally:
        print("Ray is up:", ray.is_initialized())

def work():
    next(unfinished := rows())
    raise KeyboardInterrupt

with connected(None):
    work()
"""


def test_what_ctrl_c_leaves_unfinished_is_closed_before_ray_ends(machines):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    assert (
        ended(machines.start(sys.executable, "-c", _INTERRUPTED_MIDWAY, **streams))[1] == "Ray is up: True\n"
    )


def test_run_resumes_after_a_full_disk(machines, finished, undisturbed):
    disk = machines.folder / "disk"
    disk.mkdir()
    mount = f"mount -t tmpfs -o size=16m none '{disk}' && echo mounted && sleep 3600"
    holder = machines.start("unshare", "--mount", "sh", "-c", mount, stdout=subprocess.PIPE)
    if not holder.stdout.readline():
        pytest.skip("needs the right to mount a small disk")
    inside, seen = ("nsenter", "--mount", f"--target={holder.pid}"), Path(f"/proc/{holder.pid}/root{disk}")
    finished.run = seen / "run"
    for phase in PHASES:
        run = machines.run(out="disk/run", wrapper=inside)
        assert machines.held(run)["phase"] == phase
        with pytest.raises(OSError, match="No space"):
            (seen / "filler").write_bytes(bytes(2**24))
        machines.release()
        status, _, errors = ended(run)
        assert (status, errors.count("\n")) == (2, 1), errors
        assert "No space left on device" in errors
        require_nothing_left(run)
        (seen / "filler").unlink()
        finished.look()
    require_success(machines.run(out="disk/run", wrapper=inside))
    finished.require_every_kind()
    subprocess.run(["cp", "-r", finished.run, machines.folder / "copy"], check=True)
    require_same_tables(machines.folder / "copy", undisturbed)


@pytest.mark.parametrize("store", ["disk", "s3"])
def test_second_run_on_a_folder_is_refused_and_a_killed_one_is_not_waited_for(
    machines, undisturbed, store, request
):
    out = machines.folder / "run" if store == "disk" else f"{request.getfixturevalue('s3')}/two-runs"
    machines.environment |= {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    machines.study()
    machines.hold("search")
    first = machines.run(out=out)
    machines.held(first)
    status, _, errors = ended(machines.run("--overwrite", out=out))
    assert (status, "in use by another run" in errors) == (2, True)
    kill_session(first.pid)
    require_success(machines.run(out=out))
    require_same_tables(out, undisturbed)
