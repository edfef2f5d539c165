"""Tensors with a member axis: how they are made, and how one member is taken out or put in."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count

import numpy as np
import torch
from torch import Tensor, nn

from raysurv.nn import noise
from raysurv.nn.rows import Layout

Sizes = Sequence[int]
"""The length of one axis in each member."""

Weights = dict[str, np.ndarray]
"""One member's tensors by name, without padding."""


class Known(dict[str, Tensor]):
    """What the members read off their training rows, such as a horizon, by name and with a member axis."""

    def __init__(self, members: Sequence[Weights], device: str) -> None:
        self.members, self.device = members, device

    def __missing__(self, name: str) -> Tensor:
        arrays = [member[name] for member in self.members]
        longest = np.max([array.shape for array in arrays], axis=0)
        padded = [np.pad(array, [(0, gap) for gap in longest - array.shape]) for array in arrays]
        return self.setdefault(name, torch.from_numpy(np.stack(padded)).to(self.device))


class Stack:
    """What the layers of one network share: the members' inputs and seeds, the device and the clock.

    `known` can be read in a forward pass, and not while the network is built.
    """

    def __init__(
        self,
        layouts: Sequence[Layout],
        seeds: Sequence[int],
        noise_seed: int = 0,
        device: str = "cpu",
        known: Sequence[Weights] = (),
    ) -> None:
        self.known = Known(known, device)
        self.layouts = layouts
        self.seeds = seeds
        self.noise_seed = noise_seed
        self.device = torch.device(device)
        self.epoch = 0
        self.step = 0
        self._sites = count()

    def __len__(self) -> int:
        return len(self.seeds)

    def site(self) -> int:
        """A number for the next user of randomness, so that no two draw the same values."""
        return next(self._sites)

    def noise(self, kind: noise.Kind, site: int, like: Tensor) -> Tensor:
        return noise.window(kind, self.noise_seed, site, self.step, like)

    def widths(self, block: str) -> Sizes:
        return [layout.widths[block] for layout in self.layouts]

    def inputs(self) -> list[Sizes]:
        """The widths of all blocks, in order."""
        return [self.widths(block) for block in self.layouts[0].widths]

    def same(self, size: int) -> Sizes:
        return [size] * len(self)

    def values(self, values: Sequence[float]) -> Tensor:
        """One number per member, as (members, 1, 1)."""
        return torch.tensor(values, dtype=torch.float32, device=self.device).view(-1, 1, 1)

    def mask(self, sizes: Sizes) -> Tensor | None:
        return padding_mask(sizes, self.device)


def padding_mask(sizes: Sizes, device: torch.device) -> Tensor | None:
    """(len(sizes), longest, 1): 1 where real and 0 where padded. None if nothing is padded."""
    if min(sizes) == max(sizes):
        return None
    return (torch.arange(max(sizes)) < torch.tensor(sizes)[:, None]).unsqueeze(2).float().to(device)


def by_group(x: Tensor, groups: int) -> Tensor:
    """(members, ...) as (groups, members in each, ...), to broadcast against a group's data."""
    return x.view(groups, -1, *x.shape[1:])


def by_member(x: Tensor, members: int) -> Tensor:
    """A group's data (groups, ...), repeated for each of its members."""
    return x if len(x) == members else x.repeat_interleave(members // len(x), 0)


@dataclass(frozen=True)
class Slot:
    """A stacked tensor and the part of it that each member owns."""

    tensor: Tensor
    axes: tuple[Sizes, ...]

    def part(self, member: int, of: Tensor | None = None) -> Tensor:
        """A view of the member's part of this tensor, or of another with the same shape."""
        whole = self.tensor.detach() if of is None else of
        return whole[self.place(member)]

    def place(self, member: int) -> tuple[int | slice, ...]:
        return member, *(slice(sizes[member]) for sizes in self.axes)

    def fill(self, values: Mapping[int, np.ndarray | float]) -> None:
        """Sets some members' parts, with one copy to the device."""
        if values:
            host = self.tensor.detach().cpu()
            array = host.numpy()
            for member, value in values.items():
                array[self.place(member)] = value
            self.tensor.detach().copy_(host)


class Layer(nn.Module):
    """A module whose tensors have a leading member axis, and zeros for padding."""

    def __init__(self, stack: Stack) -> None:
        super().__init__()
        self.stack = stack
        self.slots: dict[str, Slot] = {}

    def constant(self, name: str, *axes: Sizes, value: float, trained: bool = True) -> Tensor:
        slot = self._add(name, axes, trained)
        slot.fill(dict.fromkeys(range(len(self.stack) if value else 0), value))
        return slot.tensor

    def uniform(self, name: str, *axes: Sizes, bounds: Sequence[float | np.ndarray]) -> Tensor:
        """Weights in ±bound. Each member's are drawn from its own seed, at its own shape."""
        slot, site = self._add(name, axes, trained=True), self.stack.site()

        @cache
        def draw(seed: int, *shape: int) -> np.ndarray:
            return 2 * np.random.default_rng([seed, site]).random(shape, dtype=np.float32) - 1

        members = enumerate(zip(bounds, self.stack.seeds, *axes, strict=True))
        slot.fill({member: draw(*own) * bound for member, (bound, *own) in members})
        return slot.tensor

    def _add(self, name: str, axes: tuple[Sizes, ...], trained: bool) -> Slot:
        zeros = torch.zeros(len(self.stack), *map(max, axes), device=self.stack.device)
        self.slots[name] = Slot(nn.Parameter(zeros) if trained else zeros, axes)
        return self.slots[name]


def slots_of(module: nn.Module) -> Iterator[tuple[str, Slot]]:
    for path, layer in module.named_modules():
        if isinstance(layer, Layer):
            yield from ((f"{path}.{name}".lstrip("."), slot) for name, slot in layer.slots.items())


def take_each(slots: Mapping[str, Slot], members: Sequence[int]) -> list[Weights]:
    """A copy of each of those members' tensors."""
    arrays = {name: slot.tensor.detach().cpu().numpy() for name, slot in slots.items()} if members else {}
    return [{name: arrays[name][slot.place(i)].copy() for name, slot in slots.items()} for i in members]


def take(slots: Mapping[str, Slot], member: int) -> Weights:
    return take_each(slots, [member])[0]


def put_each(slots: Mapping[str, Slot], members: Mapping[int, Weights]) -> None:
    """Sets those of each member's tensors that its weights name. Stages hand on weights by name."""
    for name, slot in slots.items():
        slot.fill({member: weights[name] for member, weights in members.items() if name in weights})


def put(slots: Mapping[str, Slot], member: int, weights: Weights) -> None:
    put_each(slots, {member: weights})
