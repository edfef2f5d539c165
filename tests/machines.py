"""Ray nodes and raysurv commands on loopback, each in a session of its own so that it can be killed whole."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
from object_store import free_ports
from studies import write_study

NETWORK = {"model": "probe_model:Network", "space": {"epochs": 18, "layers": [1, 2]}}
BASELINE = {"model": "probe_model:Baseline"}
TABLES = ("splits", "trials", "choices", "predictions", "scores", "importance")

_QUIET = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "AWS_EC2_METADATA_DISABLED": "true",
    "RAY_AUTH_MODE": "token",
}
_NODE = """
import json, sys, time
from ray._private.node import Node
from ray._private.parameter import RayParams
asked = json.loads(sys.argv[1])
usual = dict(object_store_memory=2**28, min_worker_port=0, max_worker_port=0, dashboard_agent_listen_port=0)
Node(RayParams(**usual, **asked), head="gcs_address" not in asked)
print("up", flush=True)
time.sleep(3600)
"""
_FAKE_CLOUD = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"
_INTERRUPTIBLE = (
    "import signal; signal.signal(2, signal.default_int_handler); "  # a background job ignores Ctrl-C
)
_FAKE_CARDS = "import raysurv.cluster.pool as p; p.usable_card = lambda: ('cpu', 8e9); "


def until(condition, seconds=240):
    end = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < end, "it never came about"
        time.sleep(0.05)
    return found


def processes_of(session):
    found = []
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if os.getsid(process.pid) == session and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def kill_session(session):
    while left := processes_of(session):
        for process in left:
            with suppress(psutil.Error):
                process.kill()


class Machines:
    """Everything that is started here is killed on leaving."""

    def __init__(self, folder):
        self.folder, self.started, self.address = folder, [], None
        (self.port,) = free_ports(1)
        # The paths of Ray's sockets must be short.
        self.temporary = Path("/tmp", f"raysurv-{secrets.token_hex(3)}")
        self.temporary.mkdir()
        (self.temporary / "ray_bootstrap_config.yaml").write_text("{}")
        self.environment = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"}
        self.environment |= {"HOME": str(self.temporary), "RAY_TMPDIR": str(self.temporary)}

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.started:
            kill_session(process.pid)
            process.communicate()
        shutil.rmtree(self.temporary, ignore_errors=True)

    def start(self, *words, environment=None, **streams):
        env = self.environment | (environment or {})
        self.started.append(subprocess.Popen(words, env=env, start_new_session=True, text=True, **streams))
        return self.started[-1]

    def head(self, environment=None, **asked):
        self.address = f"127.0.0.1:{self.port}"
        self.environment |= _QUIET | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
        asked = {"num_cpus": 0, "gcs_server_port": self.port, "include_dashboard": False} | asked
        self._node(asked, environment=environment)

    def autoscaling_head(self, version, **node_types):
        """Ray's own autoscaler, whose cloud is this machine. node_types: the resources of each."""
        from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID

        types = {"ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0}}
        for name, resources in node_types.items():
            resources = resources | {"object_store_memory": 2**28}
            types[name] = {"resources": resources, "node_config": {}, "min_workers": 0, "max_workers": 2}
        provider = {
            "type": "external",
            "module": _FAKE_CLOUD,
            "use_node_id_as_ip": True,
            "gcs_address": f"127.0.0.1:{self.port}",
        }
        provider |= {"disable_node_updaters": True, "disable_launch_config_check": True}
        provider |= {"launch_multiple": version == 2, "head_node_id": FAKE_HEAD_NODE_ID}
        config = {"cluster_name": "test", "max_workers": 4, "provider": provider, "auth": {}}
        config |= {"available_node_types": types, "head_node_type": "ray.head.default"}
        config |= {"file_mounts": {}, "cluster_synced_files": [], "idle_timeout_minutes": 5}
        for commands in (
            "initialization",
            "setup",
            "head_setup",
            "worker_setup",
            "head_start_ray",
            "worker_start_ray",
        ):
            config[f"{commands}_commands"] = []
        (self.temporary / "scaling.yaml").write_text(json.dumps(config))
        switches = {"RAY_FAKE_CLUSTER": "1", "RAY_enable_autoscaler_v2": str(version - 1)}
        # As the launchers set it.
        switches |= {"RAY_NODE_TYPE_NAME": "ray.head.default"} if version == 2 else {}
        switches |= dict.fromkeys(
            ("RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"), FAKE_HEAD_NODE_ID
        )
        self.head(switches, autoscaling_config=str(self.temporary / "scaling.yaml"))
        log = self.temporary / "ray/session_latest/logs/monitor.log"
        until(
            lambda: (
                log.exists()
                and ("Starting autoscaler" in log.read_text() or "Starting monitor" in log.read_text())
            )
        )

    def node(self, *wrapper, **asked):
        return self._node(
            {"gcs_address": self.address, "num_cpus": 1, "node_manager_port": 0} | asked, *wrapper
        )

    def _node(self, asked, *wrapper, environment=None):
        words = *wrapper, sys.executable, "-c", _NODE, json.dumps({"num_gpus": 0} | asked)
        node = self.start(*words, environment=environment, stdout=subprocess.PIPE)
        assert node.stdout.readline() == "up\n"
        return node

    def study(self, models=(NETWORK,), **sections):
        sections = {"search": {"trials": 9}, "explain": {"methods": ["kernel_shap"], "centres": 3}} | sections
        sections = {"splits": {"outer": 3, "inner": 2}} | sections
        shutil.copy(Path(__file__).with_name("probe_model.py"), self.folder)
        return write_study(self.folder, models=models, **sections)

    def run(self, *words, out="run", wrapper=(), fake_cards=False):
        """Starts `raysurv run` on the study."""
        out = out if "://" in str(out) else self.folder / out
        code = _FAKE_CARDS * fake_cards + _INTERRUPTIBLE + "from raysurv.cli import main; main()"
        words = "run", self.folder / "study.yaml", "--out", out, "--no-report", *words
        words += ("--address", self.address) if self.address else ()
        return self.start(
            *wrapper, sys.executable, "-c", code, *words, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )

    def hold(self, *phases):
        for phase in phases:
            (self.folder / f"hold-{phase}").touch()

    def held(self, run):
        """Where a worker of `run` has stopped."""
        until(lambda: (self.folder / "held").exists() or run.poll() is not None)
        assert run.poll() is None, run.communicate()
        return json.loads((self.folder / "held").read_text())

    def release(self):
        (self.folder / "held").unlink()

    def log(self):
        return pd.concat(
            pd.read_json(path, lines=True, dtype={"cards": str}) for path in self.folder.glob("*.log")
        )


def ended(run):
    """The exit status, what was printed, and the errors."""
    output, errors = run.communicate(timeout=400)
    return run.returncode, output, errors


def require_success(run):
    status, output, errors = ended(run)
    assert (status, errors) == (0, ""), errors
    return output


def require_same_tables(one, other, names=TABLES):
    from raysurv import open_run

    for name in names:
        tables = (open_run(run).table(name).drop(columns="seconds", errors="ignore") for run in (one, other))
        pd.testing.assert_frame_equal(*tables)
