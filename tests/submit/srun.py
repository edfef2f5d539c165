"""Stands in for Slurm's srun: notes the call, and runs the step on this machine.

`ray start` will not add a node while Ray is held to loopback. So a worker's options are read by that command's own
parser, and its node is started from them as `ray.cluster_utils` starts one.
"""

import json
import os
import signal
import sys
from itertools import takewhile

flags = list(takewhile(lambda word: word.startswith("--"), sys.argv[1:]))
command = sys.argv[1 + len(flags) :]
with open(os.environ["SRUN_CALLS"], "a") as calls:
    print(json.dumps({"flags": flags, "command": command, "token": os.environ["RAY_AUTH_TOKEN"]}), file=calls)

if f"--nodelist={os.environ.get('SRUN_DOWN')}" in flags:
    sys.exit("srun: error: the node is down")
if "--head" in command:
    os.execvp(command[0], command)
else:
    from ray._private.node import Node
    from ray._private.parameter import RayParams
    from ray.scripts.scripts import start

    assert command[:2] == ["ray", "start"]
    options = start.make_context("start", command[2:]).params
    kept = (
        "num_cpus",
        "num_gpus",
        "temp_dir",
        "min_worker_port",
        "max_worker_port",
        "dashboard_agent_listen_port",
    )
    node = Node(
        RayParams(gcs_address=options["address"], **{name: options[name] for name in kept}), head=False
    )
    while options["block"]:
        signal.pause()
