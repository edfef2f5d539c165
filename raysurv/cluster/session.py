"""Starts Ray or joins it, quietly."""

import gc
import logging
import os
import secrets
import signal
import site
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import current_thread, main_thread
from traceback import clear_frames
from typing import Any
from unittest.mock import patch

from raysurv.errors import UserError

_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # workers hang under `uv run` otherwise
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # it prints a banner at any verbosity
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.1",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # they would log packs, not configurations
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    "TUNE_MAX_PENDING_TRIALS_PG": "1000000",  # the searcher keeps to the size of the cluster
}
_LOCAL = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps Ray on loopback
    "THP_MEM_ALLOC_ENABLE": "1",  # huge pages for torch's large tensors
}
_REAPER = """
import contextlib, os, shutil, sys
sys.stdin.read()  # until the parent is gone
for pid in sys.argv[2:]:
    with contextlib.suppress(OSError):
        os.kill(int(pid), 9)
shutil.rmtree(sys.argv[1], ignore_errors=True)
"""


@contextmanager
def connected(address: str | None) -> Iterator[bool]:
    """Uses the Ray that this process already has, else the one at `address` or RAY_ADDRESS, else its own.

    Gives whether it is its own.
    """
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    settings = _SETTINGS | (_LOCAL if address == "local" else {})
    with _environment(settings), TemporaryDirectory(prefix="raysurv-") as home:
        import ray

        if ray.is_initialized():
            yield False
            return
        logging.disable(logging.CRITICAL)  # Ray's libraries each set up loggers of their own on import
        try:
            with ExitStack() as session:
                if address == "local":
                    session.enter_context(_workers_forked(home))
                session.callback(ray.shutdown)
                if address == "local":
                    _start_local(Path(home))
                    session.enter_context(_agents_reaped(home))
                else:
                    _join(address)
                # `ray job stop` and Slurm send SIGTERM, on which Ray would exit at once.
                if current_thread() is main_thread():
                    signal.signal(signal.SIGTERM, signal.default_int_handler)
                try:
                    yield address == "local"
                except KeyboardInterrupt as interrupt:
                    # Its frames hold Ray's iterators, which call Ray as they close, and would start a new one.
                    clear_frames(interrupt.__traceback__)
                    gc.collect()
                    raise
        finally:
            logging.disable(logging.NOTSET)


@contextmanager
def _workers_forked(home: str) -> Iterator[None]:
    """Forks are unsafe on other systems, and untried with CUDA."""
    import torch
    from ray._private.parameter import RayParams

    with ExitStack() as forking:
        if sys.platform == "linux" and not torch.cuda.device_count():
            from raysurv.cluster import forks

            launcher = partial(RayParams, setup_worker_path=forks.__file__)
            forking.enter_context(patch("ray._private.parameter.RayParams", launcher))
            forking.enter_context(forks.serving(home))
        yield


def _start_local(home: Path) -> None:
    import ray
    import torch
    from ray._private.authentication.authentication_token_setup import AuthenticationTokenLoader

    ray._private.ray_constants.ENABLE_RAY_CLUSTER = False  # read on import, which may have come first
    # A head asks the cloud metadata addresses where it is, unless its home holds this file.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    token = home / ".ray" / "auth_token"  # Ray would print a line about one that it made itself
    token.parent.mkdir(0o700)
    token.touch(0o600)
    token.write_text(secrets.token_hex(32))
    AuthenticationTokenLoader.instance().reset_cache()  # it may hold an earlier run's token
    no_idle_workers = {"RAY_prestart_worker_first_driver": "0", "RAY_enable_worker_prestart": "0"}
    # Nothing here needs an autoscaler, a dashboard, forwarded logs or metrics, which take seconds to start.
    unneeded: dict[str, Any] = dict.fromkeys(
        ("start_monitor", "start_api_server", "start_log_monitor"), lambda *_, **__: None
    )
    with (
        _environment(
            {"HOME": str(home), "PYTHONUSERBASE": site.getuserbase(), "RAY_enable_metrics_collection": "0"}
            | no_idle_workers
        ),
        patch.multiple("ray._private.node.Node", **unneeded),
        patch("ray._private.utils.get_dashboard_dependency_error", ImportError),
    ):
        ray.init(
            "local",
            num_gpus=torch.cuda.device_count(),
            include_dashboard=False,
            log_to_driver=False,
            runtime_env={"worker_process_setup_hook": "raysurv.startup.collect_less"},
        )


@contextmanager
def _agents_reaped(home: str) -> Iterator[None]:
    """If this process is killed, Ray ends with it, but for two agents that go on trying to report that."""
    import psutil
    import ray

    node: Any = ray._private.worker._global_node
    agents = psutil.Process(node.all_processes["raylet"][0].process.pid).children()
    words = [sys.executable, "-IS", "-c", _REAPER, home, *(str(agent.pid) for agent in agents)]
    with subprocess.Popen(words, stdin=subprocess.PIPE, start_new_session=True) as reaper:
        try:
            yield
        finally:
            reaper.kill()


def _join(address: str) -> None:
    import ray

    try:
        ray.init(address, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise UserError(
            f"No Ray cluster answers at {address} ({error}). Correct --address, or leave it out."
        ) from None


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})
