"""The KernelSHAP solver against the definition of Shapley values, and against shap."""

from math import comb

import numpy as np
import pytest
import shap
import torch
from numpy.testing import assert_allclose

from raysurv.explain.kernel import across_the_centre, along_the_path, kernel_shap, pairs_for


def game(columns, device="cpu"):
    """A tanh network's risk, three patients, and four background rows of unequal weight."""
    rng = np.random.default_rng(columns)
    first, last, x, background = (
        torch.tensor(rng.normal(size=shape), dtype=torch.float32, device=device)
        for shape in ((8, columns), 8, (columns, 3), (columns, 4))
    )
    return (
        lambda rows: last @ (first @ rows / columns**0.5).tanh(),
        x,
        background,
        x.new_tensor([0.1, 0.2, 0.3, 0.4]),
    )


def solved(risk, x, background, weights, unit_of=None, *, pairs=None, seed=0, gradients=True):
    unit_of = torch.arange(len(x), device=x.device) if unit_of is None else torch.tensor(unit_of)

    def changed(places, changes):
        return risk(
            background.mean(1, keepdim=True).repeat(1, changes.shape[1]).index_add(0, places, changes)
        )

    slopes = along_the_path(risk) if gradients else across_the_centre(changed, len(background))
    pairs = pairs_for(int(unit_of.max()) + 1, len(weights), pairs)
    return kernel_shap(risk, slopes, x, background, weights, unit_of, pairs=pairs, seed=seed)


def by_definition(risk, x, background, weights, unit_of):
    units = max(unit_of) + 1
    coalitions = np.arange(2**units)
    inside = (coalitions >> np.arange(units)[:, None]) & 1 == 1
    mask, values = torch.tensor(inside[unit_of], device=x.device), np.zeros((x.shape[1], units))
    for patient, own in zip(values, x.T, strict=True):
        worth = sum(
            w * risk(own[:, None].where(mask, row[:, None]))
            for w, row in zip(weights, background.T, strict=True)
        )
        worth = worth.double().cpu().numpy()
        for unit in range(units):
            without = coalitions[~inside[unit]]
            share = (
                1
                / units
                / np.array([comb(units - 1, size) for size in range(units)])[inside[:, without].sum(0)]
            )
            patient[unit] = share @ (worth[without + 2**unit] - worth[without])
    return values


@pytest.mark.parametrize("columns", [1, 2, 12])
def test_up_to_twelve_features_get_their_exact_shapley_values(columns, device):
    found = solved(*game(columns, device))
    assert_allclose(found.values.cpu(), by_definition(*game(columns, device), range(columns)), atol=1e-5)
    assert not found.errors.any()


def test_columns_of_one_unit_play_together():
    unit_of = [0, 1, 1, 2, 0, 3, 3, 3]
    assert_allclose(
        solved(*game(8), unit_of, gradients=False).values, by_definition(*game(8), unit_of), atol=1e-5
    )


def test_values_equal_shaps_when_it_is_given_every_coalition():
    risk, x, background, weights = game(9)
    theirs = shap.KernelExplainer(
        lambda rows: risk(torch.tensor(rows.T).float()).numpy(), background.T.numpy()
    )
    expected = theirs.shap_values(x.T.numpy(), l1_reg=False, silent=True)
    assert_allclose(solved(risk, x, background, 0 * weights + 0.25).values, expected, atol=1e-5)


@pytest.mark.parametrize("gradients", [True, False])
def test_sampled_values_are_unbiased_and_their_standard_errors_true(gradients):
    truth = by_definition(*game(14), range(14))
    runs = [solved(*game(14), pairs=200, seed=seed, gradients=gradients) for seed in range(60)]
    values, errors = (np.array([getattr(run, part) for run in runs]) for part in ("values", "errors"))
    assert np.abs(values.mean(0) - truth).mean() < 0.3 * errors.mean()
    assert errors.mean() == pytest.approx(values.std(0).mean(), rel=0.15)
    assert np.mean([run.mean_errors for run in runs]) == pytest.approx(
        np.abs(values).mean(1).std(0).mean(), rel=0.25
    )


def test_values_sum_to_the_risk_less_the_base_and_none_is_zeroed(device):
    risk, x, background, weights = game(300, device)
    x[7] = background[7] = 1
    found = solved(risk, x, background, weights)
    assert_allclose((found.values.sum(1) + found.base).cpu(), risk(x).cpu(), atol=1e-5)
    # The one feature that the background shares.
    assert (found.values == 0).nonzero()[:, 1].tolist() == [
        7,
        7,
        7,
    ]


def test_a_linear_model_gets_its_closed_form_without_gradients():
    _, x, background, weights = game(200)
    slopes = torch.linspace(-1, 1, 200)
    found = solved(lambda rows: slopes @ rows, x, background, weights, gradients=False)
    assert_allclose(found.values, (x.T - background @ weights) * slopes, atol=1e-4)
