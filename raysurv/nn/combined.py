"""Two ways to combine any risk network: with a risk that is known beforehand, and with copies of itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from torch import Tensor, nn

from raysurv.errors import UserError
from raysurv.keys import seed_for
from raysurv.nn.batches import Batch
from raysurv.nn.concordance import concordance
from raysurv.nn.layers import Linear
from raysurv.nn.loop import Member, Outcome
from raysurv.nn.network import Network, RiskNetwork
from raysurv.nn.rows import CLINICAL, Rows
from raysurv.nn.stack import Weights, by_member

_OFFSET = "/offset"  # no layer can have this name


@dataclass(frozen=True, eq=False)
class OffsetRows(Rows):
    """offset: (output units, rows), which the network's output layer only has to add to."""

    offset: np.ndarray = field(kw_only=True)

    @classmethod
    def of(cls, rows: Rows, offset: np.ndarray) -> Self:
        return cls(
            rows.blocks, rows.time, rows.event, rows.present, rows.pathways, rows.strata, offset=offset
        )

    def fed(self) -> Rows:
        """With the offset as one more block, so that it follows its rows into batches."""
        return replace(self, blocks=self.blocks | {_OFFSET: self.offset})


def output_layer(network: Network, units: int) -> Linear:
    """Among the layers of that many units, the first that is named `output`, or else the last."""
    layers = {
        n: x for n, x in network.named_modules() if isinstance(x, Linear) and x.weight.shape[1] == units
    }
    if not layers:
        raise UserError(
            f"clinical_path needs a network that ends in a `Linear` layer of {units} unit(s), and this one has "
            "none. Leave clinical_path out."
        )
    return next((x for name, x in layers.items() if name.endswith("output")), [*layers.values()][-1])


class Combined(RiskNetwork):
    """`inner` in training, where its members are `copies` runs of the same members with other seeds.

    Each copy learns by itself, and is scored by the mean risk of all. If `rows` have an offset, the output
    layer starts from zero and the offset is added right there, so that every loss of `inner` sees their sum.
    """

    def __init__(self, inner: Network, copies: int, rows: Rows) -> None:
        super().__init__()
        self.inner, self.copies = inner, copies
        self.offset: Tensor | None = None
        if isinstance(rows, OffsetRows):
            layer = output_layer(inner, len(rows.offset))
            layer.weight.detach().zero_()
            layer.register_forward_hook(self._add_offset)

    def named_modules(self, *args: Any, **kwargs: Any) -> Iterator:
        """Weights keep the names that they have in `inner`, by which stages hand them on."""
        return self.inner.named_modules(*args, **kwargs)

    def forward(self, batch: Batch) -> Tensor:
        risk = self.inner(self._own(batch))
        return risk.view(self.copies, -1, risk.shape[1]).mean(0).repeat(self.copies, 1)

    def loss(self, batch: Batch, measure: bool) -> Tensor:
        return self.inner.loss(self._own(batch), measure)

    def score(self, batch: Batch) -> Tensor:
        return concordance(self(batch), batch.sets)

    def after_step(self, batch: Batch) -> None:
        self.inner.after_step(self._own(batch))

    def settle(self, training: Batch) -> None:
        self.inner.settle(self._own(training))

    def _own(self, batch: Batch) -> Batch:
        blocks = dict(batch.blocks)
        self.offset = blocks.pop(_OFFSET, None)
        return replace(batch, blocks=blocks)

    def _add_offset(self, layer: Linear, inputs: tuple, output: Tensor) -> Tensor:
        return output if self.offset is None else output + by_member(self.offset, len(output))


class OnPath(nn.Module):
    """A trained `inner` whose offset is `path` (output units, covariate columns) × the batch's covariates."""

    def __init__(self, inner: Network, path: Tensor) -> None:
        super().__init__()
        self.inner, self.path = inner, path

    def forward(self, batch: Batch) -> Tensor:
        with on_its_path(self, batch) as inner:
            return inner(batch)


@contextmanager
def on_its_path(network: nn.Module, batch: Batch) -> Iterator[Any]:
    """The network itself, with any clinical path added to whatever passes its output layer meanwhile."""
    if not isinstance(network, OnPath):
        yield network
        return
    offset = network.path @ batch.blocks[CLINICAL]
    with output_layer(network.inner, len(network.path)).register_forward_hook(lambda _, __, y: y + offset):
        yield network.inner


def copy_of(member: Member, number: int, resumed: bool) -> Member:
    """The first copy has the member's own seed. All start from the same pretrained weights, if any."""
    earlier = member.earlier
    if resumed:
        weights, state = ({k: x[number] for k, x in own.items()} for own in (earlier.weights, earlier.state))
        earlier = Outcome(earlier.curve, weights, state)
    return replace(member, seed=seed_for(member.seed, number) if number else member.seed, earlier=earlier)


def together(copies: list[Outcome]) -> Outcome:
    """One outcome, whose arrays have a leading axis for the copies."""
    losses = np.mean([copy.curve.losses for copy in copies], axis=0).tolist()
    return Outcome(
        replace(copies[0].curve, losses=losses),
        _stacked([copy.weights for copy in copies]),
        _stacked([copy.state for copy in copies]),
    )


def _stacked(copies: list[Weights]) -> Weights:
    return {name: np.stack([copy[name] for copy in copies]) for name in copies[0]}
