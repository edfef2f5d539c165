"""The training loop: one pack of members, from one epoch to another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from math import ceil, gcd, inf, isfinite
from typing import Literal

import torch
from torch import Tensor

from raysurv.nn.batches import Batch, Feed
from raysurv.nn.cox import Ties
from raysurv.nn.kernels import quick_products
from raysurv.nn.network import Network
from raysurv.nn.optim import REVIEW_EVERY, Settings, optimizer_for
from raysurv.nn.rows import Rows
from raysurv.nn.stack import Stack, Weights, put_each, slots_of, take_each
from raysurv.parameters import BatchSize


@dataclass(frozen=True, kw_only=True)
class Training(Settings):
    batch_size: BatchSize = None
    keep: Literal["best", "last"] = "last"

    @property
    def ties(self) -> Ties:
        return "efron"


@dataclass
class Curve:
    """A member's training loss and held-out score at the epochs where it was looked at."""

    epochs: list[int] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)  # empty without held-out rows
    concordances: list[float] = field(default_factory=list)  # empty unless the score is something else

    @property
    def diverged(self) -> bool:
        return not all(map(isfinite, self.losses + self.scores))


@dataclass
class Outcome:
    """weights: those of the kept epoch. state: the last weights and the optimiser's, to continue from."""

    curve: Curve = field(default_factory=Curve)
    weights: Weights = field(default_factory=dict)
    state: Weights = field(default_factory=dict)


@dataclass(frozen=True)
class Member:
    """Neighbours that hold the very same `train` object and seed share their batches."""

    train: Rows
    valid: Rows | None
    seed: int
    earlier: Outcome = field(default_factory=Outcome)  # the rung before, or a pretrained `state`


@dataclass(frozen=True)
class Pack:
    """Members to train from epoch `start` to `stop`, and what is wanted back beside their curves."""

    members: Sequence[Member]
    start: int
    stop: int
    want_weights: bool = True
    want_state: bool = False
    noise_seed: int = 0
    device: str = "cpu"

    def stack(self, known: Sequence[Weights] = ()) -> Stack:
        layouts, seeds = [m.train.layout for m in self.members], [m.seed for m in self.members]
        return Stack(layouts, seeds, self.noise_seed, self.device, known)


def looks(stop: int) -> set[int]:
    """The epochs after which members are scored: each a fifth later than the one before, and the last."""
    epochs = [1]
    while epochs[-1] < stop:
        epochs.append(min(ceil(epochs[-1] * 1.2), stop))
    return set(epochs)


def train(
    network: Network,
    stack: Stack,
    settings: Sequence[Training],
    pack: Pack,
    criterion: Callable[[Tensor, Batch], Tensor] | None = None,
) -> list[Outcome]:
    """Trains each member as it would be trained alone. One that diverges affects no other.

    criterion: scores the held-out rows' risks, in place of the network's own score.
    """
    members, shared = pack.members, settings[0]
    runs = [len(list(run)) for _, run in groupby(members, lambda m: (id(m.train), id(m.valid), m.seed))]
    groups = members[:: gcd(*runs)]
    feed = Feed([member.train for member in groups], shared.ties, stack.device)
    held_out = [member.valid for member in groups if member.valid is not None]
    valid = Feed(held_out, shared.ties, stack.device).whole if held_out else None

    slots = dict(slots_of(network))
    optimizer = optimizer_for(slots, settings)
    everything = slots | optimizer.state
    put_each(everything, {i: member.earlier.state for i, member in enumerate(members)})
    outcomes = []
    for member in members:
        curve = Curve(**{name: [*values] for name, values in vars(member.earlier.curve).items()})
        outcomes.append(Outcome(curve, member.earlier.weights))

    def look(epoch: int, loss: Tensor) -> None:
        scores, concordances, keeping = [], [], []
        with torch.no_grad():
            network.eval().settle(feed.whole)
            if valid is not None:
                scores = network.score(valid).tolist()
                if criterion:
                    concordances, scores = scores, criterion(network(valid), valid).tolist()
        network.train()
        for i, (outcome, value) in enumerate(zip(outcomes, loss.tolist(), strict=True)):
            curve = outcome.curve
            kept = epoch == pack.stop
            if scores and settings[i].keep == "best":
                kept = not curve.scores or scores[i] > max(curve.scores)
            if kept and pack.want_weights:
                keeping.append(i)
            curve.epochs.append(epoch)
            curve.losses.append(value)
            curve.scores += scores[i : i + 1]
            curve.concordances += concordances[i : i + 1]
        for i, weights in zip(keeping, take_each(slots, keeping), strict=True):
            outcomes[i].weights = weights

    scored, seeds = looks(pack.stop), [member.seed for member in groups]
    rows = min(len(members[0].train), shared.batch_size or inf)
    with quick_products(rows * max(weight.numel() for weight in optimizer.weights)):
        epochs = feed.epochs(range(pack.start, pack.stop), shared.batch_size, seeds)
        for epoch, batches in enumerate(epochs, pack.start):
            stack.epoch, measure, losses = epoch, epoch + 1 in scored, []
            optimizer.start_epoch(epoch)
            for stack.step, batch in enumerate(batches, epoch * len(batches)):
                review = optimizer.reviews and stack.step % (REVIEW_EVERY * len(batches)) == 0
                loss = network.loss(batch, measure or review)
                if review:
                    optimizer.review(loss)
                optimizer.step(loss, stack.step + 1)
                network.after_step(batch)
                losses.append(loss.detach())
            if measure:
                look(epoch + 1, torch.stack(losses).mean(0))
                if all(outcome.curve.diverged for outcome in outcomes):
                    break
    if pack.want_state:
        for outcome, state in zip(outcomes, take_each(everything, range(len(members))), strict=True):
            outcome.state = state
    return outcomes
