"""The manual's commands and links."""

import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import pandas as pd
import pytest
from machines import Machines, until
from object_store import free_ports
from studies import ROOT, simulate
from typer.main import get_command

from raysurv.cli import app

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def commands(page):
    """The words after `raysurv` in each command of a page's shell blocks. Optional parts count as given."""
    for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL):
        for line in block.replace("\\\n", " ").splitlines():
            if found := re.search(r"(?:^|-- )raysurv (.*)", line):
                yield shlex.split(re.sub(r"\[(--[^]]*)\](\.\.\.)?", r"\1", found[1]), comments=True)


@pytest.mark.parametrize("words", [words for page in PAGES for words in commands(page)], ids=" ".join)
def test_documented_command_is_one_that_the_command_line_accepts(words):
    context = get_command(app).commands[words[0]].make_context(words[0], words[1:])
    assert context.args == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    for file, heading in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if heading:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert heading in {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_readme_leads_from_a_portals_files_to_a_report_and_predictions(tmp_path):
    tables = simulate(120)
    clinical = tables["clinical"].rename(columns={"time": "OS_MONTHS", "event": "OS_STATUS", "age": "AGE"})
    clinical["OS_STATUS"] = clinical.OS_STATUS.map({0: "0:LIVING", 1: "1:DECEASED"})
    clinical, genes = clinical.rename_axis("PATIENT_ID"), tables["mrna"].T.rename_axis("Hugo_Symbol")
    clinical[:100].to_csv(tmp_path / "clinical.tsv", sep="\t")
    clinical[100:][["AGE", "stage"]].to_csv(tmp_path / "new.tsv", sep="\t")
    genes.iloc[:, :100].to_csv(tmp_path / "expression.tsv", sep="\t")
    genes.iloc[:, 100:].to_csv(tmp_path / "new_expression.tsv", sep="\t")
    with Machines(tmp_path) as machine:
        for words in commands(ROOT / "README.md"):
            command = [sys.executable, "-m", "raysurv", *words]
            if words[0] == "board":
                (port,) = free_ports(1)
                machine.start(*command, "--port", str(port), cwd=tmp_path)
                until(lambda port=port: _listens(port))
                assert b"auto" in until(lambda port=port: _runs(port))
            elif words[0] != "submit":  # which has tests of its own
                subprocess.run(command, cwd=tmp_path, env=machine.environment, check=True)
    assert "g0" in Path(tmp_path, "runs/first/report.html").read_text()
    risks = pd.read_csv(tmp_path / "risks.csv", index_col="sample_id").risk
    assert risks.corr(tables["clinical"].time[100:], method="spearman") < -0.3


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _runs(port):
    with urlopen(f"http://127.0.0.1:{port}/data/runs") as answer:
        return b"auto" in (text := answer.read()) and text
