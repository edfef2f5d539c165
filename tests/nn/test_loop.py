from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sksurv.metrics import concordance_index_censored

from raysurv.models.networks.deepsurv import DeepSurv
from raysurv.models.networks.ewas import Ewas
from raysurv.nn.batches import Feed
from raysurv.nn.layers import Dropout
from raysurv.nn.loop import Member, Pack
from raysurv.nn.rows import Layout, Rows
from raysurv.nn.stack import Stack


def planted(seed, count, features=30, event_rate=0.7):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((features, count), dtype=np.float32)
    return Rows({"omics": x}, rng.exponential(np.exp(-1.5 * x[0])), rng.random(count) < event_rate)


MEMBER = Member(planted(0, 60), planted(1, 80), seed=3)


def fit(settings, members, start=0, **options):
    return type(settings[0]).fit(
        settings, Pack(members, start, options.pop("stop", settings[0].epochs), **options)
    )


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_diverged_member_leaves_its_pack_unchanged(optimizer, device):
    sound = DeepSurv(optimizer=optimizer, epochs=20, lr=0.01)
    beside_sound = fit([sound, replace(sound, lr=0.02)], [MEMBER] * 2, device=device)
    beside_wild = fit([sound, replace(sound, lr=1e30)], [MEMBER] * 2, device=device)
    assert [outcome.curve.diverged for outcome in beside_wild] == [False, True]
    assert beside_wild[0].curve == beside_sound[0].curve
    for name, value in beside_sound[0].weights.items():
        assert_array_equal(beside_wild[0].weights[name], value)


def test_score_and_weights_come_from_each_members_best_epoch(device):
    overfitting = DeepSurv(optimizer="adam", epochs=150, l2=0, dropout=0)
    settings = [replace(overfitting, lr=lr) for lr in (0.002, 0.05)]
    outcomes, valid = fit(settings, [MEMBER] * 2, device=device), MEMBER.valid
    best = [outcome.curve.epochs[np.argmax(outcome.curve.scores)] for outcome in outcomes]
    assert 150 > best[0] > best[1]
    for stage, outcome in zip(settings, outcomes, strict=True):
        risk = stage.risk(outcome.weights, valid, device)
        assert concordance_index_censored(valid.event, valid.time, risk)[0] == pytest.approx(
            max(outcome.curve.scores)
        )


@pytest.mark.parametrize(
    "stage", [DeepSurv(optimizer="adam", batch_size=16), Ewas(clusters=30, optimizer="sgd")]
)
def test_member_continued_in_another_pack_equals_one_trained_straight_through(stage):
    stage = replace(stage, epochs=8, keep="last", lr=0.003)
    (straight,) = fit([stage], [MEMBER])
    other = Member(planted(2, 55, features=24), planted(3, 70, features=24), seed=9)
    _, halfway = fit([replace(stage, lr=0.01), stage], [other, MEMBER], stop=4, want_state=True)
    (continued,) = fit([stage], [replace(MEMBER, earlier=halfway)], start=4)
    assert continued.curve.epochs == straight.curve.epochs
    for name, value in straight.weights.items():
        assert_allclose(continued.weights[name], value, atol=1e-5, err_msg=name)


def test_last_batch_of_one_never_reaches_batch_norm():
    rows = planted(0, 33)
    (batches,) = Feed([rows], "efron", torch.device("cpu")).epochs(range(1), 32, [0])
    seen = [set(batch.blocks["omics"][0, 0].tolist()) for batch in batches]
    assert [len(values) for values in seen] == [32, 32]
    assert set.union(*seen) == set(rows.blocks["omics"][0].tolist())


def test_training_survives_batches_without_events():
    rare = planted(0, 65, event_rate=0.03)
    (outcome,) = fit([Ewas(clusters=30, epochs=3, batch_size=4)], [Member(rare, None, seed=0)])
    assert 0 < rare.event.sum() < 5
    assert not outcome.curve.diverged


def test_dropout_drops_its_share_afresh_at_each_step():
    stack = Stack([Layout({})] * 2, [0, 1])
    dropout, ones = Dropout(stack, [0.1, 0.5]), torch.ones(1, 200, 100)
    first = dropout(ones)
    stack.step += 1
    both = (first == 0) & (dropout(ones) == 0)
    assert (first == 0).float().mean((1, 2)).tolist() == pytest.approx([0.1, 0.5], abs=0.01)
    assert both.float().mean((1, 2)).tolist() == pytest.approx([0.01, 0.25], abs=0.01)
    assert first.mean((1, 2)).tolist() == pytest.approx([1, 1], abs=0.02)
