"""Permutation importance: the drop in C when some columns are shuffled among the patients, or set to zero."""

from collections.abc import Sequence

import numpy as np
import torch

from raysurv.cohort.cohort import Cohort
from raysurv.explain.edited import Edited
from raysurv.explain.surface import Surface
from raysurv.nn.concordance import concordance
from raysurv.nn.cox import RiskSets, risk_order
from raysurv.stats.correlation import correlation
from raysurv.store.arrays import Arrays

_ROWS, _CELLS = 12_000, 4_000_000  # in one call of the model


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
    risk = surface.risk(surface.blocks(x), present)
    drops, directions, before = [], [], concordance(risk[None], outcome)
    bases = {name: block[0] for name, block in surface.blocks(x).items()}
    starts = dict(zip(bases, np.cumsum([0, *map(len, bases.values())]), strict=False))

    for part in _parts(sets, rounds * rows, 0 if surface.takes_edits else len(x)):
        which = torch.from_numpy(np.repeat(np.arange(len(part)), [len(own) for own in part])).to(x.device)
        columns, blocks = torch.from_numpy(np.concatenate(part)).to(x.device), {}
        moved = x.new_zeros(len(part), rounds * rows)
        for name, base in bases.items():
            inside = (columns >= starts[name]) & (columns < starts[name] + len(base))
            places, own = columns[inside] - starts[name], which[inside]
            change = (base[places][:, shuffles] if repeats else 0) - base[places].unsqueeze(1)
            change = (change * present.get(name, 1)).flatten(1)
            changes = x.new_zeros(len(places), len(part), rounds * rows)
            changes[torch.arange(len(places)), own] = change
            moved.index_add_(0, own, change)
            edited = Edited(base, places, changes.flatten(1))
            blocks[name] = edited if surface.takes_edits else edited.whole()
        copies = len(part) * rounds
        risks = surface.risk(blocks, {name: has.repeat(copies) for name, has in present.items()}).view(
            copies, rows
        )
        shifts = (risks - risk).view_as(moved)
        shifts *= (
            shifts.abs().amax(1, keepdim=True) > 1e-5 * risk.std()
        )  # rounding would break ties, and so move C
        drops.append((before - concordance(risk + shifts.view_as(risks), outcome)).view(-1, rounds))
        directions.append(correlation(moved.T.cpu().numpy(), shifts.T.cpu().numpy()))
    return {"drops": torch.cat(drops).cpu().numpy(), "direction": np.concatenate(directions)}


def _parts(sets: Sequence[np.ndarray], rows: int, whole: int) -> list[list[np.ndarray]]:
    """As many sets at a time as keep a call small. whole: the columns of a matrix that must be made in full."""
    parts: list[list[np.ndarray]] = []
    columns = 0
    for own in sets:
        together = rows * (len(parts[-1]) + 1) if parts else np.inf
        if together > _ROWS or together * max(whole, columns + len(own)) > _CELLS:
            parts.append([])
            columns = 0
        parts[-1].append(own)
        columns += len(own)
    return parts
