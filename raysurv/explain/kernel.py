"""KernelSHAP for many patients at once.

Each coalition is paired with its complement, its size is drawn uniformly, and it meets one background row in place
of all. A linear guess at every (patient, background row) takes out most of the noise that this would add, and one
regression, shared by all patients, corrects the guess. Nothing is made sparse.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
import torch
from scipy.special import comb
from torch import Tensor

Risk = Callable[[Tensor], Tensor]
"""From (columns, rows) to (rows,)."""

EXACT_UP_TO = 12  # units
_CELLS, _PATH_POINTS, _SECANTS = 1_000_000, 4, 128


@dataclass(frozen=True)
class Shapley:
    """values, errors: (patients, units). base: the background's mean risk.

    mean_errors: (units,), the standard error of the patients' mean absolute value.
    guesses: (patients, columns), the linear guess, by which a unit's value can be shared among its columns.
    """

    values: Tensor
    errors: Tensor
    mean_errors: Tensor
    base: Tensor
    guesses: Tensor


def pairs_for(units: int, background: int, asked: int | None = None) -> int:
    """The coalitions that each patient meets, not counting their complements."""
    if units <= EXACT_UP_TO:
        return (2 ** (units - 1) - 1) * background
    return max(asked, units + 64) if asked else 2 * units + 2560


def along_the_path(risk: Risk) -> Callable[[Tensor, Tensor], Tensor]:
    """Slopes for a differentiable risk: its mean gradient from each background row to the patient."""

    def slopes(x: Tensor, background: Tensor) -> Tensor:
        shares = (torch.arange(_PATH_POINTS, device=x.device) + 0.5) / _PATH_POINTS
        points = torch.lerp(background[:, :, None], x[:, None, None], shares).flatten(1).requires_grad_()
        return torch.autograd.grad(risk(points).sum(), points)[0].view(*background.shape, -1).mean(2)

    return slopes


def across_the_centre(
    changed: Callable[[Tensor, Tensor], Tensor], columns: int
) -> Callable[[Tensor, Tensor], Tensor]:
    """Slopes for any risk: its secant over two units of each column. They are exact for a linear model.

    changed: the risks of the background's mean, given some columns and what each copy adds to them (columns, copies).
    """
    found = []
    for places in torch.arange(columns).split(_SECANTS):
        step = torch.eye(len(places))
        found.append(torch.sub(*changed(places, torch.hstack([step, -step])).flatten().chunk(2)) / 2)
    slopes = torch.cat(found)[:, None]
    return lambda x, background: slopes


@dataclass(frozen=True)
class _Design:
    """members: (units, pairs) of 0 and 1. starts: where each background row's pairs begin.

    solver: (units, pairs), from the pairs' outcomes to corrections that sum to zero.
    """

    members: Tensor
    starts: list[int]
    solver: Tensor
    leverage: Tensor


@lru_cache(maxsize=1)
def _design(units: int, weights: tuple[float, ...], pairs: int, seed: int, device: torch.device) -> _Design:
    if units <= EXACT_UP_TO:
        every = (np.arange(1, 2 ** (units - 1)) >> np.arange(units)[:, None]) & 1
        members, starts = np.tile(every, len(weights)), every.shape[1] * np.arange(len(weights) + 1)
        sizes = members.sum(0)
        chance = comb(units, sizes) / np.repeat(weights, every.shape[1])
    else:
        rng = np.random.default_rng(seed)
        sizes, chance = 1 + rng.permutation(pairs) * (units - 1) // pairs, np.ones(pairs)
        members = rng.permuted(np.arange(units) < sizes[:, None], axis=1).T
        starts = np.round(pairs * np.cumsum([0, *weights])).astype(int)
    z = torch.tensor(members, dtype=torch.float32, device=device).contiguous()
    weight = torch.tensor(1 / (chance * sizes * (units - sizes)), dtype=torch.float32, device=device)
    centred = z - z.mean(0)
    normal = ((centred * weight) @ centred.T).double()
    normal += normal.diagonal().mean() / units + 1e-30  # along the one direction that the sum already settles
    solver = torch.cholesky_inverse(torch.linalg.cholesky(normal)).float() @ (centred * weight)
    return _Design(z, starts.tolist(), solver, (solver * centred).sum(0))


def kernel_shap(
    risk: Risk,
    slopes: Callable[[Tensor, Tensor], Tensor],
    x: Tensor,
    background: Tensor,
    weights: Tensor,
    unit_of: Tensor,
    *,
    pairs: int,
    seed: int,
) -> Shapley:
    """x: (columns, patients). background: (columns, rows), whose `weights` sum to 1. unit_of: (columns,)."""
    units, patients = int(unit_of.max()) + 1, x.shape[1]
    design = _design(units, tuple(weights.tolist()), pairs, seed, x.device)
    of_background = risk(background)
    gaps = risk(x)[:, None] - of_background  # (patients, rows)
    guesses, differs = x.new_zeros(patients, units, len(weights)), x.new_zeros(patients, units)
    by_column = torch.empty_like(x.T)
    for own, guess, differ, columns in zip(x.T, guesses, differs, by_column, strict=True):
        linear = slopes(own, background) * (own[:, None] - background)
        guess.index_add_(0, unit_of, linear)
        columns.copy_(linear @ weights)
        differ.index_add_(0, unit_of, (own[:, None] != background).any(1).float())
    alike = differs.clamp(max=1) / differs.clamp(max=1).sum(1, keepdim=True).clamp(min=1)
    size = guesses.abs() + 1e-12 * alike[:, :, None]
    guesses += (gaps - guesses.sum(1))[:, None] * size / size.sum(1, keepdim=True).clamp(min=1e-30)

    left = _half_differences(risk, x, background, design, unit_of)
    for row, (start, stop) in enumerate(pairwise(design.starts)):
        left[:, start:stop] -= guesses[:, :, row] @ (design.members[:, start:stop] - 0.5)
    corrections = left @ design.solver.T
    residuals = (left - corrections @ design.members) / (1 - design.leverage).clamp(min=1e-3).sqrt()
    residuals *= units > EXACT_UP_TO
    corrections *= alike > 0  # a unit that equals the background's plays no part, and what it drew is noise
    values = guesses @ weights + corrections - alike * corrections.sum(1, keepdim=True)
    squares = design.solver.square()
    errors = (residuals.square() @ squares.T).sqrt_() * (alike > 0)
    mean_errors = ((values.sign().T @ residuals).square_() * squares).sum(1).sqrt_() / patients
    return Shapley(values, errors, mean_errors, of_background @ weights, by_column)


def _half_differences(risk: Risk, x: Tensor, background: Tensor, design: _Design, unit_of: Tensor) -> Tensor:
    """(patients, pairs): half of a coalition's risk less its complement's."""
    pairs = design.members.shape[1]
    rows = torch.repeat_interleave(torch.tensor(design.starts, device=x.device).diff())
    found = x.new_empty(x.shape[1], pairs)
    step = max(64, (_CELLS if x.is_cpu else 200 * _CELLS) // (2 * len(x)))
    for start in range(0, pairs, step):
        part = slice(start, start + step)
        inside = design.members[:, part][unit_of]
        both = torch.cat([inside, 1 - inside], 1)
        outside, mixed = background[:, rows[part]].repeat(1, 2).mul_(1 - both), torch.empty_like(both)
        for own, out in zip(x.T, found, strict=True):
            torch.sub(*risk(torch.addcmul(outside, both, own[:, None], out=mixed)).chunk(2), out=out[part])
    return found / 2


def shared_out(found: Shapley, unit_of: Tensor) -> Shapley:
    """By column: each gets its guess, and of what its unit's value adds to theirs, a share by the guess's size."""

    def by_unit(values: Tensor) -> Tensor:
        return torch.zeros_like(found.values).index_add_(1, unit_of, values)

    size = found.guesses.abs() + 1e-12
    share = size / by_unit(size)[:, unit_of]
    values = found.guesses + share * (found.values - by_unit(found.guesses))[:, unit_of]
    errors = share * found.errors[:, unit_of], share.mean(0) * found.mean_errors[unit_of]
    return Shapley(values, *errors, found.base, found.guesses)
