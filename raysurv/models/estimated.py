"""Models that are estimated one at a time, outside the stacked engine."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Self

import numpy as np
import torch

from raysurv.models.base import Footprint, Model
from raysurv.nn.batches import Feed
from raysurv.nn.concordance import concordance
from raysurv.nn.loop import Curve, Outcome, Pack
from raysurv.nn.rows import Layout, Rows
from raysurv.nn.stack import Known, Weights


@dataclass(frozen=True, kw_only=True)
class Estimated(Model):
    @abstractmethod
    def estimate(self, train: Rows, seed: int) -> Weights:
        """The fitted model as named arrays, which is how it is saved."""

    @classmethod
    def estimate_all(cls, settings: Sequence[Self], train: Rows, seed: int) -> Iterable[Weights]:
        """For members that share their rows. A model overrides this to share work among them."""
        return (model.estimate(train, seed) for model in settings)

    @classmethod
    def fit(cls, settings: Sequence[Self], pack: Pack) -> list[Outcome]:
        outcomes = []
        for _, run in groupby(zip(settings, pack.members, strict=True), lambda pair: id(pair[1].train)):
            models, (member, *_) = zip(*run, strict=True)
            estimates = cls.estimate_all(models, member.train, member.seed)
            for model, estimate in zip(models, estimates, strict=True):
                weights = estimate | model.learn(member.train)
                risks = [model.risk(weights, member.valid, "cpu")] if member.valid else []
                outcomes.append(Outcome(held_out_curve(model, [1], risks, member.valid, weights), weights))
        return outcomes


@dataclass(frozen=True, kw_only=True)
class Linear(Estimated):
    """Its weights are the `coefficients` of all blocks side by side."""

    def risk(self, weights: Weights, rows: Rows, device: str) -> np.ndarray:
        parts = np.split(weights["coefficients"], np.cumsum([*rows.layout.widths.values()])[:-1])
        return np.sum([own @ block for own, block in zip(parts, rows.blocks.values(), strict=True)], axis=0)

    def footprint(self, layout: Layout, rows: int) -> Footprint:
        """Members take turns and share work, so a pack holds little but their coefficients."""
        features = sum(layout.widths.values())
        return Footprint(memory=8 * (features + rows), work=2e3 * rows * features)


def survival_outcome(rows: Rows) -> np.ndarray:
    """The outcome as scikit-survival takes it."""
    return np.rec.fromarrays([rows.event, rows.time], dtype=[("event", bool), ("time", float)])


def held_out_curve(
    model: Model, epochs: list[int], risks: Sequence[np.ndarray], valid: Rows | None, known: Weights
) -> Curve:
    """From the held-out rows' risks at each of `epochs`."""
    if valid is None:
        return Curve(epochs)
    feed = Feed([replace(valid, blocks={})], "efron", torch.device("cpu"))
    risk = torch.from_numpy(np.stack(risks)[:, feed.order[0]]).double().contiguous()
    concordances = concordance(risk, feed.whole.sets).tolist()
    if model.select == "c_index":
        return Curve(epochs, [], concordances)
    scores = model.criterion([model] * len(risk), Known([known] * len(risk), "cpu"), risk, feed.whole)
    return Curve(epochs, [], scores.tolist(), concordances)
