"""The columns and rows of TensorBoard's HPARAMS tab."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import starmap
from statistics import fmean
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.hparams import summary_v2 as hp

from raysurv.search.arms import Arm
from raysurv.watch.events import scalars

_METRICS = {"survival": "summary/validation_c", "pretrain": "summary/reconstruction_loss"}
_SPLITS = "summary/splits"


class Table:
    """A column for each parameter that some arm searches. It holds numbers or text: a mix would not sort."""

    def __init__(self, arms: Sequence[Arm]) -> None:
        values: dict[str, list[Any]] = defaultdict(list)
        searched = set()
        for arm in arms:
            for name, dimension in (arm.space | arm.pretrain_space).items():
                values[name] += dimension.grid()
                if len(dimension.grid()) > 1:
                    searched.add(name)
        named = {"arm": [arm.name for arm in arms], "stage": list(_METRICS)}
        self.domains = {
            name: hp.RealInterval(float(min(taken)), float(max(taken)))
            if all(type(value) in (int, float) for value in taken)
            else hp.Discrete(set(map(_text, taken)))
            for name, taken in ({name: values[name] for name in sorted(searched)} | named).items()
        }

    def columns(self) -> Event:
        tags = (*_METRICS.values(), _SPLITS)
        metrics = [hp.Metric(tag, display_name=tag.partition("/")[2]) for tag in tags]
        return Event(summary=hp.hparams_config_pb(starmap(hp.HParam, self.domains.items()), metrics))

    def row(self, run: str, config: Mapping[str, Any]) -> Event:
        """config: with its `arm` and `stage`."""
        values = {
            name: _text(config[name]) if domain.dtype is str else config[name]
            for name, domain in self.domains.items()
            if name in config
        }
        return Event(summary=hp.hparams_pb(values, trial_id=run))


def _text(value: object) -> str:
    return "all" if value is None else str(value)


def metrics(step: int, stage: str, scores: Sequence[float]) -> Event:
    """scores: one for each split. A pretraining score is minus a loss."""
    mean = fmean(scores) if stage == "survival" else -fmean(scores)
    return scalars(step, {_METRICS[stage]: mean, _SPLITS: len(scores)})
