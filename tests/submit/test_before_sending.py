"""What is checked and packed on the user's machine, and what a wrong address gives."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from zipfile import ZipFile

import pytest
from studies import AUTOSURV, DEEPSURV, EWAS, ROOT, documented, folds_table, simulate, write_study

from raysurv.errors import UserError
from raysurv.plan import make_plan
from raysurv.study.files import file_names
from raysurv.study.load import load_study
from raysurv.submit import check, jobs, reach
from raysurv.submit.code import model_files
from raysurv.submit.inputs import Inputs
from raysurv.submit.package import write_package
from raysurv.submit.send import send


def refusal(study, out="/shared/run", upload_data=False):
    """The address is refused last, so any other message comes from before the cluster is asked."""
    with pytest.raises(UserError) as raised:
        send(study, "nowhere", out, [], print, upload_data=upload_data, read_data=True)
    return str(raised.value)


def packed(folder, inputs):
    write_package(folder / "job.zip", inputs, {})
    with ZipFile(folder / "job.zip") as archive:
        archive.extractall(folder / "job")
    return {file.name for file in (folder / "job").rglob("*") if file.is_file()}


@pytest.fixture
def scattered(tmp_path):
    """A study with every kind of file, named in every kind of way, among files that it does not name."""
    tables, folder = simulate(), tmp_path / "lab" / "study"
    path = write_study(
        folder,
        tables | {"folds": folds_table(tables["clinical"].index), "other": tables["clinical"]},
        cohort={
            "clinical": "../book.xlsx#Patients",
            "omics": {"mrna": str(tmp_path / "mrna.csv"), "mirna": "empty/../mirna.csv"},
            "id_map": "ids.tsv",
            "annotation": "sites.csv",
        },
        splits={"file": "folds.csv"},
        explain={"gene_sets": "more.gmt"},
        external={"other": {"clinical": "other.csv", "time_unit": "months", "omics": {"mrna": "new.csv"}}},
    )
    tables["clinical"].to_excel(folder.parent / "book.xlsx", sheet_name="Patients")
    for name in ("other", "new"):
        tables["clinical" if name == "other" else "mrna"].rename(index="x{}".format).to_csv(
            folder / f"{name}.csv"
        )
    (folder / "mrna.csv").rename(tmp_path / "mrna.csv")
    (folder / "empty").mkdir()
    (folder / "ids.tsv").write_text("id\tsymbol\ng0\tg0\n")
    (folder / "sites.csv").write_text("id,island,gene\ng0,one,g0\n")
    (folder / "more.gmt").write_text("set\t\tg1\tg2\n")
    (folder / "names_and_addresses.csv").write_text("private")
    return load_study(path)


def test_no_data_is_packed_unless_asked(scattered, tmp_path):
    assert packed(tmp_path, Inputs.shared(scattered)) == {"study.yaml"}
    assert load_study(tmp_path / "job" / "study.yaml") == scattered


def test_upload_holds_the_named_files_only_and_reads_as_they_did(scattered, tmp_path):
    assert packed(tmp_path, Inputs.uploaded(scattered)) == {
        *("study.yaml", "book.xlsx", "mrna.csv", "mirna.csv", "sets.gmt", "ids.tsv", "sites.csv"),
        *("folds.csv", "more.gmt", "other.csv", "new.csv"),
    }
    before = make_plan(scattered).input_hashes()
    assert set(file_names(scattered)) == {*before, "more.gmt"}
    (tmp_path / "lab").rename(tmp_path / "gone")
    (tmp_path / "mrna.csv").unlink()
    before["../../mrna.csv"] = before.pop(str(tmp_path / "mrna.csv"))
    assert make_plan(load_study(tmp_path / "job" / "study.yaml")).input_hashes() == before


def test_same_files_give_the_same_upload(scattered, tmp_path):
    write_package(tmp_path / "first.zip", Inputs.uploaded(scattered), {})
    os.utime(tmp_path / "mrna.csv", (1e9, 1e9))
    write_package(tmp_path / "second.zip", Inputs.uploaded(scattered), {})
    assert (tmp_path / "first.zip").read_bytes() == (tmp_path / "second.zip").read_bytes()


def test_oversized_upload_names_the_limit_and_a_remedy(tmp_path):
    study = load_study(write_study(tmp_path))
    (tmp_path / "mrna.csv").write_bytes(os.urandom(101 << 20))
    message = refusal(study, upload_data=True)
    assert "limit of 100 MiB" in message
    assert "mrna.csv has 101 MiB" in message
    assert "--set cohort.root=URI" in message


def test_own_model_brings_what_it_imports_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    files = {
        "my_lab/__init__.py": "",
        "my_lab/model.py": "from . import sizes\nimport numpy, json\n" + documented("own-model.md", "python"),
        "my_lab/sizes.py": "def later():\n    from my_tools import thing\n    import not_installed\n",
        "my_tools.py": "import my_lab.sizes\n",
    }
    for name, text in (files | {"my_lab/unused.py": "", "my_lab/patients.csv": "", "keys.py": ""}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    study = load_study(write_study(tmp_path, models=["my_lab.model:Gated", DEEPSURV]))
    assert model_files(study) == {name: tmp_path / name for name in files}


@pytest.mark.parametrize(
    ("override", "says"),
    [
        ("cohort.event=status", 'no column "status"'),
        ("cohort.gene_sets=absent.gmt", "absent.gmt: there is no file"),
        ("cohort.root=s3://key:hunter2@bucket/cohort", "cohort.root holds a password"),
        ("cohort.clinical=abfs://box@lab/clinical.csv?sv=1&sig=hunter2", "clinical.csv holds a password"),
    ],
)
def test_mistake_is_found_before_the_cluster_is_asked(tmp_path, override, says):
    message = refusal(load_study(write_study(tmp_path), [override]))
    assert says in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("out", "says"), [("runs/first", "an absolute path"), ("s3://key:hunter2@bucket/run", "holds a password")]
)
def test_run_folder_must_outlive_the_job_and_hold_no_password(tmp_path, out, says):
    message = refusal(load_study(write_study(tmp_path)), out)
    assert says in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("override", "says"),
    [
        ("models.0.model=deepsurf", 'Did you mean "deepsurv"'),
        ("models.0.space.dropuot=0.1", 'Did you mean "dropout"'),
        ("models.0.omics=protein", 'no layer "protein"'),
        ("explain.models=coxnet", 'no arm "coxnet"'),
        ("seed=1", "--address nowhere is not a URL"),
    ],
)
def test_models_are_checked_even_if_the_data_is_out_of_reach(tmp_path, capsys, override, says):
    path = write_study(
        tmp_path, models=[DEEPSURV, AUTOSURV, EWAS], cohort={"root": str(tmp_path / "on/cluster")}
    )
    assert says in refusal(load_study(path, [override]))
    assert ("but not its data or splits" in capsys.readouterr().out) == (override == "seed=1")


@pytest.mark.parametrize("job", sorted(path.name for path in (ROOT / "jobs").glob("*.yaml")))
def test_papers_job_passes_the_check_without_its_data(job, tmp_path):
    study = load_study(ROOT / "jobs" / job, [f"cohort.root={tmp_path / 'absent'}"])
    assert refusal(study).startswith("--address nowhere")


def test_store_that_is_closed_or_silent_is_not_checked_but_an_absent_file_is_a_mistake(
    s3, tmp_path, monkeypatch
):
    path = write_study(tmp_path)
    with pytest.raises(UserError, match=r"there is no file at s3://bucket/submit/absent/"):
        check.check_data(load_study(path, [f"cohort.root={s3}/submit/absent"]))

    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert "cannot be reached from here" in check.check_data(load_study(path, [f"cohort.root={s3}/submit"]))

    monkeypatch.setattr(reach, "PATIENCE", 3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        root = f"{s3}/submit?scheme=http&endpoint_override=127.0.0.1:{silent.getsockname()[1]}"
        assert "cannot be reached from here" in check.check_data(load_study(path, [f"cohort.root={root}"]))


@contextmanager
def answering(text):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(text.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def token(monkeypatch):
    from ray._raylet import AuthenticationTokenLoader

    monkeypatch.setenv("RAY_AUTH_TOKEN", "token")
    yield AuthenticationTokenLoader.instance().reset_cache()
    AuthenticationTokenLoader.instance().reset_cache()


def test_closed_port_exits_2_with_one_line(environment):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}"
        command = [sys.executable, "-m", "raysurv", "status", "--address", address]
        ran = subprocess.run(command, env=environment(RAY_AUTH_TOKEN="token"), capture_output=True, text=True)
    assert (ran.returncode, ran.stderr.count("\n")) == (2, 1)
    assert ran.stderr.startswith(f"No Ray cluster answers at {address}.")


@pytest.mark.usefixtures("token")
def test_silent_server_another_server_and_another_ray_are_each_named(monkeypatch, tmp_path):
    with answering("<html>") as address, pytest.raises(UserError, match="but not as Ray's Jobs API"):
        jobs.Jobs(address)
    with (
        answering(json.dumps({"ray_version": "2.40.0"})) as address,
        pytest.raises(UserError, match=r"Ray 2\.40"),
    ):
        jobs.Jobs(address).start(["run"], tmp_path / "job.zip", "/run")
    monkeypatch.setattr(jobs, "PATIENCE", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(UserError, match="No Ray cluster"):
        jobs.Jobs(f"http://127.0.0.1:{silent.getsockname()[1]}")
