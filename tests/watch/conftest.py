import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from time import monotonic, sleep

import pytest
from playwright.sync_api import sync_playwright
from tensorboard.backend.event_processing.data_provider import MultiplexerDataProvider
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.context import RequestContext
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.hparams import api_pb2, backend_context, list_session_groups


class Logs:
    """A local run's logs as TensorBoard's own readers see them."""

    def __init__(self, run):
        self.folder = str(run / "tensorboard")
        self.events = EventMultiplexer().AddRunsFromDirectory(self.folder)
        self.events.Reload()
        self.tags = {name: set(kinds["tensors"]) for name, kinds in self.events.Runs().items()}

    def points(self, run, tag):
        found = self.events.Tensors(run, tag) if tag in self.tags.get(run, ()) else []
        return [(point.step, point.tensor_proto.float_val[0]) for point in found]

    def last(self, run, tag):
        return self.points(run, tag)[-1][1]

    def hparams(self, sort_by="arm"):
        """Rows by name, with both parameters and metrics. Only the table's columns are in them."""
        provider = MultiplexerDataProvider(self.events, self.folder)
        context, call = backend_context.Context(TBContext(data_provider=provider)), RequestContext()
        request = api_pb2.ListSessionGroupsRequest(allowed_statuses=[api_pb2.STATUS_UNKNOWN], slice_size=1000)
        request.col_params.add(hparam=sort_by, order=api_pb2.ORDER_ASC)
        table = context.experiment_from_metadata(call, "", True, context.hparams_metadata(call, ""), None)
        columns = {column.name for column in table.hparam_infos}
        return {
            group.name: {
                k: v.string_value or v.number_value for k, v in group.hparams.items() if k in columns
            }
            | {metric.name.tag.removeprefix("summary/"): metric.value for metric in group.metric_values}
            for group in list_session_groups.Handler(call, context, "", request).run().session_groups
        }


@pytest.fixture(scope="session")
def logs_of():
    return Logs


@pytest.fixture(scope="session")
def soon():
    """Returns the first true result of a function, and fails if there is none for two minutes."""

    def wait(look):
        deadline = monotonic() + 120
        while not (found := look()):
            assert monotonic() < deadline
            sleep(0.2)
        return found

    return wait


@pytest.fixture(scope="session")
def served():
    """Runs a Python module that prints an address. Yields its process and the address."""

    @contextmanager
    def serve(*words, **environment):
        with subprocess.Popen(
            [sys.executable, "-m", *map(str, words), "--port", "0"],
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
        ) as process:
            try:
                yield (
                    process,
                    next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line))),
                )
            finally:
                process.terminate()

    return serve


@pytest.fixture
def page():
    """A browser's page, which must raise no error, open no dialog and ask only this machine for anything."""
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    problems, is_root = [], hasattr(os, "geteuid") and os.geteuid() == 0  # for whom Chromium has no sandbox
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-quic"], chromium_sandbox=not is_root
        )
        page = browser.new_page(viewport={"width": 1600, "height": 1200})
        page.set_default_timeout(120_000)
        for event in ("pageerror", "dialog"):
            page.on(event, lambda what: problems.append(what))
        local = re.compile(r"(blob:)?http://(127\.0\.0\.1|localhost):|data:")
        page.on("request", lambda request: local.match(request.url) or problems.append(request.url))
        yield page
        browser.close()
    assert problems == []
