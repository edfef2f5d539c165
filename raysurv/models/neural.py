"""Stages and models that run on the stacked engine."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import torch
from torch import Tensor

from raysurv.models.base import Footprint, Stage
from raysurv.models.clinical_path import on_path
from raysurv.models.preparation import OmicsModel
from raysurv.nn.batches import Batch, Feed, steps_per_epoch
from raysurv.nn.combined import Combined, OffsetRows, OnPath, copy_of, together
from raysurv.nn.cox import Ties
from raysurv.nn.loop import Outcome, Pack, Training, train
from raysurv.nn.network import Network
from raysurv.nn.rows import CLINICAL, Layout, Rows
from raysurv.nn.stack import Stack, Weights, put_each, slots_of
from raysurv.parameters import Count, Rule

Members = Annotated[int, Rule(lambda value: 1 <= value <= 100, "must be from 1 to 100")]

_PATH = "clinical_path"  # its coefficients' name among the weights


@dataclass(frozen=True, kw_only=True)
class NeuralStage(Training, Stage):
    gpu: ClassVar[bool] = True

    epochs: Count = 500

    @classmethod
    @abstractmethod
    def network(cls, settings: Sequence[Self], stack: Stack) -> Network:
        """The stacked network, with one member for each of `settings`."""

    def structure(self) -> Hashable:
        """The parameters that change which layers there are. Widths and rates may differ within a stack."""
        return ()

    @property
    def budget(self) -> int:
        return self.epochs

    @property
    def keeps_best_epoch(self) -> bool:
        return self.keep == "best"

    def shape(self, rows: int) -> tuple[Hashable, ...]:
        steps = steps_per_epoch(rows, self.batch_size)
        return *super().shape(rows), self.structure(), self.optimizer, self.ties, self.batch_size, steps

    @classmethod
    def fit(cls, settings: Sequence[Self], pack: Pack) -> list[Outcome]:
        known = [stage.learn(member.train) for stage, member in zip(settings, pack.members, strict=True)]
        stack = pack.stack(known)
        outcomes = cls._train(settings, stack, pack)
        for outcome, own in zip(outcomes, known, strict=True):
            outcome.weights = outcome.weights and outcome.weights | own
        return outcomes

    @classmethod
    def _train(cls, settings: Sequence[Self], stack: Stack, pack: Pack) -> list[Outcome]:
        return train(cls.network(settings, stack), stack, settings, pack)

    def footprint(self, layout: Layout, rows: int) -> Footprint:
        slots = dict(slots_of(self.network([self], Stack([layout], [0])))).values()
        weights = sum(slot.tensor.numel() for slot in slots)
        units = sum(slot.tensor.shape[1] for slot in slots if slot.tensor.ndim == 3)
        batch = min(rows, self.batch_size or rows)
        per_step = 3 * batch * weights + 60 * weights + 200 * batch * units
        steps = steps_per_epoch(rows, batch)
        return Footprint(20 * weights + 24 * batch * (units + 4), steps * per_step, steps)

    def copies(self, weights: Weights) -> list[Weights]:
        """The weights of each network that `infer` averages."""
        return [weights]

    def loaded(self, weights: Weights, layout: Layout, device: str) -> Any:
        """The network with saved weights, ready to evaluate. It has a member for each of `copies`."""
        copies = self.copies(weights)
        stack = Stack([layout] * len(copies), [0] * len(copies), device=device, known=copies)
        network = self.network([self] * len(copies), stack).eval().requires_grad_(False)
        put_each(dict(slots_of(network)), dict(enumerate(copies)))
        return network

    def infer(
        self, weights: Weights, rows: Rows, device: str, output: Callable[[Any, Batch], Sequence[Tensor]]
    ) -> list[np.ndarray]:
        """`output(network, batch)` for this one member, without the member axis and in the rows' order."""
        feed = Feed([rows], self.ties, torch.device(device))
        outputs = output(self.loaded(weights, rows.layout, device), feed.whole)
        return [x.mean(0).cpu().numpy()[..., feed.order[0].argsort()] for x in outputs]


@dataclass(frozen=True, kw_only=True)
class NeuralModel(NeuralStage, OmicsModel):
    """A model whose `network` is a `RiskNetwork`.

    clinical_path: a ridge Cox model of the covariates is fitted first and then held fixed. The network
        starts from zero, and learns what that model leaves over.
    members: that many networks are trained from different seeds, and their mean risk is what is scored.
    """

    keep: Literal["best", "last"] = "best"
    ties: Ties = "efron"
    clinical_path: bool = False
    members: Members = 1

    def shape(self, rows: int) -> tuple[Hashable, ...]:
        return *super().shape(rows), self.clinical_path, self.members

    def footprint(self, layout: Layout, rows: int) -> Footprint:
        one = super().footprint(layout, rows)
        return Footprint(self.members * one.memory, self.members * one.work, one.steps)

    @classmethod
    def fit(cls, settings: Sequence[Self], pack: Pack) -> list[Outcome]:
        shared, members = settings[0], pack.members
        paths: Sequence[np.ndarray] = ()
        if shared.clinical_path and CLINICAL in members[0].train.blocks:
            once = cache(partial(on_path, shared))
            paths, trains, valids = zip(*(once(m.train, m.valid) for m in members), strict=True)
            members = [replace(m, train=t, valid=v) for m, t, v in zip(members, trains, valids, strict=True)]
        if shared.members == 1:
            outcomes = cls.fit_networks(settings, replace(pack, members=members))
        else:
            copies = [copy_of(m, number, pack.start > 0) for number in range(shared.members) for m in members]
            each = cls.fit_networks([*settings] * shared.members, replace(pack, members=copies))
            outcomes = [together(each[i :: len(members)]) for i in range(len(members))]
        for outcome, path in zip(outcomes, paths, strict=False):
            path = path if shared.members == 1 else np.stack([path] * shared.members)
            outcome.weights = outcome.weights and outcome.weights | {_PATH: path}
        return outcomes

    @classmethod
    def fit_networks(cls, settings: Sequence[Self], pack: Pack) -> list[Outcome]:
        """Trains one network for each of the pack's members, among which are now the copies to average."""
        return super().fit(settings, pack)

    @classmethod
    def in_training(cls, settings: Sequence[Self], stack: Stack, rows: Rows) -> Network:
        """`network`, with what the options add to it. rows: any member's."""
        network, copies = cls.network(settings, stack), settings[0].members
        return Combined(network, copies, rows) if copies > 1 or isinstance(rows, OffsetRows) else network

    @classmethod
    def _train(cls, settings: Sequence[Self], stack: Stack, pack: Pack) -> list[Outcome]:
        network = cls.in_training(settings, stack, pack.members[0].train)
        fed = cache(lambda rows: rows.fed() if isinstance(rows, OffsetRows) else rows)
        members = [replace(m, train=fed(m.train), valid=fed(m.valid)) for m in pack.members]
        judge = None if settings[0].select == "c_index" else partial(cls.criterion, settings, stack.known)
        return train(network, stack, settings, replace(pack, members=members), judge)

    def copies(self, weights: Weights) -> list[Weights]:
        if self.members == 1:
            return [weights]
        return [{name: array[i] for name, array in weights.items()} for i in range(self.members)]

    def loaded(self, weights: Weights, layout: Layout, device: str) -> Any:
        network = super().loaded(weights, layout, device)
        if _PATH in weights:
            path = torch.tensor(self.copies(weights)[0][_PATH], dtype=torch.float32, device=device)
            return OnPath(network, path)
        return network

    def risk(self, weights: Weights, rows: Rows, device: str) -> np.ndarray:
        return self.infer(weights, rows, device, lambda network, batch: [network(batch)])[0]
