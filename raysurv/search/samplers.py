"""Where configurations come from. A sampler hands them out in brackets, each a halving of its own."""

from collections.abc import Callable, Generator, Sequence
from itertools import product
from math import ceil, prod

import numpy as np
from torch.quasirandom import SobolEngine

from raysurv.search.arms import Config
from raysurv.study.space import Choice, Space, size

Brackets = Generator[list[Config], list[float], None]
"""Yields a bracket, and is sent each configuration's score at the first rung: NaN if it diverged."""

Known = Sequence[tuple[Config, float]]
"""Configurations that were tried, with their scores."""

_TPE_BRACKETS = 4


def count(sampler: str, space: Space, trials: int) -> int:
    """The most configurations that `brackets` can give."""
    return (
        prod(len(values.grid()) for values in space.values())
        if sampler == "grid"
        else int(min(trials, size(space)))
    )


def brackets(sampler: str, space: Space, trials: int, seed: int, known: Known = ()) -> Brackets:
    """`grid` ignores `trials`. So do the others if the whole space is no larger.

    More trials begin with the same draws as fewer. `tpe` instead goes on from those that are `known`.
    """
    if sampler == "grid" or size(space) <= trials:
        yield [dict(zip(space, point, strict=True)) for point in product(*(v.grid() for v in space.values()))]
    elif sampler == "tpe":
        yield from _tpe(space, trials, seed, known)
    else:
        free = [name for name in space if size({name: space[name]}) > 1]
        sobol, rng = SobolEngine(len(free), scramble=True, seed=seed), np.random.default_rng(seed)

        def draw() -> Config:
            shares = sobol.draw()[0].tolist() if sampler == "sobol" else rng.random(len(free)).tolist()
            at = dict(zip(free, shares, strict=True))
            return {name: values.at(at.get(name, 0)) for name, values in space.items()}

        yield _distinct(draw, trials)


def _distinct(draw: Callable[[], Config], wanted: int) -> list[Config]:
    found: dict[tuple, Config] = {}
    for _ in range(20 * wanted):
        config = draw()
        found.setdefault(tuple(config.values()), config)
        if len(found) == wanted:
            break
    return list(found.values())


def _tpe(space: Space, trials: int, seed: int, known: Known) -> Brackets:
    """The first bracket is random, and each later one is drawn in the light of all before it."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    each = max(1, ceil((trials - len(known)) / _TPE_BRACKETS))
    sampler = optuna.samplers.TPESampler(
        seed=(seed + len(known)) % 2**32, n_startup_trials=each, constant_liar=True
    )
    study = optuna.create_study(direction="maximize", sampler=sampler)

    kinds: dict[str, optuna.distributions.BaseDistribution] = {
        name: optuna.distributions.CategoricalDistribution(values.values)
        if isinstance(values, Choice)
        else optuna.distributions.FloatDistribution(0, 1)
        for name, values in space.items()
    }
    for config, score in known:
        point = {
            name: config[name] if isinstance(values, Choice) else min(max(values.share(config[name]), 0), 1)
            for name, values in space.items()
        }
        study.add_trial(
            optuna.trial.create_trial(params=point, distributions=kinds, value=_worst_if_nan(score))
        )

    def drawn(trial: optuna.Trial) -> Config:
        return {
            n: trial.params[n] if isinstance(v, Choice) else v.at(trial.params[n]) for n, v in space.items()
        }

    for done in range(len(known), trials, each):
        asked = [study.ask(kinds) for _ in range(min(each, trials - done))]
        scores = yield list(map(drawn, asked))
        for trial, score in zip(asked, scores, strict=True):
            study.tell(trial, _worst_if_nan(score))


def _worst_if_nan(score: float) -> float:
    return -np.inf if np.isnan(score) else score
