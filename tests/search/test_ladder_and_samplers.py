from math import nan

import numpy as np
import pytest

from raysurv.models.networks.deepsurv import DeepSurv
from raysurv.nn.loop import Curve
from raysurv.search.ladder import Ladder
from raysurv.search.samplers import brackets
from raysurv.search.trials import judge
from raysurv.study.space import Choice, Range

SPACE = {
    "lr": Range(1e-4, 1e-1, "log"),
    "width": Range(1, 4, "int"),
    "kind": Choice("a", "b"),
    "fixed": Choice(3),
}


def test_halving_waits_for_the_rung_then_promotes_its_best_third():
    ladder = Ladder("halving", 9)
    assert ladder.promote() == [(candidate, 0) for candidate in range(9)]
    for candidate, score in enumerate([0.5, 0.9, nan, 0.6, 0.7, 0.7, 0.7, 0.1, 0.2]):
        assert ladder.promote() == []
        ladder.record(candidate, 0, score)
    assert ladder.promote() == [(1, 1), (4, 1), (5, 1)]
    assert ladder.shares == pytest.approx([1 / 9, 1 / 3, 1])
    assert ladder.whole_fits() == pytest.approx(9 / 9 + 3 * 2 / 9 + 2 / 3)


def test_asha_promotes_without_waiting():
    ladder = Ladder("asha", 9)
    ladder.promote()
    for candidate, score in enumerate([0.5, 0.6, 0.4]):
        ladder.record(candidate, 0, score)
    assert ladder.promote() == [(1, 1)]
    ladder.record(3, 0, 0.8)
    assert ladder.promote() == [(3, 1)]


@pytest.mark.parametrize("scheduler", ["halving", "asha"])
def test_diverged_candidates_are_never_promoted(scheduler):
    ladder = Ladder(scheduler, 9)
    for candidate, _ in ladder.promote():
        ladder.record(candidate, 0, 0.1 if candidate == 6 else nan)
    assert ladder.promote() == [(6, 1)]


def test_configuration_is_scored_at_the_one_epoch_that_is_best_on_average():
    folds = [Curve([1, 2, 3], [0] * 3, [0.9, 0.7, 0.1]), Curve([1, 2, 3], [0] * 3, [0.1, 0.7, 0.9])]
    assert judge(DeepSurv(), folds) == (0.7, 2)
    assert judge(DeepSurv(keep="last"), folds) == (0.5, 3)
    assert np.isnan(judge(DeepSurv(), [*folds, Curve([1, 2, 3], [0, 0, nan], [1, 1, 1])])[0])


def test_grid_is_every_combination_whatever_the_trials():
    configs = next(brackets("grid", {"a": Choice(1, 2), "b": Range(0, 1, "uniform", points=3)}, 2, seed=0))
    assert [(c["a"], c["b"]) for c in configs] == [(1, 0), (1, 0.5), (1, 1), (2, 0), (2, 0.5), (2, 1)]


@pytest.mark.parametrize("sampler", ["random", "sobol", "tpe"])
def test_draws_are_seeded_and_inside_the_space(sampler):
    first, again, other = (next(brackets(sampler, SPACE, 64, seed)) for seed in (0, 0, 1))
    assert first == again != other
    assert all(1e-4 <= c["lr"] <= 1e-1 and c["fixed"] == 3 for c in first)
    assert ({c["width"] for c in first}, {c["kind"] for c in first}) == ({1, 2, 3, 4}, {"a", "b"})


def test_sobol_covers_each_dimension_evenly():
    rates = [config["lr"] for config in next(brackets("sobol", SPACE, 64, seed=0))]
    assert np.histogram(np.log10(rates), 8, (-4, -1))[0].tolist() == [8] * 8


@pytest.mark.parametrize(("trials", "expected"), [(5, 5), (64, 6)])
def test_a_small_space_gives_no_configuration_twice(trials, expected):
    configs = next(brackets("random", {"a": Choice(1, 2), "b": Choice(1, 2, 3)}, trials, seed=0))
    assert len(configs) == len({tuple(config.values()) for config in configs}) == expected


def test_tpe_closes_in_on_the_optimum():
    sampler, distances = brackets("tpe", SPACE, 80, seed=0), []
    drawn = next(sampler)
    for _ in range(3):
        distances.append([abs(np.log10(config["lr"]) + 3.5) for config in drawn])
        drawn = sampler.send([-distance for distance in distances[-1]])
    assert np.median([abs(np.log10(config["lr"]) + 3.5) for config in drawn]) < np.median(distances[0]) / 2
