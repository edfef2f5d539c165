"""Single features, squares and products that stand out from the ridge by more than their number explains."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from raysurv.features.filters import highest
from raysurv.models.auto.variables import Variables
from raysurv.stats.evidence import Group, Posterior

_SCALE = 0.35  # of a term's coefficient, if it has one
_EXPECTED = 0.3  # terms of each kind, before any is found
_LEAST_ODDS = 0.5
_SHORTLIST, _MOST_PAIRED, _MOST_AT_ONCE = 40, 1500, 15


@dataclass(frozen=True, eq=False)
class Term:
    """The product of the variables `pair`, less its mean `centre`."""

    kind: int
    pair: np.ndarray
    centre: float
    group: Group


def products(values: np.ndarray, present: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(terms, rows) from (terms, 2, rows) twice. A row that lacks a term's layer is given the average."""
    return (values.prod(1) - centres[:, None]) * present.all(1)


def further_terms(variables: Variables, posterior: Posterior, found: list[Term]) -> list[Term]:
    """Takes the term with the best posterior odds, given those before it, for as long as one is likely.

    A kind's prior odds are what is expected or already found of it, over its number of candidates. A doubtful
    term is shrunk by its probability.
    """
    lists = list(_shortlists(variables, posterior.residuals.astype(np.float32), found))
    pairs = np.vstack([own for own, _ in lists])
    kinds = np.repeat(np.arange(len(lists)), [len(own) for own, _ in lists])
    candidates = np.array([max(count, 10) for _, count in lists])
    values, present = variables.values[pairs].astype(np.float64), variables.present(pairs)
    centres = products(values, present, np.zeros(len(pairs))).sum(1) / present.all(1).sum(1).clip(min=1)
    columns = products(values, present, centres)
    slope, information = posterior.scores(columns)
    # A few rows can make a product's slope; their squared residuals then exceed what the model expects.
    expected = variables.train.event - posterior.residuals
    excess = (columns**2 @ posterior.residuals**2 / (columns**2 @ expected + 1e-9)).clip(min=1)
    taken = {tuple(term.pair) for term in found}
    terms: list[Term] = []
    while len(terms) < _MOST_AT_ONCE:
        free = np.array([tuple(pair) not in taken for pair in pairs], bool)
        seen = np.bincount(np.array([t.kind for t in (*found, *terms)], int), minlength=len(lists))
        precision = information.diagonal().clip(min=0) + _SCALE**-2
        odds = slope**2 / excess / precision / 2 - np.log(precision * _SCALE**2) / 2
        odds = np.where(free, odds + np.log((_EXPECTED + seen) / candidates)[kinds], -np.inf)
        if not (odds > np.log(_LEAST_ODDS)).any():
            break
        best = int(odds.argmax())
        after = 1 / (1 + np.exp(-odds[best])) / precision[best]
        scale = (1 / after - precision[best] + _SCALE**-2) ** -0.5
        terms.append(Term(kinds[best], pairs[best], centres[best], Group(columns[[best]], scale)))
        taken.add(tuple(pairs[best]))
        pull = information[best] * after
        slope, information = slope - pull * slope[best], information - np.outer(pull, information[best])
    return terms


def _shortlists(variables: Variables, residuals: np.ndarray, found: list[Term]) -> Iterator[tuple[np.ndarray, int]]:
    """For each kind of term, the (pairs, 2) that best match the residuals, and how many there were."""
    x, omics = variables.values, np.flatnonzero(variables.omics)
    core = np.union1d(np.flatnonzero(variables.core), [i for term in found for i in term.pair if i]).astype(int)
    rest = np.setdiff1d(omics, core)
    slopes, squares = np.abs(x @ residuals), np.abs(np.einsum("ij,ij,j->i", x, x, residuals))

    def best(chosen: np.ndarray, strength: np.ndarray, count: int = _SHORTLIST) -> np.ndarray:
        return chosen[highest(strength[chosen], count)]

    def crossed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        strength = np.abs(x[first] * residuals @ x[second].T)
        strength = (np.triu(strength, 1) if first is second else strength).ravel()
        top = np.flatnonzero(strength)
        if len(top) > _SHORTLIST:
            top = np.sort(np.argpartition(strength, -_SHORTLIST)[-_SHORTLIST:])
        return np.sort(np.column_stack([first[top // max(len(second), 1)], second[top % max(len(second), 1)]]))

    yield best(omics, slopes)[:, None] * [0, 1], len(omics)
    yield best(core, squares)[:, None] * [1, 1], len(core)
    yield best(rest, squares)[:, None] * [1, 1], len(rest)
    yield crossed(core, core), len(core) ** 2 // 2
    yield crossed(core, rest), len(core) * len(rest)
    paired = best(rest, slopes + squares, _MOST_PAIRED)
    yield crossed(paired, paired), len(rest) ** 2 // 2
