"""The columns and rows of TensorBoard's HPARAMS tab."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.hparams import summary_v2 as hp

from raysurv.search.arms import Arm
from raysurv.watch.events import scalars

_METRICS = {"survival": "summary/validation_c", "pretrain": "summary/reconstruction_loss"}
_SPLITS = "summary/splits"


class Table:
    """A column for each parameter that takes several values. It holds numbers or text: a mix would not sort."""

    def __init__(self, arms: Sequence[Arm]) -> None:
        values: dict[str, set[Any]] = defaultdict(set)
        for arm in arms:
            for name, dimension in (arm.space | arm.pretrain_space).items():
                values[name].update(dimension.grid())
        self.numeric = {
            name: all(type(value) in (int, float) for value in taken)
            for name, taken in values.items()
            if len(taken) > 1
        }

    def columns(self) -> Event:
        metrics = [
            hp.Metric(tag, display_name=tag.partition("/")[2]) for tag in (*_METRICS.values(), _SPLITS)
        ]
        columns = [hp.HParam(name) for name in ("arm", "stage", *self.numeric)]
        return Event(summary=hp.hparams_config_pb(columns, metrics))

    def row(self, run: str, arm: str, stage: str, config: Mapping[str, Any]) -> Event:
        values = {
            name: config[name] if numeric else "all" if config[name] is None else str(config[name])
            for name, numeric in self.numeric.items()
            if name in config
        }
        return Event(summary=hp.hparams_pb({"arm": arm, "stage": stage} | values, trial_id=run))


def metrics(step: int, stage: str, scores: Sequence[float]) -> Event:
    """scores: one for each split. A pretraining score is minus a loss."""
    mean = fmean(scores) if stage == "survival" else -fmean(scores)
    return scalars(step, {_METRICS[stage]: mean, _SPLITS: len(scores)})
