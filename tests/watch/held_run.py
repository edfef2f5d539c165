"""usage: held_run.py PORT WORDS...

A raysurv command on a Ray head of its own, with metrics at PORT. It waits at its first refit until stdin closes.
"""

import sys

import ray

from raysurv.cli import app
from raysurv.watch.watcher import Watcher


def held(*arguments, refit=Watcher.refit):
    refit(*arguments)
    sys.stdin.read()


Watcher.refit = held
ray.init(
    "local",
    num_cpus=2,
    num_gpus=0,
    include_dashboard=False,
    log_to_driver=False,
    _metrics_export_port=int(sys.argv[1]),
)
app(sys.argv[2:])
