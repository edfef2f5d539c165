"""raysurv as a process of its own."""

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from itertools import dropwhile, takewhile

import pandas as pd
import psutil
import pytest
from inline import Inline
from studies import DEEPSURV, write_study

from raysurv.errors import UserError
from raysurv.examples.write import write_example
from raysurv.plan import make_plan
from raysurv.study.load import load_study

COMMAND = [sys.executable, "-m", "raysurv"]


def test_help_imports_no_large_library():
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "ray", "pandas", "numpy"}


def test_models_need_only_torch_and_numpy():
    code = "import sys, raysurv.models.registry; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert "torch" in imported
    assert not {"ray", "pandas", "scipy", "pydantic", "pyarrow"} & set(imported)


def test_mistake_exits_2_with_one_line_and_writes_nothing(tmp_path):
    words = ["run", write_study(tmp_path), "--out", tmp_path / "run", "--set", "cohort.event=status"]
    ran = subprocess.run([*COMMAND, *words], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr.count("\n")) == (2, 1)
    assert ran.stderr.startswith('clinical.csv: there is no column "status"')
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("name", "rows", "says"),
    [("breast", 198, "Real"), ("multiomics", 300, "Simulated"), ("methylation", 240, "Simulated")],
)
def test_example_is_ready_to_run_and_says_what_it_is(tmp_path, name, rows, says):
    assert write_example(name, tmp_path).startswith(says)
    assert len(make_plan(load_study(tmp_path / "study.yaml")).cohort) == rows


@pytest.mark.parametrize(("name", "layer"), [("multiomics", "mrna"), ("methylation", "methylation")])
def test_simulated_example_has_its_signal_where_it_says(tmp_path, name, layer):
    write_example(name, tmp_path)
    cohort = make_plan(load_study(tmp_path / "study.yaml")).cohort
    found = cohort.layers[layer]
    link = pd.DataFrame(found.values[found.row]).corrwith(pd.Series(cohort.time))
    assert set(link.nsmallest(20).index) == set(range(20))


def test_example_replaces_no_edited_file(tmp_path):
    (tmp_path / "study.yaml").write_text("mine")
    with pytest.raises(UserError, match=r"study\.yaml exists"):
        write_example("multiomics", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_killed_run_resumes_quietly_to_the_same_choices_and_repeats_no_pack(tmp_path):
    model = DEEPSURV | {"space": {"epochs": 150, "layers": [1, 2]}}
    study, packs = write_study(tmp_path, models=[model], search={"trials": 9}), tmp_path / "run/cache/packs"
    command = [*COMMAND, "run", study, "--out", tmp_path / "run"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as first:
        while len(list(packs.glob("*.json"))) < 3:
            assert first.poll() is None
            time.sleep(0.02)
        children = psutil.Process(first.pid).children(recursive=True)
        first.kill()
    for child in children:  # the whole machine goes down, as it were
        with suppress(psutil.NoSuchProcess):
            child.kill()
    psutil.wait_procs(children, timeout=1)
    written = {path: path.stat().st_mtime_ns for path in packs.glob("*.json")}

    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as second:
        lines = dropwhile(lambda line: line != "Starting Ray\n", second.stdout)
        searching = list(takewhile(lambda line: not line.startswith("Refitting"), lines))
        assert {path: path.stat().st_mtime_ns for path in written} == written
        done = len(list(packs.glob("*.json")))
        _, errors = second.communicate()
    assert (second.returncode, errors) == (0, "")
    assert {line.split()[0].strip(":") for line in searching} == {"Starting", "Searching"}

    straight = Inline(make_plan(load_study(study)), tmp_path / "straight")
    expected = {key: selection.score for key, selection in straight.search().items()}
    choices = pd.read_parquet(tmp_path / "run/tables/choices.parquet").query("model != 'best'")
    assert choices.set_index(["model", "split"]).validation_score.to_dict() == pytest.approx(expected)
    assert len(written) < done == len(straight.packs)


def _can_isolate():
    tools = all(map(shutil.which, ["unshare", "strace", "ip"]))
    return tools and subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode == 0


@pytest.mark.skipif(not _can_isolate(), reason="needs strace and the right to make a network namespace")
def test_own_ray_listens_on_loopback_calls_no_outside_address_and_leaves_home_alone(tmp_path):
    """Traced with none of Ray's switches set, in a namespace that has only loopback."""
    (tmp_path / "home").mkdir()
    environment = {
        key: value for key, value in os.environ.items() if not key.startswith(("RAY_", "AWS_", "GLOO_"))
    }
    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=bind,connect,sendto,sendmsg,sendmmsg",
        "-o",
        tmp_path / "trace",
    ]
    isolated = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    run = [*COMMAND, "run", write_study(tmp_path, cohort={"covariates": []}), "--out", tmp_path / "run"]
    subprocess.run([*isolated, *trace, *run], check=True, env=environment | {"HOME": str(tmp_path / "home")})
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', (tmp_path / "trace").read_text()))
    assert "127.0.0.1" in addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert list((tmp_path / "home").iterdir()) == []
