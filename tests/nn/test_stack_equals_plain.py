"""A stack of M equals M `torch.nn` models, though the members differ in rows, features, widths and rates."""

from dataclasses import replace

import numpy as np
import plain
import pytest
import torch
from numpy.testing import assert_allclose

from raysurv.models.autosurv import AutoSurv
from raysurv.models.deepsurv import DeepSurv
from raysurv.models.ewas import Autoencoding, Ewas
from raysurv.models.pathway_vae import PathwayVae
from raysurv.nn.batches import Feed
from raysurv.nn.cox import risk_order
from raysurv.nn.loop import Member, Pack
from raysurv.nn.noise import window
from raysurv.nn.rows import Pathways, Rows
from raysurv.nn.stack import put, slots_of, take

EPOCHS = 4


def make_rows(seed, count, widths):
    rng = np.random.default_rng(seed)
    time, event = rng.integers(1, 12, count).astype(float), rng.random(count) < 0.6
    order, pathways, present = risk_order(time, event), None, {}
    blocks = {name: rng.random((width, count), dtype=np.float32) for name, width in widths.items()}
    if "genes" in widths:
        mask = rng.random((4 + seed, widths["genes"])) < 0.4
        mask[0] = True
        pathways, present = (
            Pathways("genes", len(mask), np.argwhere(mask).T),
            {"mirna": rng.random(count) < 0.8},
        )
    return Rows(blocks, time[order], event[order], present, pathways)


def varied(stage, **each):
    """Four members, two on each fold."""
    rates = {"lr": [0.003, 0.01, 0.002, 0.005], "l2": [0.1, 0.01, 0.03, 0.2], "lr_decay": [0, 0.5, 0, 0.1]}
    each = rates | {"momentum": [0.9, 0.5, 0, 0.8]} | each
    return [replace(stage, epochs=EPOCHS, **{k: v[i] for k, v in each.items()}) for i in range(4)]


WIDTHS = {"width": [5, 8, 6, 8], "dropout": [0.0, 0.2, 0.5, 0.1]}
TWO, JOINT = {"mrna": 9, "clinical": 3}, {"omics": 16, "clinical": 3}
GENES = {"genes": 14, "mirna": 5}
CASES = {
    "deepsurv-adam": (plain.DeepSurv, varied(DeepSurv(optimizer="adam"), **WIDTHS), TWO),
    "deepsurv-sgd-selu": (
        plain.DeepSurv,
        varied(DeepSurv(optimizer="sgd", activation="selu"), **WIDTHS),
        TWO,
    ),
    "deepsurv-batches": (plain.DeepSurv, varied(DeepSurv(optimizer="adam", batch_size=16), **WIDTHS), TWO),
    "deepsurv-one-rate": (plain.DeepSurv, [DeepSurv(optimizer="adam", lr=0.003, epochs=EPOCHS)] * 4, TWO),
    "deepsurv-large": (plain.DeepSurv, varied(DeepSurv(optimizer="sgd", width=260)), {"mrna": 200}),
    "deepsurv-large-adam": (
        plain.DeepSurv,
        varied(DeepSurv(optimizer="adam", layers=1, width=130)),
        {"mrna": 200},
    ),
    "ewas": (plain.Ewas, varied(Ewas(clusters=16, embedding=4, batch_size=16)), JOINT),
    "ewas-full-batch": (plain.Ewas, varied(Ewas(clusters=16, embedding=4, batch_size=None)), JOINT),
    "autoencoder": (plain.Autoencoder, varied(Autoencoding(widths=(8, 4), batch_size=16)), {"omics": 16}),
    "head": (plain.Head, varied(AutoSurv(), input_dropout=[0.3, 0.1, 0, 0.2], **WIDTHS), TWO),
    "vae": (plain.Vae, varied(PathwayVae(), latent=[2, 4, 3, 4], cycles=[1, 2, 1, 1]), GENES),
    "vae-no-annealing": (plain.Vae, varied(PathwayVae(annealing=False, optimizer="sgd")), GENES),
}


class Twin:
    """One member as a plain model. It is given the same starting weights, batches and noise."""

    def __init__(self, kind, settings, member, weights, sites):
        self.model, self.settings, self.member = (
            kind(weights, settings, member.train.layout),
            settings,
            member,
        )
        self.sites = sites

    def noise(self, step):
        sites = iter(self.sites)
        return lambda kind, shape: window(kind, 0, next(sites), step, torch.empty(shape[::-1])).T

    def blocks(self, rows=slice(None)):
        return {name: torch.tensor(block.T[rows]) for name, block in self.member.train.blocks.items()}

    def loss(self, picked, step, epoch):
        rows = self.member.train
        present = {name: has[picked] for name, has in rows.present.items()}
        batch = Rows({}, rows.time[picked], rows.event[picked], present)
        return self.model.loss(self.blocks(picked), batch, self.noise(step), epoch)

    def train(self):
        s, count, step = self.settings, len(self.member.train), 0
        kind, extra = (
            (torch.optim.Adam, {}) if s.optimizer == "adam" else (torch.optim.SGD, {"momentum": s.momentum})
        )
        optimizer = kind(self.model.parameters(), lr=s.lr, weight_decay=s.l2, **extra)
        for epoch in range(s.epochs):
            optimizer.param_groups[0]["lr"] = s.lr / (1 + s.lr_decay * epoch)
            shuffled = np.tile(np.random.default_rng([self.member.seed, epoch]).permutation(count), 2)
            for start in range(0, count, s.batch_size or count):
                optimizer.zero_grad()
                self.loss(np.sort(shuffled[start : start + (s.batch_size or count)]), step, epoch).backward()
                optimizer.step()
                step += 1


def build(case, device):
    kind, settings, widths = CASES[case]
    folds = [make_rows(0, 41, widths), make_rows(1, 37, {name: width - 1 for name, width in widths.items()})]
    pack = Pack([Member(folds[i // 2], None, seed=i // 2) for i in range(4)], 0, EPOCHS, device=device)
    network = type(settings[0]).network(settings, pack.stack())
    sites = sorted(module.site for module in network.modules() if hasattr(module, "site"))
    sites += [part[-1] for part in getattr(network, "parts", [])]
    slots = dict(slots_of(network))
    for i, member in enumerate(pack.members):  # away from the start, where zeros would hide mistakes
        rng = np.random.default_rng(i)
        member.earlier.state = {
            k: w + rng.normal(0, 0.05, w.shape).astype("f") for k, w in take(slots, i).items()
        }
        put(slots, i, member.earlier.state)
    twins = [Twin(kind, settings[i], member, take(slots, i), sites) for i, member in enumerate(pack.members)]
    return settings, pack, network, twins, Feed(folds, "efron", torch.device(device)).whole


@pytest.mark.parametrize("case", CASES)
def test_losses_and_gradients_equal_plain_models(case, device):
    _, _, network, twins, batch = build(case, device)
    losses = network.loss(batch, True)
    losses.sum().backward()
    for i, twin in enumerate(twins):
        expected = twin.loss(slice(None), 0, 0)
        expected.backward()
        assert losses[i].item() == pytest.approx(expected.item(), rel=1e-5)
        slots = dict(slots_of(network))
        for name, gradient in twin.model.gradients().items():
            ours = slots[name].part(i, slots[name].tensor.grad)
            assert_allclose(ours.cpu(), gradient, rtol=1e-3, atol=2e-5, err_msg=name)
            assert ours.abs().sum().item() == pytest.approx(
                slots[name].tensor.grad[i].abs().sum().item(), rel=1e-5
            )


@pytest.mark.parametrize("case", CASES)
def test_weights_and_outputs_equal_plain_models_after_training(case, device):
    settings, pack, _, twins, _ = build(case, device)
    for stage, outcome, twin in zip(settings, type(settings[0]).fit(settings, pack), twins, strict=True):
        twin.train()
        expected = twin.model.values()
        assert expected.keys() == outcome.weights.keys()
        for name, value in expected.items():
            assert_allclose(outcome.weights[name], value, rtol=1e-3, atol=2e-5, err_msg=name)
        if hasattr(stage, "risk"):
            risk = twin.model.eval()(twin.blocks(), None).detach()
            assert_allclose(
                stage.risk(outcome.weights, twin.member.train, device), risk, rtol=1e-3, atol=1e-4
            )


def test_skipping_the_loss_value_keeps_the_gradient():
    _, _, network, _, batch = build("vae", "cpu")
    weights = [slot.tensor for _, slot in slots_of(network) if slot.tensor.requires_grad]
    measured, skipped = (torch.autograd.grad(network.loss(batch, m).sum(), weights) for m in (True, False))
    assert all(map(torch.equal, measured, skipped))
