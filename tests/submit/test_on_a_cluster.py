"""Jobs on cluster/local.py: a real head and two more nodes, with token auth, and a real S3 server."""

import ipaddress
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pandas as pd
import psutil
import pytest
import requests
from object_store import free_ports
from studies import DEEPSURV, ROOT, documented, simulate, write_study

from raysurv.storage.folder import Folder
from raysurv.store.run_folder import open_run_folder

TOKEN = secrets.token_hex(16)
RAYSURV = [sys.executable, "-m", "raysurv"]

# Added to the docs' model: in a worker it says which raysurv it has, and waits for as long as `hold` exists.
HELD = """
def _held(self, settings, stack, build=GatedNetwork.__init__):
    from lab.gate import pass_gate
    pass_gate()
    build(self, settings, stack)

GatedNetwork.__init__ = _held
"""
GATE = """
import pathlib, sys, time, raysurv

def pass_gate():
    if "default_worker" in sys.argv[0]:
        pathlib.Path({folder!r}, "reached").write_text(raysurv.__file__)
        while pathlib.Path({folder!r}, "hold").exists():
            time.sleep(0.1)
"""


class Cluster:
    def __init__(self, process, address, variables):
        self.process, self.address, self.variables = process, address, variables

    def local(self, *words, status=0, **variables):
        ran = subprocess.run(
            [*RAYSURV, *words], env=self.variables | variables, capture_output=True, text=True, timeout=600
        )
        assert ran.returncode == status, ran.stdout + ran.stderr
        assert "Traceback" not in ran.stderr
        return ran.stdout + ran.stderr

    def __call__(self, *words, **options):
        return self.local(*words, "--address", self.address, **options)

    def get(self, path):
        return requests.get(self.address + path, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60)


def until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def name_in(output):
    return re.search(r"Submitted (\S+)\.", output)[1]


def running(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


@pytest.fixture(scope="module")
def cluster(s3, environment):
    variables, (port,) = environment(RAY_AUTH_TOKEN=TOKEN), free_ports(1)
    command = [sys.executable, ROOT / "cluster" / "local.py", f"--port={port}"]
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == f"Ready: --address http://127.0.0.1:{port}\n"
            yield Cluster(process, f"http://127.0.0.1:{port}", variables)
        finally:
            started = psutil.Process(process.pid).children(recursive=True)
            process.terminate()
    assert process.returncode == 0
    until(lambda: not running(started))


@pytest.fixture(scope="module")
def study(s3, tmp_path_factory):
    """The study here. Its folder is on the S3 server too, as `cohort`."""
    path = write_study(tmp_path_factory.mktemp("study"), models=[DEEPSURV, "coxnet"])
    for file in path.parent.iterdir():
        Folder.at(f"{s3}/submit/cohort").write(file.name, file.read_bytes())
    return path


@pytest.fixture(scope="module")
def finished(cluster, study, s3):
    """What `submit` printed. The shell's RAY_ADDRESS, which Ray's client would prefer, leads nowhere."""
    words = ["--out", f"{s3}/submit/run", "--set", f"cohort.root={s3}/submit/cohort"]
    return cluster("submit", study, *words, RAY_ADDRESS="no address")


def test_job_on_three_nodes_and_s3_gives_the_tables_of_a_local_run(cluster, study, finished, s3, tmp_path):
    cluster.local("run", study, "--out", tmp_path / "run", "--no-report")
    here, there = open_run_folder(tmp_path / "run"), open_run_folder(f"{s3}/submit/run")
    assert there.table_names() == here.table_names()
    assert {"splits", "trials", "choices", "predictions", "scores"} <= set(here.table_names())
    for name in here.table_names():
        pd.testing.assert_frame_equal(
            *(run.table(name).drop(columns="seconds", errors="ignore") for run in (here, there))
        )
    assert "Uploading raysurv, the study (" in finished
    assert "Harrell's C on the test rows" in finished

    job = cluster.get(f"/api/jobs/{name_in(finished)}").json()
    actors = cluster.get("/api/v0/actors?limit=1000").json()["data"]["result"]["result"]
    used = {actor["node_id"] for actor in actors if actor["job_id"] == job["job_id"]}
    assert len(used - {job["driver_node_id"], None}) == 2


def test_status_and_logs_tell_of_a_job_and_its_record_holds_no_secret(cluster, finished, s3):
    name = name_in(finished)
    assert re.search(rf"^{name} .* succeeded  {s3}/submit/run$", cluster("status"), re.M)
    assert cluster("status", name).endswith(f"Report: {s3}/submit/run/report.html\n")
    log = cluster("logs", name)
    assert "Harrell's C" in log
    assert log in finished
    for secret in (TOKEN, os.environ["AWS_SECRET_ACCESS_KEY"]):
        assert secret not in finished + cluster.get(f"/api/jobs/{name}").text


def test_fetched_run_reports_and_predicts(cluster, study, finished, tmp_path):
    run = tmp_path / "fetched"
    assert f"Report: {run}/report.html" in cluster("fetch", name_in(finished), "--out", run)
    (run / "report.html").unlink()
    cluster.local("report", run)
    assert "deepsurv" in (run / "report.html").read_text()
    layers = [f"--omics={name}={study.parent / name}.csv" for name in ("mrna", "mirna")]
    cluster.local(
        "predict", run, "--clinical", study.parent / "clinical.csv", *layers, "--out", tmp_path / "r.csv"
    )
    assert set(pd.read_csv(tmp_path / "r.csv").sample_id) == set(simulate()["clinical"].index)


def test_uploaded_study_with_an_own_model_is_left_stopped_resumed_and_explained(cluster, s3, tmp_path):
    folder, out = tmp_path / "laptop", f"{s3}/submit/uploaded"
    study = write_study(folder, models=["lab.model:Gated"], search={"trials": 2, "max_epochs": 9})
    (folder / "lab").mkdir()
    (folder / "lab" / "model.py").write_text(documented("own-model.md", "python") + HELD)
    (folder / "lab" / "gate.py").write_text(GATE.format(folder=str(tmp_path)))
    (tmp_path / "hold").touch()
    words = ["--out", out, "--upload-data", "--no-report"]

    name = name_in(cluster("submit", study, *words, "--detach"))
    moved = folder.rename(tmp_path / "moved")  # the nodes share this disk, but must not need to
    until(lambda: (tmp_path / "reached").exists() or cluster.get(f"/api/jobs/{name}").json()["end_time"])
    assert "  running  " in cluster("status", name), cluster("logs", name)
    assert "working_dir_files" in (tmp_path / "reached").read_text()

    follow = [*RAYSURV, "logs", name, "--follow", "--address", cluster.address]
    with subprocess.Popen(
        follow,
        env=cluster.variables,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # ignored if pytest is in the background
    ) as following:
        following.stdout.readline()
        following.send_signal(signal.SIGINT)
        assert f"{name} goes on." in following.stdout.read()
    assert following.returncode == 130
    assert "has not finished" in cluster("fetch", name, "--out", tmp_path / "early")

    assert "stopped" in cluster("stop", name)
    assert cluster("logs", name, "--follow", status=130).endswith(f"{name} stopped.\n")

    (tmp_path / "hold").unlink()
    explain = ["--set", "explain={methods: permutation, models: Gated, by: layer}"]
    cluster("submit", moved / "study.yaml", *words, *explain)
    run = open_run_folder(out)
    assert run.record["finished"]
    assert set(run.table("importance").model) == {"Gated", "best"}
    assert not run.folder.exists("report.html")


def test_jobs_exit_status_is_returned_and_users_text_stays_text(cluster, study, tmp_path):
    out = tmp_path / f'it\'s a "run"; $(touch {tmp_path.name}) `id` $HOME é'
    out.mkdir()
    (out / "thesis.docx").touch()
    output = cluster("submit", study, "--out", out, status=2)
    assert f"No data is uploaded: the cluster's head must see it from {study.parent}." in output
    assert f"{out} holds other files (thesis.docx)" in output
    assert output.endswith("failed with status 2.\n")


def test_plain_ray_job_submit_runs_a_study_on_s3(cluster, study, s3, tmp_path):
    run = ["raysurv", "run", f"{s3}/submit/cohort/study.yaml", "--out", f"{s3}/submit/plain"]
    words = ["job", "submit", "--address", cluster.address, "--submission-id", "plain", "--", *run]
    command = [
        shutil.which("ray", path=cluster.variables["PATH"]),
        *words,
        "--set",
        "models=[]",
        "--no-report",
    ]
    ran = subprocess.run(command, env=cluster.variables, capture_output=True, text=True, timeout=600)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert set(open_run_folder(f"{s3}/submit/plain").table("scores").model) == {"clinical_cox", "best"}
    assert "Give its URI" in cluster("fetch", "plain", "--out", tmp_path, status=2)


@pytest.mark.parametrize(
    ("words", "token", "says"),
    [
        (["status"], "", "There is no token for"),
        (["status"], "another", "refuses the token"),
        (["stop", "nobody"], TOKEN, 'has no job "nobody"'),
        (["logs", "../version"], TOKEN, 'has no job "../version"'),
    ],
    ids=["no token", "wrong token", "unknown job", "odd name"],
)
def test_mistake_exits_2_with_one_line(cluster, words, token, says):
    output = cluster(*words, status=2, RAY_AUTH_TOKEN=token)
    assert says in output
    assert output.count("\n") == 1


def test_local_cluster_listens_on_loopback_only(cluster):
    listening = set()
    for process in psutil.Process(cluster.process.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            listening |= {c.laddr for c in process.net_connections() if c.status == psutil.CONN_LISTEN}
    assert int(cluster.address.rpartition(":")[2]) in {address.port for address in listening}
    assert all(ipaddress.ip_address(address.ip.removeprefix("::ffff:")).is_loopback for address in listening)


def test_second_local_cluster_on_the_same_port_is_refused_and_harms_nothing(cluster):
    ran = subprocess.run(
        cluster.process.args, env=cluster.variables, capture_output=True, text=True, timeout=600
    )
    assert (ran.returncode, ran.stderr.count("\n")) == (1, 1)
    assert ran.stderr.endswith("Choose another --port.\n")
    assert cluster.get("/api/version").ok


def test_job_that_is_left_running_is_among_the_processes_that_the_cluster_must_end(cluster):
    """The fixture requires that all of them end."""
    headers, job = {"Authorization": f"Bearer {TOKEN}"}, {"entrypoint": "sleep 3600"}
    assert requests.post(f"{cluster.address}/api/jobs/", json=job, headers=headers, timeout=60).ok

    def sleeping():
        with suppress(psutil.NoSuchProcess):
            family = psutil.Process(cluster.process.pid).children(recursive=True)
            return ["sleep", "3600"] in [process.cmdline() for process in family]

    until(sleeping)
