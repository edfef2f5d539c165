"""cluster/slurm.sh with real Ray on loopback, and stand-ins for srun and scontrol."""

import json
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from studies import ROOT, write_study

from raysurv.store.run_folder import open_run_folder


@pytest.fixture
def sbatch(environment, tmp_path):
    """Runs the script as Slurm would on two nodes, and requires that it leaves nothing behind."""
    programs = {
        "srun": f'exec python {Path(__file__).with_name("srun.py")} "$@"',
        "scontrol": '[ "$*" = "show hostnames node[1-2]" ] && printf "localhost\\nsecond\\n"',
    }
    for name, text in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    slurm = {"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "node[1-2]", "SLURM_CPUS_PER_TASK": "1"}
    variables = environment(**slurm, SRUN_CALLS=str(tmp_path / "calls"))
    variables["PATH"] = f"{tmp_path}:{variables['PATH']}"

    def left():
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("SRUN_CALLS") == variables["SRUN_CALLS"]:
                    found.append(process)
        return found

    def run(*words, **more):
        command = [ROOT / "cluster" / "slurm.sh", *words]
        ran = subprocess.run(command, env=variables | more, capture_output=True, text=True, timeout=600)
        deadline = time.monotonic() + 60
        while left() and time.monotonic() < deadline:
            time.sleep(0.2)
        assert not left()
        return ran, [json.loads(line) for line in (tmp_path / "calls").read_text().splitlines()]

    return run


def test_study_runs_on_a_node_for_each_host_with_a_token_that_no_command_shows(sbatch, tmp_path):
    study = write_study(tmp_path / "my study", models=[])
    ran, calls = sbatch(study, "--out", tmp_path / "my run", "--no-report")
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert open_run_folder(tmp_path / "my run").record["finished"]
    assert [call["flags"][-1] for call in calls] == ["--nodelist=localhost", "--nodelist=second"]
    (token,) = {call["token"] for call in calls}
    assert len(token) == 64
    assert token not in ran.stdout + ran.stderr + str([call["command"] for call in calls])


def test_node_that_does_not_start_ends_the_job_with_a_message(sbatch, tmp_path):
    ran, _ = sbatch(write_study(tmp_path), "--out", tmp_path / "run", SRUN_DOWN="localhost")
    assert ran.returncode == 1
    assert ran.stderr.endswith("Ray did not start on all of localhost second. Its reason is above.\n")
