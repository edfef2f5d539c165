"""Networks that read all features as one sequence, and predict a scaled time under DeepOmicsSurv's loss."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from raysurv.features.filters import MostVariable
from raysurv.features.scalers import MinMax
from raysurv.features.step import Reducer, Step
from raysurv.models.base import Footprint
from raysurv.models.neural import NeuralModel
from raysurv.models.preparation import Reduce
from raysurv.models.targets import TimePredictor, time_error
from raysurv.nn.batches import Batch
from raysurv.nn.cox import cox_loss
from raysurv.nn.loop import Outcome, Pack
from raysurv.nn.network import RiskNetwork
from raysurv.nn.rows import Layout
from raysurv.nn.stack import Stack, by_member
from raysurv.parameters import BatchSize, Count, Penalty, Probability


@dataclass(frozen=True, kw_only=True)
class SequenceModel(TimePredictor, NeuralModel):
    """One output cannot be both a hazard and a time: it is the time, and its negative is the risk."""

    reduce: Reduce = "pca"
    cox_share: Penalty = 1.0
    mse_share: Penalty = 5.0
    # With less of these two, the Cox loss stretches the output until it is no time.
    output_penalty: Penalty = 1.0
    dropout: Probability = 0.2
    epochs: Count = 60
    batch_size: BatchSize = 64

    @staticmethod
    def scaled_time(risk: Tensor) -> Tensor:
        return -risk

    def paper_steps(self) -> tuple[Step, ...]:
        return MostVariable(self.most_features()), MinMax()

    def last_steps(self, steps: tuple[Step, ...]) -> tuple[Step, ...]:
        reduced = isinstance(steps[-1], Reducer)
        return (MinMax(),) if reduced and self.preprocess == "paper" else super().last_steps(steps)

    def footprint(self, layout: Layout, rows: int) -> Footprint:
        """Most weights are used at every place of the sequence."""
        once, places = super().footprint(layout, rows), 1 + sum(layout.widths.values()) / 8
        return Footprint(places * once.memory, places * once.work, once.steps)

    @classmethod
    def fit(cls, settings: Sequence[Self], pack: Pack) -> list[Outcome]:
        """Padding would move a sequence's places, so members stack only with others of the same widths."""
        alike = defaultdict(list)
        outcomes: dict[int, Outcome] = {}
        for i, member in enumerate(pack.members):
            alike[tuple(member.train.layout.widths.values())].append(i)
        for places in alike.values():
            part = replace(pack, members=[pack.members[i] for i in places])
            outcomes.update(zip(places, super().fit([settings[i] for i in places], part), strict=True))
        return [outcomes[i] for i in range(len(settings))]


class SequenceNetwork(RiskNetwork):
    def __init__(self, settings: Sequence[SequenceModel], stack: Stack) -> None:
        super().__init__()
        self.stack, self.length = stack, sum(stack.layouts[0].widths.values())
        shares = [[member.cox_share, member.mse_share, member.output_penalty] for member in settings]
        self.cox_share, self.mse_share, self.output_penalty = torch.tensor(shares, device=stack.device).T

    @abstractmethod
    def time(self, features: Tensor, batch: Batch) -> Tensor:
        """(members, 1, rows) of scaled times, from (groups, length, rows)."""

    def as_channel(self, features: Tensor) -> Tensor:
        """(members, 1, rows, length)."""
        return by_member(features, len(self.stack)).mT.unsqueeze(1).contiguous()

    def forward(self, batch: Batch) -> Tensor:
        return -self.time(torch.cat(list(batch.blocks.values()), 1), batch).squeeze(1)

    def loss(self, batch: Batch, measure: bool) -> Tensor:
        risk = self(batch)
        size = batch.mean(risk * risk)
        cox, error = cox_loss(risk, batch.sets, measure=measure), time_error(-risk, batch, self.stack.known)
        return self.cox_share * cox + self.mse_share * error + self.output_penalty * size
