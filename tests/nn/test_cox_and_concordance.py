import numpy as np
import plain
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.special import logsumexp
from sksurv.linear_model.coxph import CoxPHOptimizer
from sksurv.metrics import concordance_index_censored

from raysurv.nn.concordance import c_index, concordance
from raysurv.nn.cox import RiskSets, cox_loss, risk_order

in_both_forms = pytest.mark.parametrize(
    "form", [lambda sets: sets, RiskSets.tabulated], ids=["sums", "table"]
)


def loss_of(risk, time, event, ties="efron", device="cpu", form=lambda sets: sets):
    order = risk_order(time, event)
    time, event = (torch.tensor(np.ravel(x)[order], device=device)[None] for x in (time, event))
    return cox_loss(
        torch.as_tensor(risk, device=device)[order][None], form(RiskSets.of(time, event, ties=ties))
    )[0]


@st.composite
def cohorts(draw):
    """Few distinct times and risks, so that both are often tied."""
    rows = draw(
        st.lists(st.tuples(st.integers(-6, 6), st.integers(0, 5), st.booleans()), min_size=2, max_size=70)
    )
    risk, time, event = map(np.array, zip(*rows, strict=True))
    assume(event.any() and (time > time[event].min()).any())
    return risk / 2, time.astype(float), event


@in_both_forms
@pytest.mark.parametrize("ties", ["efron", "breslow"])
@given(cohorts())
def test_loss_equals_scikit_survival_in_any_row_order(form, ties, cohort):
    risk, time, event = cohort
    per_row = CoxPHOptimizer(risk[:, None], event, time, np.zeros(1), ties).nlog_likelihood(np.ones(1))
    for order in (slice(None), np.random.default_rng(0).permutation(len(risk))):
        ours = loss_of(risk[order], time[order], event[order], ties, form=form)
        assert ours.item() == pytest.approx(per_row * len(risk) / event.sum(), abs=1e-10)


@in_both_forms
@given(cohorts())
def test_gradient_equals_that_of_the_definition(form, cohort):
    risk, time, event = cohort
    risk = torch.tensor(risk, requires_grad=True)
    losses = loss_of(risk, time, event, form=form), plain.cox_loss(risk, time, event)
    torch.testing.assert_close(*(torch.autograd.grad(loss, risk)[0] for loss in losses))


@given(cohorts())
def test_c_index_equals_scikit_survival(cohort):
    risk, time, event = cohort
    assert c_index(risk, time, event) == pytest.approx(
        concordance_index_censored(event, time, risk)[0], abs=1e-12
    )


@in_both_forms
@pytest.mark.parametrize("scale", [1e2, 1e4, 1e8])
def test_loss_is_exact_for_large_risks(form, scale, device):
    rng = np.random.default_rng(0)
    time, event = rng.permutation(50).astype(float), rng.random(50) < 0.7
    risk = scale * (5 + rng.normal(size=50) - time / 10)
    expected = np.mean(
        [logsumexp(risk[time >= t]) - r for r, t in zip(risk[event], time[event], strict=True)]
    )
    tensor = torch.tensor(risk, requires_grad=True)
    loss = loss_of(tensor, time, event, device=device, form=form)
    loss.backward()
    assert loss.item() == pytest.approx(expected, rel=1e-9)
    assert tensor.grad.sum().item() == pytest.approx(0, abs=1e-9)


@in_both_forms
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_risk_that_is_not_finite_spoils_only_its_own_member(form, bad):
    sets = form(RiskSets.of(torch.tensor([[3.0, 2.0, 1.0]]), torch.ones(1, 3)))
    risk = torch.tensor([[bad, 0.0, 1.0], [-1.0, 0.0, 1.0]])
    assert cox_loss(risk, sets)[1] == cox_loss(risk[1:], sets)[0]
    assert concordance(risk, sets).tolist() == [pytest.approx(np.nan, nan_ok=True), 1]


@pytest.mark.parametrize("event", [[False, False, False], [True]])
def test_batch_without_events_or_with_one_row_adds_nothing(event):
    risk = torch.linspace(1, 2, len(event), requires_grad=True)
    loss = loss_of(risk, np.arange(len(event), dtype=float), np.array(event))
    loss.backward()
    assert loss == 0
    assert not risk.grad.any()


def test_events_as_integers_booleans_or_a_column_give_one_result():
    risk = np.array([0.3, -1, 2, 0.5])
    time = np.array([2.0, 5, 1, 2])
    event = np.array([True, False, True, True])
    forms = [event, event.astype(int), event.astype(float)[:, None]]
    assert len({(loss_of(risk, time, form).item(), c_index(risk, time, form)) for form in forms}) == 1


def test_an_event_precedes_a_censoring_at_the_same_time():
    assert c_index(np.array([1.0, 0.0]), np.array([4.0, 4.0]), np.array([True, False])) == 1
    assert np.isnan(c_index(np.array([1.0, 0.0]), np.array([4.0, 4.0]), np.array([True, True])))


def test_c_index_of_all_members_on_folds_of_unequal_length(device):
    rng, sizes = np.random.default_rng(0), [300, 257]
    time, event, risk = np.zeros((2, 300)), np.zeros((2, 300), bool), rng.normal(size=(6, 300)).round(1)
    for fold, size in enumerate(sizes):
        t, e = rng.integers(0, 40, size), rng.random(size) < 0.5
        time[fold, :size], event[fold, :size] = t[risk_order(t, e)], e[risk_order(t, e)]
    tensors = [torch.tensor(x, device=device) for x in (risk, time, event)]
    expected = [
        concordance_index_censored(*(x[: sizes[m // 3]] for x in (event[m // 3], time[m // 3], risk[m])))[0]
        for m in range(6)
    ]
    assert concordance(tensors[0], RiskSets.of(*tensors[1:])).tolist() == pytest.approx(expected)


@in_both_forms
@pytest.mark.parametrize("gap", [0, 40, -40, 1e4])
@given(cohorts(), st.randoms())
def test_strata_add_up_their_own_likelihoods_and_pairs(form, gap, cohort, random):
    risk, time, event = cohort
    strata = np.array([random.randrange(3) for _ in risk])
    order, tensor = risk_order(time, event, strata), torch.tensor(risk, requires_grad=True)
    sets = form(RiskSets.of(*(torch.tensor(x[order])[None] for x in (time, event, strata))))
    ours = cox_loss((tensor - gap * torch.tensor(strata))[order][None], sets)[0]  # a stratum's level is free
    parts = [strata == k for k in range(3)]
    expected = sum(plain.cox_loss(tensor[p], time[p], event[p]) * event[p].sum() for p in parts) / event.sum()
    assert ours.item() == pytest.approx(expected.item(), abs=1e-8)
    torch.testing.assert_close(*(torch.autograd.grad(loss, tensor)[0] for loss in (ours, expected)))

    outlives = (time > time[:, None]) | ((time == time[:, None]) & ~event)
    pairs = event[:, None] & outlives & (strata == strata[:, None])
    credit = (np.sign(risk[:, None] - risk)[pairs] + 1) / 2
    assert c_index(risk, time, event, strata) == pytest.approx(
        credit.mean() if pairs.any() else np.nan, nan_ok=True
    )
