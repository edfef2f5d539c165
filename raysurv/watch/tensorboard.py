"""TensorBoard logs: one run for each arm, stage and configuration, with a curve for each split."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from io import BytesIO
from math import isfinite
from statistics import fmean
from time import time, time_ns
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import summary_v2 as hparams
from tensorboard.summary.writer.record_writer import RecordWriter

from raysurv.nn.loop import Curve
from raysurv.splits.folds import label
from raysurv.store.folder import Folder

_METRICS = {"survival": "summary/validation_c", "pretrain": "summary/reconstruction_loss"}


class Board:
    """parameters: the names of all that any arm varies, which become the columns of HPARAMS."""

    def __init__(self, folder: Folder, parameters: Iterable[str]) -> None:
        self.folder, self.file = folder, f"events.out.tfevents.{time_ns()}.raysurv"
        self.shown: dict[tuple[str, int], int] = defaultdict(int)
        self.scores: dict[str, dict[int, float]] = defaultdict(dict)
        self.begun: set[str] = set()
        self.columns = list(dict.fromkeys(parameters))
        experiment = hparams.hparams_config_pb(
            [hparams.HParam(name) for name in ("arm", "stage", *self.columns)],
            [hparams.Metric(tag, display_name=tag.partition("/")[2]) for tag in _METRICS.values()],
        )
        self._write(".", [Event(summary=experiment)])

    def trial(
        self,
        arm: str,
        stage: str,
        name: str,
        config: Mapping[str, Any],
        split: int,
        curve: Curve,
        score: float,
    ) -> None:
        """Extends a configuration's curves. Its HPARAMS entry is its mean score over the splits so far."""
        run, sign = f"{arm}/{stage}/{name}", 1 if stage == "survival" else -1
        events = self._points(run, split, curve, _METRICS[stage].partition("/")[2], sign)
        if run not in self.begun:
            values = {
                key: "all" if config[key] is None else config[key] for key in self.columns if key in config
            }
            events.append(
                Event(summary=hparams.hparams_pb({"arm": arm, "stage": stage} | values, trial_id=run))
            )
        if isfinite(score):
            self.scores[run][split] = sign * score
            events.append(
                _scalars(len(self.scores[run]), {_METRICS[stage]: fmean(self.scores[run].values())})
            )
        self._write(run, events)

    def refit(self, arm: str, stage: int, split: int, curve: Curve) -> None:
        run = f"{arm}/refit/stage-{stage}"
        self._write(run, self._points(run, split, curve, "", 1))

    def _points(self, run: str, split: int, curve: Curve, metric: str, sign: int) -> list[Event]:
        series = {
            "training_loss": curve.losses,
            metric: [sign * score for score in curve.concordances or curve.scores],
        }
        series["selection_score"] = curve.scores if curve.concordances else []
        events = [
            _scalars(epoch, {f"{tag}/{label(split)}": values[i] for tag, values in series.items() if values})
            for i, epoch in enumerate(curve.epochs)
            if epoch > self.shown[run, split]
        ]
        self.shown[run, split] = max([self.shown[run, split], *curve.epochs])
        return events

    def _write(self, run: str, events: list[Event]) -> None:
        data = BytesIO()
        writer = RecordWriter(data)
        for event in events if run in self.begun else [Event(file_version="brain.Event:2"), *events]:
            event.wall_time = time()
            writer.write(event.SerializeToString())
        self.begun.add(run)
        self.folder.append(f"{run}/{self.file}", data.getvalue())


def _scalars(step: int, values: Mapping[str, float]) -> Event:
    summary = Summary(value=[Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()])
    return Event(step=step, summary=summary)
