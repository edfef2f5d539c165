"""A stack of M equals M `torch.nn` models, though the members differ in rows, features, widths and rates."""

from dataclasses import replace

import numpy as np
import plain
import pytest
import torch
from numpy.testing import assert_allclose

from raysurv.models.networks.ewas import Autoencoding
from raysurv.models.networks.mocsc import Denoising
from raysurv.models.networks.pathway_vae import PathwayVae, Vaes
from raysurv.models.neural import NeuralStage
from raysurv.models.registry import MODELS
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
        pathways = Pathways("genes", len(mask), np.argwhere(mask).T)
        present = {"mirna": rng.random(count) < 0.8}
    return Rows(blocks, time[order], event[order], present, pathways)


def varied(stage, **each):
    """Four members, two on each fold."""
    rates = {"lr": [0.003, 0.01, 0.002, 0.005], "l2": [0.1, 0.01, 0.03, 0.2], "lr_decay": [0, 0.5, 0, 0.1]}
    each = rates | {"momentum": [0.9, 0.5, 0, 0.8]} | each
    return [replace(stage, epochs=EPOCHS, **{k: v[i] for k, v in each.items()}) for i in range(4)]


WIDTHS = {"width": [5, 8, 6, 8], "dropout": [0.0, 0.2, 0.5, 0.1]}
TWO, JOINT = {"mrna": 9, "clinical": 3}, {"omics": 16, "clinical": 3}
GENES = {"genes": 14, "mirna": 5}
THREE, SAME = {"mrna": 9, "mirna": 5, "cnv": 6, "clinical": 3}, {"mrna": 10, "clinical": 3, "same": 0}
RATES = {"dropout": WIDTHS["dropout"]}


def case(name, widths, each=WIDTHS, **fixed):
    return varied(MODELS[name](**fixed), **each), widths


CASES = {
    "deepsurv-adam": case("deepsurv", TWO, optimizer="adam"),
    "deepsurv-sgd-selu": case("deepsurv", TWO, activation="selu"),
    "deepsurv-batches": case("deepsurv", TWO, optimizer="adam", batch_size=16),
    "deepsurv-one-rate": ([MODELS["deepsurv"](optimizer="adam", lr=0.003, epochs=EPOCHS)] * 4, TWO),
    "deepsurv-row-space": case("deepsurv", {"mrna": 200, "clinical": 3}, {}, width=260),
    "deepsurv-row-space-batches": case("deepsurv", {"mrna": 200}, batch_size=16),
    "deepsurv-large-adam": case("deepsurv", {"mrna": 200}, {}, optimizer="adam", layers=1, width=130),
    "deepsurv-l1": case("deepsurv", {"mrna": 200}, WIDTHS | {"l1": [0.01, 0, 0.1, 0.001]}),
    "cox_nnet": case("cox_nnet", {"mrna": 120, "clinical": 3}, {}),
    "aecox": case(
        "aecox", THREE, WIDTHS | {"code": [3, 2, 4, 4], "reconstruction": [0.2, 0.9, 0.5, 0]}, layers=4
    ),
    "aecox-shallow": case("aecox", TWO, WIDTHS | {"l1": [0.01, 0, 0.1, 0.001]}, layers=0),
    "ewas": case("ewas", JOINT, {}, clusters=16, embedding=4, batch_size=16),
    "ewas-full-batch": case("ewas", JOINT, {}, clusters=16, embedding=4, batch_size=None),
    "ewas-wide": case(
        "ewas", JOINT | {"omics": 600}, {}, clusters=600, embedding=150, batch_size=16, optimizer="sgd"
    ),
    "autoencoder": (varied(Autoencoding(widths=(8, 4), batch_size=16)), {"omics": 16}),
    "autosurv": case("autosurv", TWO, WIDTHS | {"input_dropout": [0.3, 0.1, 0, 0.2]}),
    "salmon": case("salmon", TWO),
    "vae": (varied(PathwayVae(), latent=[2, 4, 3, 4], cycles=[1, 2, 1, 1]), GENES),
    "vae-no-annealing": (varied(PathwayVae(annealing=False, optimizer="sgd")), GENES),
    "surv_omivae": case("surv_omivae", GENES | {"clinical": 3}, WIDTHS | {"vae_weight": [0.1, 1, 0.5, 0.01]}),
    "cox_pasnet": case(
        "cox_pasnet", GENES | {"clinical": 3}, WIDTHS | {"last_width": [4, 3, 5, 5]}, coding_every=2
    ),
    "mdcadon": case(
        "mdcadon", THREE, WIDTHS | {"fusion_weight": [1, 2, 0.5, 1]}, first_width=7, batch_size=16
    ),
    "mdcadon-concatenate": case("mdcadon", GENES | {"clinical": 3}, fusion="concatenate", fusion_width=6),
    "mogonet": case(
        "mogonet", GENES | {"clinical": 3}, WIDTHS | {"neighbours": [2, 5, 3, 8]}, fusion_width=6
    ),
    "mocsc": case("mocsc", THREE, RATES | {"horizon": [4, 6, None, 5]}, fusion_width=6),
    "denoising": (
        varied(Denoising(), width=[5, 8, 6, 8], latent=[2, 4, 3, 4], sparsity=[0, 1, 0.1, 0.01]),
        THREE,
    ),
    "fnn": case("fnn", TWO),
    "deephit": case(
        "deephit", TWO, WIDTHS | {"ranking": [0, 0.5, 1, 0.2], "sigma": [0.1, 0.2, 1, 0.5]}, bins=4
    ),
    "deephit-batches": case("deephit", TWO, bins=4, batch_size=16),
    "deepomicssurv": case(
        "deepomicssurv", SAME, WIDTHS | {"mse_share": [1, 0, 3, 2]}, filters=4, batch_size=16
    ),
    "deepomicssurv-whole": case(
        "deepomicssurv", SAME, filters=6, heads=3, kernel=5, batch_size=None, optimizer="sgd"
    ),
    "cnn": case("cnn", SAME, filters=4, batch_size=16),
    "rnn": case("rnn", SAME, chunk=3, batch_size=16),
}


def test_every_network_and_pretraining_stage_has_a_case():
    stages = {kind for model in MODELS.values() for kind in (model, type(getattr(model, "pretrain", None)))}
    assert {kind for kind in stages if issubclass(kind, NeuralStage)} == {
        type(s[0]) for s, _ in CASES.values()
    }


class Twin:
    """One member as a plain model. It is given the same starting weights, batches and noise."""

    def __init__(self, settings, member, weights, sites):
        self.settings, self.member, self.sites = settings, member, sites
        self.model = plain.TWINS[type(settings).__name__](weights, settings, member.train.layout)
        self.blocks = {name: torch.tensor(block.T) for name, block in member.train.blocks.items()}

    def noise(self, step):
        sites = iter(self.sites)
        return lambda kind, shape: window(kind, 0, next(sites, 0), step, torch.empty(shape[::-1])).T

    def train(self):
        plain.train(self.model, self.settings, self.blocks, self.member.train, self.member.seed, self.noise)


def sites_of(network):
    """The numbers of the network's sources of noise, in the order in which it draws."""
    vaes = getattr(getattr(network, "vae_loss", None), "__self__", network)
    sites = [part[-1] for part in vaes.parts] if isinstance(vaes, Vaes) else []
    return sites + sorted(module.site for module in network.modules() if getattr(module, "used", False))


def build(case, device):
    settings, widths = CASES[case]
    fewer, widths = "same" not in widths, {name: width for name, width in widths.items() if width}
    folds = [
        make_rows(0, 41, widths),
        make_rows(1, 37, {name: width - fewer for name, width in widths.items()}),
    ]
    pack = Pack([Member(folds[i // 2], None, seed=i // 2) for i in range(4)], 0, EPOCHS, device=device)
    known = [stage.learn(member.train) for stage, member in zip(settings, pack.members, strict=True)]
    network = type(settings[0]).network(settings, pack.stack(known))
    slots = dict(slots_of(network))
    for i, member in enumerate(pack.members):  # away from the start, where zeros would hide mistakes
        rng = np.random.default_rng(i)
        member.earlier.state = {
            k: w + rng.normal(0, 0.05, w.shape).astype("f") for k, w in take(slots, i).items()
        }
        put(slots, i, member.earlier.state)
    twins = [
        Twin(settings[i], member, take(slots, i) | known[i], sites_of(network))
        for i, member in enumerate(pack.members)
    ]
    return settings, pack, network, twins, Feed(folds, "efron", torch.device(device)).whole


@pytest.mark.parametrize("case", CASES)
def test_losses_and_gradients_equal_plain_models(case, device):
    _, _, network, twins, batch = build(case, device)
    losses = network.loss(batch, True)
    losses.sum().backward()
    for i, twin in enumerate(twins):
        expected = twin.model.loss(twin.blocks, twin.member.train, twin.noise(0), 0)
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
        assert expected.keys() == outcome.weights.keys() - stage.learn(twin.member.train).keys()
        for name, value in expected.items():
            assert_allclose(outcome.weights[name], value, rtol=1e-3, atol=2e-5, err_msg=name)
        if hasattr(stage, "risk"):
            risk = twin.model.eval()(twin.blocks, None).detach()
            assert_allclose(
                stage.risk(outcome.weights, twin.member.train, device), risk, rtol=1e-3, atol=1e-4
            )


@pytest.mark.parametrize("case", ["vae", "cox_pasnet", "autoencoder", "deepsurv-adam"])
def test_a_member_alone_equals_its_plain_model(case, device):
    settings, pack, _, twins, _ = build(case, device)
    (outcome,) = type(settings[1]).fit(settings[1:2], replace(pack, members=pack.members[1:2]))
    twins[1].train()
    for name, value in twins[1].model.values().items():
        assert_allclose(outcome.weights[name], value, rtol=1e-3, atol=2e-5, err_msg=name)


@pytest.mark.parametrize("case", ["vae", "autoencoder", "aecox"])
def test_skipping_the_loss_value_keeps_the_gradient(case):
    _, _, network, _, batch = build(case, "cpu")
    weights = [slot.tensor for _, slot in slots_of(network) if slot.tensor.requires_grad]
    measured, skipped = (torch.autograd.grad(network.loss(batch, m).sum(), weights) for m in (True, False))
    assert all(map(torch.equal, measured, skipped))


def test_rate_backs_off_as_in_a_plain_loop_whenever_the_penalised_loss_rises(device):
    settings, pack, _, twins, _ = build("cox_nnet", device)
    settings = [replace(stage, lr=0.1, momentum=0.97, lr_backoff=0.5, epochs=60) for stage in settings]
    outcomes = type(settings[0]).fit(settings, replace(pack, stop=60, want_state=True))
    assert min(outcome.state["gain"][0] for outcome in outcomes) < 1
    for stage, outcome, twin in zip(settings, outcomes, twins, strict=True):
        twin.settings = stage
        twin.train()
        risk = twin.model.eval()(twin.blocks, None).detach()
        assert_allclose(stage.risk(outcome.weights, twin.member.train, device), risk, atol=2e-3)
