"""How well the splits agree on their ten most important units."""

from itertools import combinations

import numpy as np

TOP, _DRAWS = 10, 300


def distance(one: np.ndarray, other: np.ndarray) -> float:
    """The Kendall distance of two top lists over their union, from 0 for equal lists to 1 for disjoint ones.

    A unit that a list lacks ranks just below it. A pair weighs the product of 1 / each unit's better rank, and
    counts unless both lists put it in the same order.
    """
    union = np.union1d(one, other)
    ranks = [
        np.where((at := union[:, None] == top).any(1), at.argmax(1), len(top)) + 1 for top in (one, other)
    ]
    weight, (first, second) = 1 / np.minimum(*ranks), (np.sign(rank[:, None] - rank) for rank in ranks)
    pairs = np.triu(np.outer(weight, weight), 1)
    return float(pairs[first != second].sum() / pairs.sum())


def stability(profiles: np.ndarray, seed: int) -> tuple[float, float]:
    """1 − the mean distance between the rows of (splits, units), and the same for rankings made by chance.

    Ties are broken at random, and anew in each split, so that they never pass for agreement.
    """
    rng = np.random.default_rng(seed)

    def of(weights: np.ndarray) -> float:
        tops = [np.lexsort((rng.random(len(own)), -own))[:TOP] for own in weights]
        return 1 - float(np.mean([distance(*pair) for pair in combinations(tops, 2)]))

    units = profiles.shape[1]
    chance = [
        distance(*(rng.choice(units, min(TOP, units), replace=False) for _ in range(2)))
        for _ in range(_DRAWS)
    ]
    return of(profiles), 1 - float(np.mean(chance))
