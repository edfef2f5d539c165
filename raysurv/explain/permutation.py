"""Permutation importance: the drop in C when some columns are shuffled among the patients, or set to zero."""

from collections.abc import Sequence

import numpy as np
import torch

from raysurv.cohort.cohort import Cohort
from raysurv.explain.copies import Copies
from raysurv.explain.surface import Surface
from raysurv.nn.concordance import concordance
from raysurv.nn.cox import RiskSets, risk_order
from raysurv.stats.correlation import correlation
from raysurv.storage.arrays import Arrays

_ROWS, _CELLS = 12_000, 2_000_000  # in one call of the model


def permutation_importance(
    surface: Surface, test: Cohort, sets: Sequence[np.ndarray], *, repeats: int | None, seed: int
) -> Arrays:
    """sets: the columns that change together. repeats: None sets them to zero, once.

    Returns `drops` (sets, repeats), and `direction` (sets,): the correlation of the change in their mean with the
    change in risk. Every set meets the same shuffles.
    """
    order = risk_order(test.time, test.event)
    x, present = surface.inputs(test.take(order))
    outcome = RiskSets.of(
        *(torch.from_numpy(own[order])[None].to(x.device) for own in (test.time, test.event))
    )
    rng, rows, rounds = np.random.default_rng(seed), len(test), repeats or 1
    shuffles = torch.from_numpy(np.stack([rng.permutation(rows) for _ in range(rounds)])).to(x.device)
    copies, shown = Copies(surface, x, present), torch.ones_like(x, dtype=torch.bool)
    for name, block in surface.blocks(shown).items():
        block &= present.get(name, True)
    risk, before = copies.risk, concordance(copies.risk[None], outcome)
    drops, directions = before.new_zeros(len(sets), rounds), np.zeros(len(sets))

    whole = len(x) if not surface.takes_edits else surface.pathways.count if surface.pathways else 0
    for part in _parts(sets, rounds * rows, whole):
        which = torch.from_numpy(np.repeat(np.arange(len(part)), [len(sets[i]) for i in part])).to(x.device)
        columns = torch.from_numpy(np.concatenate([sets[i] for i in part])).to(x.device)
        own = x[columns]
        change = (((own[:, shuffles] if repeats else 0) - own.unsqueeze(1)) * shown[columns, None]).flatten(1)
        places, slot = columns.unique(return_inverse=True)
        changes = x.new_zeros(len(places), len(part), rounds * rows)
        changes[slot, which] = change
        risks = copies.risks(places, changes.flatten(1)).view(len(part), rounds, rows)
        shifts = (risks - risk).flatten(1)
        matters = shifts.abs().amax(1) > 1e-5 * risk.std()  # rounding would break ties, and so move C
        if matters.any():
            chosen = np.array(part)[matters.cpu().numpy()]
            drops[chosen] = (before - concordance(risks[matters].flatten(0, 1), outcome)).view(-1, rounds)
            moved = torch.zeros_like(shifts).index_add_(0, which, change)
            directions[chosen] = correlation(*(own[matters].T.cpu().numpy() for own in (moved, shifts)))
    return {"drops": drops.cpu().numpy(), "direction": directions}


def _parts(sets: Sequence[np.ndarray], rows: int, whole: int) -> list[list[int]]:
    """As many sets at a time as keep a call small. whole: the columns of a matrix that must be made in full."""
    parts: list[list[int]] = []
    columns = 0
    for i, own in enumerate(sets):
        together = rows * (len(parts[-1]) + 1) if parts else np.inf
        if together > _ROWS or together * max(whole, columns + len(own)) > _CELLS:
            parts.append([])
            columns = 0
        parts[-1].append(i)
        columns += len(own)
    return parts
