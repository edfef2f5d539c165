"""`raysurv board`."""

import signal
import socket
from urllib.parse import urlsplit

import psutil
import pytest
from finished import command
from studies import DEEPSURV, write_study

from raysurv.errors import UserError
from raysurv.nn.loop import Curve
from raysurv.plan import make_plan
from raysurv.search.trials import Trial
from raysurv.storage.folder import Folder
from raysurv.store.run_folder import claim
from raysurv.study.load import load_study
from raysurv.watch.mirror import Mirror
from raysurv.watch.watcher import Watcher

pytestmark = pytest.mark.filterwarnings("ignore:html5lib:DeprecationWarning")  # TensorBoard's, on import


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    return make_plan(load_study(write_study(tmp_path_factory.mktemp("study"), models=[DEEPSURV])))


def begun(plan, location):
    return claim(location, plan.study, plan.input_hashes(), overwrite=False)


def test_run_on_s3_is_shown_as_it_grows_and_nothing_is_left_behind(plan, s3, served, page, soon, tmp_path):
    arm, uri = plan.arms[0], f"{s3}/board/run"
    with (
        begun(plan, uri) as run,
        Watcher(plan.arms, run) as watcher,
        served("raysurv", "board", uri, TMPDIR=str(tmp_path)) as (process, address),
    ):
        card = page.locator("scalar-card", has_text="best_validation_c")
        for budget, score in ((1, 0.625), (2, 0.8125)):
            trial = Trial("survival", "a", arm.typical, budget, budget, "stopped", score, validation_c=score)
            watcher.trial(arm, 0, trial, Curve([1, 2][:budget], [], [0.625, 0.8125][:budget]))
            asked = {"run": arm.name, "tag": "1-study/best_validation_c"}
            scalars = f"{address}data/plugin/scalars/scalars"
            soon(lambda s=score, u=scalars, a=asked: f"{s}]" in page.request.get(u, params=a).text())
            page.goto(address)
            card.get_by_text(str(score)).first.wait_for()
        assert page.evaluate("JSON.parse(localStorage._tb_global_settings).autoReload")
        assert page.locator(".scalars-smoothing input[type=number]").input_value() == "0"

        board = psutil.Process(process.pid)
        listening = {c.laddr for c in board.net_connections() if c.status == psutil.CONN_LISTEN}
        assert (listening, board.children()) == ({("127.0.0.1", urlsplit(address).port)}, [])
        assert list(tmp_path.glob("*/deepsurv/survival/a/events*"))
        page.goto("about:blank")
        process.send_signal(signal.SIGTERM)
        assert (process.wait(120), process.stdout.read(), list(tmp_path.iterdir())) == (0, "", [])


def test_ctrl_c_ends_it_quietly_even_before_the_run_has_logs(plan, served, tmp_path):
    with begun(plan, tmp_path), served("raysurv", "board", tmp_path) as (process, _):
        process.send_signal(signal.SIGINT)
        assert (process.wait(120), process.stdout.read()) == (0, "")


def test_folder_that_is_no_run_is_refused(tmp_path):
    with pytest.raises(UserError, match="is not a run"):
        command("board", tmp_path)


def test_port_that_is_taken_is_named(plan, tmp_path):
    with begun(plan, tmp_path), socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(UserError, match=rf"port {port} \(Address already in use\). Give another --port"):
            command("board", tmp_path, "--port", port)


def test_copy_follows_growth_replacement_and_removal_and_outlasts_an_outage(tmp_path, monkeypatch):
    source, copy, warnings = Folder.at(tmp_path / "source"), tmp_path / "copy", []
    mirror = Mirror(source, copy, warnings.append)
    for name in ("grows", "replaced", "a/goes"):
        source.write(name, b"one")
    mirror.update()
    with (copy / "grows").open("rb") as held:  # as TensorBoard holds it
        source.write("grows", b"one, two")
        source.write("replaced", b"another")
        source.remove("a")
        with monkeypatch.context() as outage:
            outage.setattr(Folder, "read", lambda *_: open(tmp_path / "away"))  # noqa: SIM115
            mirror.update()
            mirror.update()
        mirror.update()
        assert held.read() == b"one, two"
    assert {path.name: path.read_text() for path in copy.rglob("*") if path.is_file()} == {
        "grows": "one, two",
        "replaced": "another",
    }
    assert [text.endswith("Trying again.") for text in warnings] == [True]
