"""The inputs at which a saved model is explained, and its risk as a function of them.

They are the scaled features, or their islands or Ward clusters. A reducer such as PCA counts as part of the
model, so that what is explained is still the user's own features.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from raysurv.cohort.cohort import Cohort, Layer
from raysurv.explain.edited import Edited, EditedArray, by_row
from raysurv.explain.networks import Blocks, LoadedNetwork
from raysurv.features.clusters import WardMeans
from raysurv.features.pipeline import Features
from raysurv.features.step import Block, FeaturePlan, Reducer, State, Step
from raysurv.fitting.fitted import FittedModel
from raysurv.models.auto.model import Auto
from raysurv.models.baselines.classifiers import Svm
from raysurv.models.baselines.trees import Trees
from raysurv.models.encoding import Encoding
from raysurv.models.estimated import Linear
from raysurv.models.neural import NeuralModel
from raysurv.nn.rows import CLINICAL, JOINT, Rows
from raysurv.storage.arrays import nest, unnest


class Surface:
    """columns: the layer and name of each input, in order. The columns of a covariate's levels share its name.

    sources: for each layer, the column that each of the cohort's features ends in, or -1 if it was dropped.
    takes_edits: whether the model gains by `Edited` blocks, as it begins with a sum over its inputs or a tree.
    """

    def __init__(self, fitted: FittedModel, cohort: Cohort, device: str = "cpu") -> None:
        self.fitted, self.head, self.reducers, self.tail = fitted, *_cut(fitted.features)
        one = cohort.take(np.zeros(1, int))
        self.layout = self.head.transform(one).layout
        final = self.layout if self.tail is None else fitted.features.transform(one).layout
        self.pathways, self.network = final.pathways, None
        stages = fitted.model.pretraining(fitted.inputs)[-1:] if fitted.encoder else ()
        if isinstance(fitted.model, NeuralModel) and all(isinstance(stage, Encoding) for stage in stages):
            self.network = LoadedNetwork(fitted, final, device)
        self.differentiable = self.network is not None and self.tail is None
        self.takes_edits = bool(self.reducers) or isinstance(
            fitted.model, NeuralModel | Linear | Auto | Svm | Trees
        )
        self.device = device if self.differentiable else "cpu"
        self._network_device, self._cohort = device, cohort

    @property
    def columns(self) -> pd.DataFrame:
        return self._traced[0]

    @property
    def sources(self) -> dict[str, np.ndarray]:
        return self._traced[1]

    @property
    def is_level(self) -> np.ndarray:
        """Whether each column stands for a level of a covariate, and so has no direction."""
        state, columns = self.head.state, self.columns.itertuples()
        return np.array(
            [own.layer == CLINICAL and f"{CLINICAL}/levels/{own.feature}" in state for own in columns]
        )

    @property
    def has_clusters(self) -> bool:
        """Whether some inputs are clusters, whose names mean something else in each split."""
        chains = (*(steps for _, steps in self.head.plan.layers), self.head.plan.joint)
        return any(isinstance(step, WardMeans) for steps in chains for step in steps)

    def inputs(self, cohort: Cohort) -> tuple[Tensor, dict[str, Tensor]]:
        """(columns, rows), and for each block that some row lacks, which rows have it."""
        rows = self.head.transform(cohort)
        present = {
            name: torch.from_numpy(has).to(self.device) for name, has in rows.present.items() if not has.all()
        }
        return torch.from_numpy(rows.joined().T.copy()).to(self.device), present

    def blocks(self, x: Tensor) -> Blocks:
        return dict(zip(self.layout.widths, x[None].split([*self.layout.widths.values()], 1), strict=True))

    def risk(self, blocks: Blocks, present: dict[str, Tensor]) -> Tensor:
        """(rows,)."""
        if self.network and self.tail is None:
            return self.network(blocks, present)
        rows, device = self.rows(blocks, present), self._network_device
        if self.network is None:
            fitted = self.fitted
            return torch.from_numpy(
                fitted.model.risk(fitted.weights, fitted.encoded(rows, device), device)
            ).float()
        final = {name: torch.from_numpy(block)[None].to(device) for name, block in rows.blocks.items()}
        return self.network(
            final, {name: torch.from_numpy(x).to(device) for name, x in rows.present.items()}
        ).cpu()

    def rows(self, blocks: Blocks, present: dict[str, Tensor]) -> Rows:
        """What the model's first stage is given."""
        values: dict[str, Any] = {
            name: EditedArray(block) if isinstance(block, Edited) else block[0].numpy()
            for name, block in blocks.items()
        }
        has = {name: rows.numpy() for name, rows in present.items()}
        blank = np.zeros(next(iter(values.values())).shape[1])
        if self.tail is None:
            return Rows(values, blank, blank, has, self.pathways)
        values |= {name: by_row(reduced, values[name]).T for name, reduced in self.reducers.items()}
        layers = {
            name: Layer(
                np.arange(len(values[name])),
                np.asarray(values[name]).T,
                np.where(has.get(name, True), np.arange(len(blank)), -1),
            )
            for name in self.layout.omics
        }
        rows = self.tail.transform(Cohort(blank, blank, blank, blank, pd.DataFrame(), layers))
        clinical = {name: np.asarray(block) for name, block in values.items() if name == CLINICAL}
        return replace(rows, blocks=rows.blocks | clinical, pathways=self.pathways)

    @cached_property
    def _traced(self) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
        plan, state = self.head.plan, self.head.state
        names: dict[str, np.ndarray] = {}
        sources: dict[str, np.ndarray] = {}
        for layer, steps in plan.layers:
            own = self._cohort.layers[layer].names
            place, names[layer] = _follow(steps, unnest(layer, state), own)
            sources[layer] = np.where(place < 0, -1, place + sum(len(names[before]) for before in sources))
        if plan.joint and names:
            place, joint = _follow(plan.joint, unnest(JOINT, state), np.arange(sum(map(len, names.values()))))
            names = {JOINT: joint}
            sources = {layer: np.where(at < 0, -1, place[at]) for layer, at in sources.items()}
        if plan.clinical:
            known = unnest(CLINICAL, state)
            counts = [len(known.get(f"levels/{name}", [name])) for name in self._cohort.covariates]
            names[CLINICAL] = np.repeat(list(self._cohort.covariates), counts)
        columns = [(layer, str(name)) for layer, own in names.items() for name in own]
        return pd.DataFrame(columns, columns=["layer", "feature"]), sources


def _follow(steps: tuple[Step, ...], state: State, names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each of `names` is after the steps, or -1, and the names that come out."""
    place, block = np.arange(len(names)), Block("", np.zeros((1, len(names)), np.float32), names)
    for i, step in enumerate(steps, 1):
        own, before = unnest(str(i), state), block.names
        block = step.apply(own, block)
        labels: Any = getattr(step, "labels", None)  # of a step that merges features
        moved = labels(own) if labels else pd.Index(block.names).get_indexer(before)
        place = np.where(place < 0, -1, moved[place])
    return place, block.names


def _cut(features: Features) -> tuple[Features, dict[str, Callable[[Any], np.ndarray]], Features | None]:
    """The steps before each layer's reducer, the reducers, and the rest. Without a reducer there is no rest."""
    plan, state = features.plan, features.state
    cuts = {
        layer: next((i for i, step in enumerate(steps) if isinstance(step, Reducer)), len(steps))
        for layer, steps in plan.layers
    }
    if all(cuts[layer] == len(steps) for layer, steps in plan.layers):
        return features, {}, None
    absent = {f"{layer}/{cut + 1}/mean": np.zeros(1, np.float32) for layer, cut in cuts.items()}
    head = FeaturePlan(
        tuple((layer, steps[: cuts[layer]]) for layer, steps in plan.layers), (), plan.clinical
    )
    later, rest = nest(JOINT, unnest(JOINT, state)), []
    reducers: dict[str, Callable[[Any], np.ndarray]] = {}
    for layer, steps in plan.layers:
        first = min(cuts[layer] + 1, len(steps))
        if steps and isinstance(reducer := steps[first - 1], Reducer):
            reducers[layer] = partial(reducer.reduced, unnest(f"{layer}/{first}", state))
        for i in range(first, len(steps) + 1):  # the last is the stand-in for a layer that a row lacks
            later |= nest(f"{layer}/{i - first + 1}", unnest(f"{layer}/{i + 1}", state))
        rest.append((layer, steps[first:]))
    return (
        Features(head, state | absent),
        reducers,
        Features(FeaturePlan(tuple(rest), plan.joint, False), later),
    )
