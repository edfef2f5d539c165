"""Many copies of one matrix that differ in a few columns, which are never written out if a product is all they meet."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only


class Edited(Tensor):
    """(1, columns, copies × rows): copies of `base` (columns, rows), with `changes` added to some `places`.

    Any operation but a linear layer's product is given the whole matrix.
    """

    base: Tensor
    places: Tensor
    changes: Tensor

    @staticmethod
    def __new__(cls, base: Tensor, places: Tensor, changes: Tensor) -> "Edited":
        edited: Any = Tensor._make_wrapper_subclass(cls, (1, len(base), changes.shape[1]), device=base.device)
        edited.base, edited.places, edited.changes = base, places, changes
        return edited

    def whole(self) -> Tensor:
        copies = self.changes.shape[1] // self.base.shape[1]
        return self.base.repeat(1, copies).index_add_(0, self.places, self.changes)[None]

    def times(self, weight: Tensor) -> Tensor:
        """weight (units, columns) × this: the product with `base`, once, plus that with the changes."""
        changed = (weight[:, self.places] @ self.changes).view(len(weight), -1, self.base.shape[1])
        return changed.add_((weight @ self.base).unsqueeze(1)).flatten(1)

    @classmethod
    def __torch_dispatch__(cls, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        if operation is torch.ops.aten.bmm.default and not isinstance(args[0], cls):
            return args[1].times(args[0][0])[None]
        return operation(*tree_map_only(cls, cls.whole, args), **kwargs or {})


class EditedArray(np.lib.mixins.NDArrayOperatorsMixin):
    """The same for a model that is written in NumPy: (columns, copies × rows)."""

    def __init__(self, edited: Edited) -> None:
        self.edited, self.shape = edited, tuple(edited.shape[1:])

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
