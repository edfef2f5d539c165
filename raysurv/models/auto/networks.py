"""Small networks that learn what the regression leaves over, and are kept only if held-out rows agree."""

from dataclasses import replace

import numpy as np

from raysurv.keys import seed_for
from raysurv.models.estimated import held_out_curve
from raysurv.models.networks.deepsurv import DeepSurv
from raysurv.nn.combined import OffsetRows
from raysurv.nn.loop import Member, Outcome, Pack
from raysurv.nn.rows import JOINT, Rows
from raysurv.nn.stack import Weights

_FOLDS, _FEWEST_EVENTS = 5, 80
_LEAST_GAIN = 3.0  # in the held-out log likelihood of all folds together
_SHALLOW = DeepSurv(
    layers=1, width=32, dropout=0.1, optimizer="adam", lr=0.01, l1=0.09, l2=0.0, epochs=200, members=2,
    select="likelihood", keep="last",
)  # fmt: skip
_DESIGNS = _SHALLOW, replace(_SHALLOW, layers=2, dropout=0.2, l1=0.003)  # l1 is over the root of the events
_ROWS_AT_ONCE = 4096


def fit_networks(
    x: np.ndarray, offset: np.ndarray, train: Rows, seed: int
) -> tuple[Weights, np.ndarray] | None:
    """All folds' networks, and each training row's risk from those that did not see it. x: (inputs, rows).

    The design and the epoch are those with the best likelihood on all held-out rows together.
    """
    if train.event.sum() < _FEWEST_EVENTS or not len(x):
        return None
    fold = np.empty(len(train), int)
    fold[np.lexsort((train.time, train.event))] = np.arange(len(train)) % _FOLDS
    held, events = [fold == k for k in range(_FOLDS)], np.bincount(fold, train.event)

    def part(chosen: np.ndarray) -> Rows:
        strata = None if train.strata is None else train.strata[chosen]
        rows = Rows({JOINT: x[:, chosen]}, train.time[chosen], train.event[chosen], strata=strata)
        return OffsetRows.of(rows, offset[None, chosen])

    members = [Member(part(~own), part(own), seed_for(seed, k)) for k, own in enumerate(held)]
    without = [held_out_curve(_SHALLOW, [0], [offset[own]], part(own), {}).scores for own in held]

    def trained(design: int, epochs: int) -> list[Outcome]:
        model = replace(_DESIGNS[design], l1=_DESIGNS[design].l1 / np.sqrt(events.sum()))
        return DeepSurv.fit([model] * _FOLDS, Pack(members, 0, epochs, noise_seed=seed))

    curves = [[o.curve for o in trained(design, _SHALLOW.epochs)] for design in range(len(_DESIGNS))]
    gain, design, epoch = max(
        (gain, design, epoch)
        for design, own in enumerate(curves)
        for epoch, gain in zip(
            own[0].epochs, np.nan_to_num(events @ (np.array([c.scores for c in own]) - without)), strict=True
        )
    )
    if gain < _LEAST_GAIN:
        return None
    weights, held_out = [outcome.weights for outcome in trained(design, epoch)], np.empty(len(train))
    for own, rows in zip(weights, held, strict=True):
        held_out[rows] = _DESIGNS[design].risk(own, part(rows), "cpu")
    joined = {name: np.concatenate([own[name] for own in weights]) for name in weights[0]}
    return joined | {"layers": np.full(len(joined["output.weight"]), _DESIGNS[design].layers)}, held_out


def mean_risk(weights: Weights, x: np.ndarray, device: str) -> np.ndarray:
    """(rows,) from x (inputs, rows)."""
    members, _, width = weights["output.weight"].shape
    model = DeepSurv(layers=int(weights["layers"][0]), width=width, members=members)
    parts = np.array_split(x, 1 + x.shape[1] // _ROWS_AT_ONCE, axis=1)
    return np.hstack(
        [model.risk(weights, Rows({JOINT: p}, *np.zeros((2, p.shape[1]))), device) for p in parts]
    )
