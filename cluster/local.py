"""A Ray cluster of several nodes on this machine, for trying `raysurv submit`. Ctrl-C ends it.

It listens on loopback only, contacts no outside address, and ends no process but its own.
"""

import argparse
import os
import signal
import site
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from time import sleep

# Read when Ray is imported. `ray start` refuses a second node that is held to loopback, hence this script.
os.environ |= {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "AWS_EC2_METADATA_DISABLED": "true",
    "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",  # jobs run `python`
}
os.environ.pop("RAY_ADDRESS", None)


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--workers", type=int, default=2, help="nodes besides the head")
    parser.add_argument("--cpus", type=int, default=1, help="of each worker; the head has none")
    parser.add_argument("--port", type=int, default=8265, help="of the dashboard and the Jobs API")
    return parser.parse_args()


def move_home(folder: Path) -> None:
    """A head asks the cloud metadata addresses where it is, unless its home holds a launcher's file."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    for credentials in (".aws", ".config"):
        (folder / credentials).symlink_to(Path.home() / credentials)
    os.environ |= {"PYTHONUSERBASE": site.getuserbase(), "HOME": str(folder), "RAY_TMPDIR": str(folder)}


def end(shutdown: Callable[[], None]) -> None:
    """A job's driver can outlive its node, so it is found first, among this process's descendants."""
    import psutil  # Ray brings it

    started = psutil.Process().children(recursive=True)
    try:
        shutdown()
    finally:
        for process in started:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def main() -> None:
    asked = options()
    try:
        socket.create_server(("127.0.0.1", asked.port)).close()
    except (OSError, OverflowError) as error:
        sys.exit(f"Cannot listen on port {asked.port} ({error}). Choose another --port.")

    from ray.autoscaler._private.auth_token import load_local_token
    from ray.cluster_utils import Cluster
    from ray.exceptions import AuthenticationError

    try:
        os.environ["RAY_AUTH_TOKEN"] = load_local_token()
    except AuthenticationError:
        sys.exit("There is no token. Make one with: ray get-auth-token --generate")
    # In /tmp, because the paths of Ray's sockets must be short.
    with TemporaryDirectory(prefix="raysurv-", dir="/tmp", ignore_cleanup_errors=True) as home:
        move_home(Path(home))
        cluster = Cluster()
        try:
            cluster.add_node(
                num_cpus=0,
                include_dashboard=True,
                dashboard_port=asked.port,
                dashboard_agent_listen_port=0,
                object_store_memory=2**30,
            )
            # In one folder, each would unpack a job's files over the others'.
            for node in range(asked.workers):
                cluster.add_node(num_cpus=asked.cpus, object_store_memory=2**30, temp_dir=f"{home}/{node}")
            for number in (signal.SIGTERM, signal.SIGHUP):  # after Ray has set its own handlers
                signal.signal(number, signal.default_int_handler)
            print(f"Ready: --address http://{cluster.webui_url}", flush=True)
            while True:
                sleep(60)
        except KeyboardInterrupt:
            pass
        finally:
            end(cluster.shutdown)


if __name__ == "__main__":
    main()
