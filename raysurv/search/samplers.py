"""Where configurations come from. A sampler hands them out in brackets, each a halving of its own."""

from collections.abc import Callable, Generator, Iterable
from itertools import product
from math import ceil, prod
from typing import Any

import numpy as np
from torch.quasirandom import SobolEngine

from raysurv.search.arms import Config
from raysurv.study.space import Choice, Space, size

Brackets = Generator[list[Config], list[float], None]
"""Yields a bracket, and is sent each configuration's score at the first rung: NaN if it diverged."""

_TPE_BRACKETS = 4


def count(sampler: str, space: Space, trials: int) -> int:
    """The most configurations that `brackets` can give."""
    return (
        prod(len(values.grid()) for values in space.values())
        if sampler == "grid"
        else int(min(trials, size(space)))
    )


def brackets(sampler: str, space: Space, trials: int, seed: int) -> Brackets:
    """`grid` ignores `trials`. So do the others if the whole space is no larger."""
    if sampler == "grid" or size(space) <= trials:
        yield [dict(zip(space, point, strict=True)) for point in product(*(v.grid() for v in space.values()))]
    elif sampler == "tpe":
        yield from _tpe(space, trials, seed)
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


def _tpe(space: Space, trials: int, seed: int) -> Brackets:
    """The first bracket is random, and each later one is drawn in the light of all before it."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    each = ceil(trials / _TPE_BRACKETS)
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=each, constant_liar=True)
    study = optuna.create_study(direction="maximize", sampler=sampler)

    def suggest(trial: optuna.Trial) -> Iterable[tuple[str, Any]]:
        for name, values in space.items():
            if isinstance(values, Choice):
                yield name, trial.suggest_categorical(name, values.values)
            else:
                yield name, values.at(trial.suggest_float(name, 0, 1))

    for done in range(0, trials, each):
        asked = [study.ask() for _ in range(min(each, trials - done))]
        scores = yield [dict(suggest(trial)) for trial in asked]
        for trial, score in zip(asked, scores, strict=True):
            study.tell(trial, -np.inf if np.isnan(score) else score)
