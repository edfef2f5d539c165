"""Small networks that learn what the regression leaves over, and are kept only if held-out rows agree."""

from dataclasses import dataclass, replace

import numpy as np

from raysurv.keys import seed_for
from raysurv.models.estimated import held_out_curve
from raysurv.models.networks.deepsurv import DeepSurv
from raysurv.nn.combined import OffsetRows
from raysurv.nn.loop import Member, Pack
from raysurv.nn.rows import JOINT, Rows
from raysurv.nn.stack import Weights

_FOLDS, _FEWEST_EVENTS = 5, 40
_LEAST_GAIN = 3.0  # in the held-out log likelihood of all folds
_FIRST_LOOK = 60
_NETWORK = DeepSurv(
    layers=2, width=32, dropout=0.1, optimizer="adam", lr=0.01, l2=0.01, epochs=200, members=2,
    select="likelihood", keep="last",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Networks:
    """weights: of all folds' networks, as the members of one model. held_out: each training row's risk
    from the networks that did not see it."""

    weights: Weights
    held_out: np.ndarray


def fit_networks(x: np.ndarray, offset: np.ndarray, train: Rows, seed: int) -> Networks | None:
    """x: (inputs, rows). All stop at the epoch that is best for all held-out rows together."""
    if train.event.sum() < _FEWEST_EVENTS or not len(x):
        return None
    fold = np.empty(len(train), int)
    fold[np.lexsort((train.time, train.event))] = np.arange(len(train)) % _FOLDS

    def part(chosen: np.ndarray) -> Rows:
        strata = None if train.strata is None else train.strata[chosen]
        rows = Rows({JOINT: x[:, chosen]}, train.time[chosen], train.event[chosen], strata=strata)
        return OffsetRows.of(rows, offset[chosen])

    members = [Member(part(fold != k), part(fold == k), seed_for(seed, k)) for k in range(_FOLDS)]
    events = np.bincount(fold, train.event)
    without = [held_out_curve(_NETWORK, [0], [offset[fold == k]], m.valid, {}).scores for k, m in enumerate(members)]

    def fitted(epochs: int) -> tuple[list[Weights], int, float]:
        outcomes = DeepSurv.fit([_NETWORK] * _FOLDS, Pack(members, 0, epochs, noise_seed=seed))
        gains = np.nan_to_num(events @ (np.array([o.curve.scores for o in outcomes]) - without), nan=-np.inf)
        return [o.weights for o in outcomes], outcomes[0].curve.epochs[gains.argmax()], gains.max()

    if fitted(_FIRST_LOOK)[2] < _LEAST_GAIN / 3:
        return None
    weights, epoch, gain = fitted(_NETWORK.epochs)
    if gain < _LEAST_GAIN:
        return None
    if epoch < _NETWORK.epochs:
        weights = fitted(epoch)[0]
    held_out = np.empty(len(train))
    for k, own in enumerate(weights):
        held_out[fold == k] = _NETWORK.risk(own, part(fold == k), "cpu")
    return Networks({name: np.concatenate([own[name] for own in weights]) for name in weights[0]}, held_out)


def count(weights: Weights) -> int:
    return len(next(iter(weights.values())))


def mean_risk(weights: Weights, x: np.ndarray, device: str) -> np.ndarray:
    """(rows,) from x (inputs, rows), a few thousand rows at a time."""
    model = replace(_NETWORK, members=count(weights))
    parts = np.array_split(x, 1 + x.shape[1] // 4096, axis=1)
    return np.concatenate([model.risk(weights, Rows({JOINT: p}, *np.zeros((2, p.shape[1]))), device) for p in parts])
