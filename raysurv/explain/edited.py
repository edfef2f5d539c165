"""Many copies of one matrix that differ in a few columns, which are not written out for a product or a sum."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from raysurv.stats.sums import Term


class Original:
    """values: (columns, rows). It keeps what was computed from them, as each call of a model asks for the same."""

    def __init__(self, values: Tensor) -> None:
        self.values = values
        self._products: list[tuple[Tensor, Tensor]] = []
        self._images: dict[Callable, Tensor] = {}
        self._sums: np.ndarray | None = None

    def times(self, weight: Tensor) -> Tensor:
        for known, product in self._products:
            if known.equal(weight):
                return product
        self._products.append((weight.clone(), weight @ self.values))
        return self._products[-1][1]

    def through(self, linear: Callable[[Tensor], Tensor]) -> Tensor:
        if linear not in self._images:
            self._images[linear] = linear(self.values[None])
        return self._images[linear]

    def summed(self, term: Term) -> np.ndarray:
        """A block meets only one term: its reducer's, or else its model's."""
        if self._sums is None:
            self._sums = term(self.values.numpy().T, slice(None))
        return self._sums


class Edited(Tensor):
    """(1, columns, copies × rows): copies of `original`, with `changes` added to some `places`, which all differ.

    Any operation but a linear layer's product is given the whole matrix.
    """

    original: Original
    places: Tensor
    changes: Tensor

    @staticmethod
    def __new__(cls, original: Original, places: Tensor, changes: Tensor) -> "Edited":
        shape = 1, len(original.values), changes.shape[1]
        edited: Any = Tensor._make_wrapper_subclass(cls, shape, device=changes.device)
        edited.original, edited.places, edited.changes = original, places, changes
        return edited

    @property
    def copies(self) -> int:
        return self.changes.shape[1] // self.original.values.shape[1]

    def whole(self) -> Tensor:
        return self.original.values.repeat(1, self.copies).index_add_(0, self.places, self.changes)[None]

    def times(self, weight: Tensor) -> Tensor:
        """weight (units, columns) × this: the product with the original, plus that with the changes."""
        changed = (weight[:, self.places] @ self.changes).view(len(weight), self.copies, -1)
        return changed.add_(self.original.times(weight).unsqueeze(1)).flatten(1)

    def through(self, linear: Callable[[Tensor], Tensor]) -> Tensor:
        """The same for a linear function that shows no matrix, from (1, columns, rows) to (members, units, rows)."""
        before = self.original.through(linear)
        units = self.changes.new_zeros(self.shape[1], len(self.places) + 1)  # never empty
        units[self.places, torch.arange(len(self.places))] = 1
        changed = linear(units[None])[..., :-1] @ self.changes
        return changed.unflatten(2, (self.copies, -1)).add_(before.unsqueeze(2)).flatten(2)

    def summed(self, term: Term) -> np.ndarray:
        """(copies × rows, k): the original's sums, with the edited columns' part of them exchanged."""
        places, sums = self.places.numpy(), self.original.summed(term)
        before = self.original.values.numpy()[places]
        after = term((np.tile(before, self.copies) + self.changes.numpy()).T, places)
        after = after.reshape(self.copies, *sums.shape)
        after += sums - term(before.T, places)
        return after.reshape(-1, sums.shape[1])

    @classmethod
    def __torch_dispatch__(cls, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        if operation is torch.ops.aten.bmm.default and not isinstance(args[0], cls):
            return args[1].times(args[0][0])[None]
        return operation(*tree_map_only(cls, cls.whole, args), **kwargs or {})


def taking_edits(linear: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: x.through(linear) if isinstance(x, Edited) else linear(x)


def by_row(function: Callable[[Any], np.ndarray], x: Any) -> np.ndarray:
    """A function from x (columns, rows) to (rows, k). Of copies without any change, it is given only one."""
    if not isinstance(x, EditedArray) or len(x.edited.places):
        return function(x)
    edited = x.edited
    one = Edited(edited.original, edited.places, edited.changes[:, : edited.original.values.shape[1]])
    return np.tile(function(EditedArray(one)), (edited.copies, 1))


class EditedArray(np.lib.mixins.NDArrayOperatorsMixin):
    """The same for a model that is written in NumPy: (columns, copies × rows)."""

    def __init__(self, edited: Edited) -> None:
        self.edited, self.shape, self.summed = edited, tuple(edited.shape[1:]), edited.summed

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.edited.whole()[0], dtype)

    def __getattr__(self, name: str) -> Any:
        return (
            getattr(self.__array__(), name)
            if not name.startswith("__")
            else object.__getattribute__(self, name)
        )

    def __getitem__(self, columns: np.ndarray) -> np.ndarray:
        return np.equal.outer(columns, np.arange(len(self))) @ self

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if ufunc is np.matmul and inputs[0] is not self:
            weight = torch.tensor(inputs[0], dtype=torch.float32).reshape(-1, len(self))
            product = (
                self.edited.times(weight).numpy() if len(weight) else np.zeros((0, self.shape[1]), np.float32)
            )
            return product.reshape(*inputs[0].shape[:-1], self.shape[1])
        return getattr(ufunc, method)(*(np.asarray(x) for x in inputs), **kwargs)
