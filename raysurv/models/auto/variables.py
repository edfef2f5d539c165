"""The variables that terms and networks are made of: each block's leading directions, then its features."""

from collections.abc import Sequence

import numpy as np

from raysurv.models.auto.linear import Effect
from raysurv.nn.rows import CLINICAL, Rows
from raysurv.nn.stack import Weights

_REACH = 3.0  # deviations; a product of two outliers would otherwise decide a fit
_FEW = 20  # a layer of no more features is read whole by the networks


class Variables:
    """values: (variables, rows), standardised. The first is the constant 1, so that a product can be linear.

    core: whether each is a covariate, a leading direction, or a feature of a small layer.
    omics: whether each is a layer's feature. components: each larger layer's leading ones.
    """

    def __init__(self, train: Rows, effects: Sequence[Effect]) -> None:
        self.parts: dict[str, tuple[int, np.ndarray, np.ndarray, np.ndarray]] = {}
        self.components: list[np.ndarray] = []
        values, core, omics = [np.ones((1, len(train)), np.float32)], [np.zeros(1, bool)], [np.zeros(1, bool)]
        for name in dict.fromkeys(effect.block for effect in effects):
            block, start = train.blocks[name], sum(map(len, values))
            leading = np.vstack([e.leading for e in effects if e.block == name]).astype(np.float32)
            whole = name == CLINICAL or len(block) <= _FEW
            if name != CLINICAL and whole:
                leading = leading[:0]
            elif name != CLINICAL:
                self.components.append(start + np.arange(len(leading)))
            raw = np.vstack([leading @ block, block])
            centre, scale = raw.mean(1, keepdims=True), raw.std(1, keepdims=True).clip(min=1e-6)
            is_feature = np.arange(len(raw)) >= len(leading)
            typical = np.sqrt(np.mean(scale[is_feature] ** 2))
            scale[is_feature] = scale[is_feature].clip(min=typical)  # a rare mutation or level stays small
            self.parts[name] = start, leading, centre, scale
            values.append(_standard(raw, centre, scale))
            core.append(~is_feature | whole)
            omics.append(is_feature & (name != CLINICAL))
        self.values, self.core, self.omics = np.vstack(values), np.concatenate(core), np.concatenate(omics)
        self.block = np.repeat(np.arange(len(values)), list(map(len, values)))
        self.has = np.vstack([np.ones(len(train), bool), *(_present(train, name) for name in self.parts)])

    def present(self, chosen: np.ndarray) -> np.ndarray:
        return self.has[self.block[chosen]]

    def saved(self, chosen: np.ndarray) -> Weights:
        """What `read` needs to give the constant and the ascending variables `chosen`."""
        weights: Weights = {}
        for name, (start, leading, centre, scale) in self.parts.items():
            own = chosen[(chosen >= start) & (chosen < start + len(scale))] - start
            weights |= {
                f"leading/{name}": leading[own[own < len(leading)]],
                f"features/{name}": own[own >= len(leading)] - len(leading),
                f"centre/{name}": centre[own],
                f"scale/{name}": scale[own],
            }
        return weights | {"blocks": np.array(list(self.parts), str)}


def read(weights: Weights, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """(variables, rows) twice: the saved variables' values, and whether the row has each one's layer."""
    values, present = [np.ones((1, len(rows)), np.float32)], [np.ones((1, len(rows)), bool)]
    for name in weights["blocks"]:
        block = rows.blocks[name]
        raw = np.vstack([weights[f"leading/{name}"] @ block, block[weights[f"features/{name}"]]])
        values.append(_standard(raw, weights[f"centre/{name}"], weights[f"scale/{name}"]))
        present.append(np.broadcast_to(_present(rows, name), raw.shape))
    return np.vstack(values), np.vstack(present)


def _standard(raw: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    raw -= centre
    raw /= scale
    return raw.clip(-_REACH, _REACH, out=raw)


def _present(rows: Rows, block: str) -> np.ndarray:
    return rows.present.get(block, np.ones(len(rows), bool))
