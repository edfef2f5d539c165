"""The priors on the covariates and on the omics layers. Scales are in log hazard ratios."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from raysurv.features.filters import highest
from raysurv.features.levels import covariates_of, places
from raysurv.nn.rows import CLINICAL, Rows
from raysurv.stats.axes import principal_axes
from raysurv.stats.evidence import Group, Posterior

_NUMBER, _BEND = 0.35, 0.12  # for a standard deviation of a number, and of its bend
_LEVEL, _STEP = 0.2, 0.3  # for one level by itself, and for a step from one ordered level to the next
_MANY_COVARIATES = 8  # more of them share what this many would have
_OMICS = 0.8  # for the risk from all layers together
_CLINICAL_SPREAD, _OMICS_SPREAD = 0.4, 0.5
_CALLS, _CALLS_WEIGHT, _LEAST_SHARE = 8, 0.03, 0.005  # calls take at most 8 values
_FLATTENING = 0.2  # a component's coefficient has a scale of its variance to minus this power
_FEATURE, _STANDING_OUT, _MOST_ODDS = 0.18, 4, 0.05  # the slab, and how many features are expected in it
_SHORTLIST, _SWEEPS = 150, 8
_AXES, _MOST_AXES, _LEADING = 200, 600, 10


@dataclass(frozen=True, eq=False)
class Effect:
    """A group whose columns are `basis` (columns, features) times a block, or times its `bend` if `bent`.

    leading: (summaries, features), the directions of the block that may also bend or interact.
    """

    block: str
    name: str
    basis: np.ndarray
    group: Group
    leading: np.ndarray
    bent: bool = False


def bend(x: np.ndarray) -> np.ndarray:
    """A parabola near the mean and straight beyond. With a slope, it makes a U, a hinge or a plateau."""
    return np.sqrt(1 + x * x)


def clinical_effects(train: Rows) -> list[Effect]:
    """A number has a slope and a bend. Levels each have an effect, and if they are ordered a trend too."""
    x = train.blocks.get(CLINICAL, np.zeros((0, len(train)))).astype(np.float64)
    effects, start, unit = [], 0, np.eye(len(x))
    covariates = covariates_of(train)
    share = _MANY_COVARIATES / max(len(covariates), _MANY_COVARIATES)

    def add(name: str, basis: np.ndarray, usual: float, leading: int = 0, bent: bool = False) -> None:
        group = Group(_centred(basis @ (bend(x) if bent else x)), usual * np.sqrt(share), _CLINICAL_SPREAD)
        effects.append(Effect(CLINICAL, name, basis, group, basis[:leading], bent))

    for covariate in covariates:
        own, start = unit[start : start + covariate.columns], start + covariate.columns
        if not (own @ x).any():
            continue
        if covariate.levels is None:
            add(covariate.name, own, _NUMBER)
            if len(np.unique(own @ x)) > 2:
                add(covariate.name, own / max(bend(own @ x).std(), 0.1), _BEND, bent=True)
        else:
            add(covariate.name, own, _LEVEL)
            if not np.isnan(place := places(covariate.levels)).all():
                add(covariate.name, _trend(place) @ own, _STEP, leading=1)
    return effects


def _trend(place: np.ndarray) -> np.ndarray:
    """(columns, levels): a straight line through the levels, and a random walk around it."""
    placed = ~np.isnan(place)
    place = place / max(np.ptp(place[placed]) / 3, 1)  # however many levels, they span three steps at most
    steps = np.unique(place[placed])
    shapes = np.vstack([place, (place >= steps[1:, None]) * np.sqrt(np.diff(steps))[:, None] / 2])
    return np.where(placed, shapes - shapes[:, placed].mean(1, keepdims=True), 0)


def layer_effects(train: Rows, seed: int) -> list[Effect]:
    """A ridge on each layer's principal components, whose scale is the deviation of the layer's risk."""
    blocks = {name: train.blocks[name] for name in train.layout.omics if np.ptp(train.blocks[name], 1).any()}
    weights = {name: _weight(block) for name, block in blocks.items()}
    effects = []
    for name, block in blocks.items():
        share, x = max(weights[name] / sum(weights.values()), _LEAST_SHARE), _centred(block)
        axes = _axes(x, max(_AXES, round(share * min(train.event.sum() / 3, _MOST_AXES))), seed)
        scores = (axes @ x).astype(np.float64)
        variance = scores.var(1).clip(min=1e-30)
        gain = variance**-_FLATTENING
        gain /= np.sqrt(gain**2 @ variance / variance.sum() * np.square(x).mean(1).sum(dtype=np.float64))
        group = Group(scores * gain[:, None], _OMICS * np.sqrt(share), _OMICS_SPREAD)
        effects.append(Effect(name, name, axes * gain[:, None].astype(np.float32), group, axes[:_LEADING]))
    return effects


def feature_effects(train: Rows, earlier: Sequence[Effect], posterior: Posterior) -> list[Effect]:
    """Heavier tails than a ridge has: a few features of each layer may carry somewhat more than the others.

    It is a spike and slab by mean-field updates, over the features that best match the residuals.
    """
    effects = []
    for layer in (effect for effect in earlier if effect.block != CLINICAL):
        block = train.blocks[layer.block]
        chosen = highest(np.abs(block @ posterior.residuals.astype(np.float32)), _SHORTLIST)
        unit = np.sqrt(block.var(1).mean())
        columns = _centred(block[chosen].astype(np.float64)) / unit
        slope, information = posterior.scores(columns)
        own, means = information.diagonal().clip(min=0), np.zeros(len(chosen))
        variances = 1 / (own + _FEATURE**-2)
        chances, expected = np.zeros(len(chosen)), _STANDING_OUT * (layer.group.usual / _OMICS) ** 2
        for _ in range(_SWEEPS):
            odds = min((expected + chances.sum()) / len(block), _MOST_ODDS) * np.sqrt(variances) / _FEATURE
            for j in np.argsort(-np.abs(slope), kind="stable"):
                left = slope[j] - information[j] @ means + own[j] * means[j]
                chances[j] = 1 / (1 + np.exp(-(left**2) * variances[j] / 2) / odds[j])
                means[j] = chances[j] * left * variances[j]
        scales = (1 / (chances * variances) - own) ** -0.5
        basis = np.zeros((len(chosen), len(block)), np.float32)
        basis[np.arange(len(chosen)), chosen] = scales / unit
        effects.append(replace(layer, basis=basis, group=Group(columns * scales[:, None], usual=1.0)))
    return effects


def _weight(block: np.ndarray) -> float:
    """What is expected of a layer: more if it is wide, and little if it holds calls, as of mutations or copies."""
    values = np.median([len(np.unique(feature)) for feature in block[:: 1 + len(block) // 50]])
    return np.sqrt(len(block)) * (_CALLS_WEIGHT if values <= _CALLS else 1)


def _axes(x: np.ndarray, count: int, seed: int) -> np.ndarray:
    """(axes, features) of x (features, rows). A large x is first sketched, so that time is linear in its size."""
    from scipy.linalg import qr

    if min(x.shape) <= 5 * count:
        return principal_axes(x.T, count).T.astype(np.float32)
    span = np.random.default_rng(seed).standard_normal((len(x), count + 20), np.float32)
    for _ in range(3):
        span = qr((span.T @ x @ x.T).T, mode="economic", overwrite_a=True)[0]
    return (span @ principal_axes(x.T @ span, count)).T.astype(np.float32)


def _centred(x: np.ndarray) -> np.ndarray:
    return x - x.mean(1, keepdims=True)
