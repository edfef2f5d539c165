"""What TensorBoard's own readers find in the logs of a whole run."""

import json
import subprocess
import sys

import pandas as pd
import pytest
from studies import AUTOSURV, DEEPSURV, EWAS, write_study
from tensorboard.backend.event_processing.data_provider import MultiplexerDataProvider
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.context import RequestContext
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.hparams import api_pb2, backend_context, list_session_groups


def table(run, name):
    return pd.read_parquet(run / "tables" / f"{name}.parquet")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layout")
    words = ["run", write_study(folder, models=[DEEPSURV, AUTOSURV, EWAS]), "--out", folder / "run"]
    subprocess.run([sys.executable, "-m", "raysurv", *words, "--address", "local", "--no-report"], check=True)
    return folder / "run"


def test_tensorboard_has_curves_and_a_filled_hparams_table(run):
    events = EventMultiplexer().AddRunsFromDirectory(str(run / "tensorboard"))
    events.Reload()
    winner = (
        table(run, "trials")
        .query("model == 'autosurv' and stage == 'survival' and split == 0 and chosen")
        .iloc[0]
    )
    curve = events.Tensors(f"autosurv/survival/{winner.trial}", "validation_c/split-0")
    values = {point.step: point.tensor_proto.float_val[0] for point in curve}
    assert values[winner.epoch] == pytest.approx(winner.validation_score)
    assert {name.split("/")[1] for name in events.Runs() if name.startswith("ewas/")} == {
        "pretrain",
        "survival",
        "refit",
    }

    context = backend_context.Context(
        TBContext(data_provider=MultiplexerDataProvider(events, str(run / "tensorboard")))
    )
    request = api_pb2.ListSessionGroupsRequest(allowed_statuses=[api_pb2.STATUS_UNKNOWN], slice_size=1000)
    groups = list_session_groups.Handler(RequestContext(), context, "", request).run().session_groups
    (row,) = (group for group in groups if group.name == f"autosurv/survival/{winner.trial}")
    same = table(run, "trials").query("model == 'autosurv' and trial == @winner.trial")
    assert row.hparams["lr"].number_value == json.loads(winner.config)["lr"]
    means = {metric.name.tag: metric.value for metric in row.metric_values}
    assert means["summary/validation_c"] == pytest.approx(same.validation_score.mean())
