"""Single features, curves and interactions that stand out from the ridge by more than their number explains.

A product is three whole numbers: two variables, and the shape that their product is put through.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from raysurv.features.filters import highest
from raysurv.models.auto.variables import Variables
from raysurv.stats.evidence import Group, Posterior

_SHAPES = (lambda x: x, lambda x: np.tanh(4 * x), lambda x: np.sin(2 * x))  # a line, a step and a wave
_SCALE = 0.35  # of a product's coefficient, if it has one
_EXPECTED = 0.2  # products of each kind, before any is found
_LEAST_ODDS = 0.5
_SHORTLIST, _MOST_PAIRED, _MOST_AT_ONCE, _SEARCHES = 30, 1500, 15, 4
_SURFACE, _SURFACE_ODDS = 0.5, 0.01  # the deviation of a surface's risk, and its prior odds
_BANDS = 3, 6, 10  # the components up to each of these add products with a scale of their own


@dataclass(frozen=True, eq=False)
class Term:
    """A group whose columns are `products` (columns, 3), less their means `centres`. kind: its shortlist."""

    products: np.ndarray
    centres: np.ndarray
    group: Group
    kind: int | None = None

    @property
    def noun(self) -> str:
        first, second, shape = self.products[0]
        if self.kind is None:
            return "component product"
        return "interaction" if 0 < first < second else "curve" if first or shape else "single feature"


def columns_of(
    products: np.ndarray, centres: np.ndarray | float, values: np.ndarray, present: np.ndarray
) -> np.ndarray:
    """(products, rows), given their variables' (products, 2, rows) twice. Zero for a row that lacks a layer."""
    columns = values.prod(1, dtype=np.float64)
    for number, shape in enumerate(_SHAPES):
        columns[products[:, 2] == number] = shape(columns[products[:, 2] == number])
    return (columns.T - centres).T * present.all(1)


def _centred(products: np.ndarray, variables: Variables) -> tuple[np.ndarray, np.ndarray]:
    own = variables.values[products[:, :2]], variables.present(products[:, :2])
    centres = columns_of(products, 0, *own).sum(1) / own[1].all(1).sum(1).clip(min=1)
    return columns_of(products, centres, *own), centres


def with_terms(variables: Variables, posterior: Posterior) -> tuple[Posterior, list[Term]]:
    """Adds terms, and refits, until no more are probable. Their groups follow those that were there."""
    terms = _surfaces(variables, posterior)
    posterior = posterior.joined_by([term.group for term in terms]) if terms else posterior
    for _ in range(_SEARCHES):
        if not (more := _further(variables, posterior, terms)):
            break
        posterior, terms = posterior.joined_by([term.group for term in more]), terms + more
    return posterior, terms


def _surfaces(variables: Variables, posterior: Posterior) -> list[Term]:
    """For each layer, all squares and products of its first few components, if they are probable together.

    Components mix a tumour's programmes at random, so an interaction of two is spread over many products.
    """
    found = []
    for leading in variables.components:
        second, first = leading[np.array(np.tril_indices(len(leading)))]
        products = np.column_stack([first, second, 0 * first])
        columns, centres = _centred(products, variables)
        slope, information = posterior.scores(columns)
        slope /= np.sqrt(_excess(columns, posterior))
        ends = sorted({min(count * (count + 1) // 2, len(products)) for count in _BANDS})
        odds = []
        for end in ends:
            variance = _SURFACE**2 / end
            precision = np.eye(end) + variance * information[:end, :end]
            fit = variance * slope[:end] @ np.linalg.solve(precision, slope[:end])
            odds.append((fit - np.linalg.slogdet(precision)[1]) / 2 + np.log(_SURFACE_ODDS))
        for band in map(slice, [0, *ends], ends if max(odds) > 0 else []):
            group = Group(columns[band], _SURFACE / np.sqrt(ends[-1]), spread=0.7)
            found.append(Term(products[band], centres[band], group))
    return found


def _further(variables: Variables, posterior: Posterior, found: Sequence[Term]) -> list[Term]:
    """Takes the product with the best posterior odds, given those before it, for as long as one is likely.

    A kind's prior odds are what is expected or already found of it, over its number of candidates. A doubtful
    product is shrunk by its probability.
    """
    taken = [tuple(term.products[0]) for term in found if term.kind is not None]
    lists = list(_shortlists(variables, posterior.residuals.astype(np.float32), taken))
    products = np.vstack([own for own, _ in lists])
    kinds = np.repeat(np.arange(len(lists)), [len(own) for own, _ in lists])
    candidates = np.array([max(count, 10) for _, count in lists])
    columns, centres = _centred(products, variables)
    (slope, information), excess = posterior.scores(columns), _excess(columns, posterior)
    terms: list[Term] = []
    while len(products) and len(terms) < _MOST_AT_ONCE:
        seen = np.array([sum(t.kind == kind for t in (*found, *terms)) for kind in range(len(lists))])
        left = information.diagonal().clip(min=0)
        precision = left + _SCALE**-2
        odds = (slope**2 / excess / precision - np.log(precision * _SCALE**2)) / 2
        odds += np.log((_EXPECTED + seen) / candidates)[kinds]
        odds[[tuple(product) in taken for product in products]] = -np.inf
        if not odds[best := odds.argmax()] > np.log(_LEAST_ODDS):
            break
        variance = 1 / (1 + np.exp(-odds[best])) / precision[best]
        group = Group(columns[[best]], (1 / variance - left[best]) ** -0.5)
        terms.append(Term(products[[best]], centres[[best]], group, kinds[best]))
        taken.append(tuple(products[best]))
        pull = information[best] * variance
        slope, information = slope - pull * slope[best], information - np.outer(pull, information[best])
    return terms


def _excess(columns: np.ndarray, posterior: Posterior) -> np.ndarray:
    """How far each column's slope varies more than the model expects, as it does when a few rows make it."""
    return (columns**2 @ posterior.residuals**2 / (columns**2 @ posterior.expected + 1e-9)).clip(min=1)


def _shortlists(
    variables: Variables, residuals: np.ndarray, taken: Sequence[tuple]
) -> Iterator[tuple[np.ndarray, int]]:
    """For each kind of product, those that best match the residuals, and how many there were to choose from."""
    x, omics = variables.values, np.flatnonzero(variables.omics)
    known = np.array([i for product in taken for i in product[:2] if i], int)
    core = np.union1d(np.flatnonzero(variables.core), known)
    rest = np.setdiff1d(omics, core)
    slabs = np.array_split(x, 1 + x.size // 250_000)
    line, step, wave, square = (
        np.abs(np.concatenate([shape(slab) @ residuals for slab in slabs])) for shape in (*_SHAPES, np.square)
    )

    def best(chosen: np.ndarray, strength: np.ndarray, count: int = _SHORTLIST) -> np.ndarray:
        return chosen[highest(strength[chosen], count)]

    def listed(first: np.ndarray | int, second: np.ndarray, shape: int = 0) -> np.ndarray:
        return np.column_stack(
            [np.minimum(first, second), np.maximum(first, second), np.full_like(second, shape)]
        )

    def crossed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        strength = np.abs(x[first] * residuals @ x[second].T)
        strength = (np.triu(strength, 1) if first is second else strength).ravel()
        least = np.partition(strength, -_SHORTLIST)[-_SHORTLIST] if len(strength) > _SHORTLIST else 0
        down, across = np.divmod(np.flatnonzero(strength > least), max(len(second), 1))
        return listed(first[down], second[across])

    yield listed(0, best(omics, line)), len(omics)
    for own in (core, rest):
        bent = best(own, square)
        yield listed(bent, bent), len(own)
        yield np.vstack([listed(0, best(own, step, 10), 1), listed(0, best(own, wave, 10), 2)]), 8 * len(own)
    yield crossed(core, core), len(core) ** 2 // 2
    yield crossed(core, rest), len(core) * len(rest)
    paired = best(rest, line + square, _MOST_PAIRED)
    yield crossed(paired, paired), len(rest) ** 2 // 2
    reshaped = [(*product[:2], shape) for product in taken for shape in range(len(_SHAPES))]
    yield np.array(reshaped, int).reshape(-1, 3), len(reshaped)
