"""Workers of a local Ray as forks of one process, which has imported torch and Ray's libraries for them all.

A run starts six workers or more, one after another, and each would spend over a second on its imports.
Ray runs this file in place of its own launcher, so at the top it imports only what is quick.
"""

import gc
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from select import select
from socketserver import ForkingMixIn, StreamRequestHandler, UnixStreamServer
from threading import Thread

_SOCKET = "forks"  # in the private home of Ray's processes
_SHARED = "ray.data", "ray.train.torch", "ray.tune", "raysurv.cluster.pool"


@contextmanager
def serving(home: str) -> Iterator[None]:
    """The process to fork. It ends with this one, and a terminal's Ctrl-C does not reach it."""
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd=home,
        env={"OMP_NUM_THREADS": "1", **os.environ, "PYTHONPATH": path},
        process_group=0,
    ) as server:
        try:
            yield
        finally:
            server.kill()


class _Server(ForkingMixIn, UnixStreamServer):
    request_queue_size, max_children = socket.SOMAXCONN, sys.maxsize

    def service_actions(self) -> None:
        if select([sys.stdin], [], [], 0)[0]:  # the parent is gone
            os._exit(0)


class _Worker(StreamRequestHandler):
    server: _Server

    def handle(self) -> None:
        """Does in the fork what Ray's launcher does in a new process."""
        from ray._private.utils import update_envs

        self.server.socket.close()
        os.setpgid(0, 0)  # Ray ends a worker by its group
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        folder, environment, words = json.loads(self.rfile.readline())
        parser = ArgumentParser(allow_abbrev=False)
        parser.add_argument("--serialized-runtime-env-context", dest="context", default="{}")
        parser.add_argument("--language")
        own, sys.argv = parser.parse_known_args(words)
        os.chdir(folder)
        os.environ.update(environment)
        update_envs(json.loads(own.context).get("env_vars"))
        Thread(target=self._end_with_launcher, daemon=True).start()
        runpy.run_path(sys.argv[0], run_name="__main__")

    def _end_with_launcher(self) -> None:
        self.connection.recv(1)
        os._exit(1)


def _serve() -> None:
    with _Server(_SOCKET, _Worker) as server:
        gc.disable()
        for name in _SHARED:
            import_module(name)
        gc.freeze()  # the collector would otherwise write to every shared page
        gc.enable()
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Ray takes a zombie for a live worker
        server.serve_forever()


def _launch() -> None:
    """Stands for the worker, for as long as that lives."""
    folder = os.getcwd()
    os.chdir(os.environ["HOME"])  # a socket's path must be short
    with socket.socket(socket.AF_UNIX) as connection:
        if connection.connect_ex(_SOCKET):  # the server was killed
            os.chdir(folder)
            os.execl(sys.executable, sys.executable, "-m", "ray._private.workers.setup_worker", *sys.argv[1:])
        connection.sendall(json.dumps([folder, dict(os.environ), sys.argv[1:]]).encode() + b"\n")
        connection.recv(1)


if __name__ == "__main__":
    _launch() if sys.argv[1:] else _serve()
