"""Runs a feature plan: fitted on one training set, then applied to any rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Self

import numpy as np

from raysurv.cohort.cohort import Cohort
from raysurv.errors import UserError
from raysurv.features.covariates import encode_covariates, fit_covariates
from raysurv.features.islands import IslandMeans
from raysurv.features.levels import DescribedRows
from raysurv.features.scalers import LogIfRaw
from raysurv.features.step import Block, FeaturePlan, State, Step
from raysurv.nn.rows import CLINICAL, JOINT, Layout, Rows
from raysurv.storage.arrays import nest, unnest

Cache = Callable[[tuple, Callable[[], State]], State]
"""Given what a state depends on within one training set, and how to compute it, returns the state."""


@dataclass(frozen=True)
class _StandIn(Step):
    """Learns what a patient who lacks the layer is given: the training rows' mean."""

    def fit(self, block: Block, training: Cohort) -> State:
        return {"mean": block.values.mean(0)}

    def apply(self, state: State, block: Block) -> Block:
        return block


@dataclass(frozen=True)
class Features:
    """A plan with the state of each step, under "block/position of the step/"."""

    plan: FeaturePlan
    state: State

    @classmethod
    def fit(
        cls, plan: FeaturePlan, training: Cohort, cache: Cache = lambda key, fit: fit()
    ) -> tuple[Self, Rows]:
        """The fitted plan, and the training rows as it transforms them."""
        state: State = {}

        def fit_step(steps: tuple[Step, ...], block: Block) -> State:
            name = block.layer
            if not (len(block) and len(block.names)):
                raise UserError(
                    f'Layer "{name}" has no usable feature in a training set of {len(training)} rows: all are '
                    "constant or mostly missing there. Leave it out of the model's omics."
                )
            origin = plan.layers if name == JOINT else ()
            key = name, origin, steps[:-1], steps[-1].fitted_as()
            holders = training if name == JOINT else training.take(training.layers[name].present)
            fitted = cache(key, partial(steps[-1].fit, block, holders))
            state.update(nest(f"{name}/{len(steps)}", fitted))
            return fitted

        if plan.clinical:
            state |= nest(CLINICAL, fit_covariates(training.covariates))
        rows = _run(plan, training, fit_step, unnest(CLINICAL, state))
        return cls(plan, state), DescribedRows.of(rows, training.covariates, state)

    def transform(self, cohort: Cohort) -> Rows:
        def fitted(steps: tuple[Step, ...], block: Block) -> State:
            return unnest(f"{block.layer}/{len(steps)}", self.state)

        return _run(self.plan, cohort, fitted, unnest(CLINICAL, self.state))

    def used(self, layer: str, names: np.ndarray) -> np.ndarray:
        """Those of a layer's `names` that outlast its filters, up to the step that makes new features of them."""
        block, known_as = Block(layer, np.ones((1, len(names)), np.float32), names), names
        for i, step in enumerate(dict(self.plan.layers)[layer], 1):
            state = unnest(f"{layer}/{i}", self.state)
            if isinstance(step, IslandMeans):
                known_as = state["names"][state["labels"]]
            after = step.apply(state, block)
            if not np.isin(after.names, known_as).all():
                break
            block = after
        return names[np.isin(known_as, block.names)]

    def counts(self, layer: str) -> bool:
        """Whether the layer was taken for counts, so that each row is scaled by its total."""
        steps = enumerate(dict(self.plan.layers)[layer], 1)
        return any(isinstance(step, LogIfRaw) and self.state[f"{layer}/{i}/total"][0] for i, step in steps)


def _run(
    plan: FeaturePlan, cohort: Cohort, state_of: Callable[[tuple[Step, ...], Block], State], clinical: State
) -> Rows:
    """`state_of` is given the steps so far, and the block that is about to enter the last of them."""

    def through(steps: tuple[Step, ...], block: Block) -> Block:
        for i, step in enumerate(steps, 1):
            block = step.apply(state_of(steps[:i], block), block)
        return block

    blocks, present = [], {}
    for name, steps in plan.layers:
        layer = cohort.layers[name]
        block = through(steps, Block.of(name, layer))
        values = np.empty((len(cohort), len(block.names)), np.float32)
        values[layer.present] = block.values
        values[~layer.present] = state_of((*steps, _StandIn()), block)["mean"]
        blocks.append(block.holding(values))
        present[name] = layer.present
    if plan.joint and blocks:
        values, names = np.hstack([block.values for block in blocks]), np.hstack([b.names for b in blocks])
        blocks = [through(plan.joint, Block(JOINT, values, names))]
        present = {JOINT: np.any(list(present.values()), axis=0)}
    matrices = {block.layer: np.ascontiguousarray(block.values.T, np.float32) for block in blocks}
    if plan.clinical:
        matrices[CLINICAL] = encode_covariates(clinical, cohort.covariates)
    pathways = next((block.pathways for block in blocks if block.pathways), None)
    return Rows(matrices, cohort.time, cohort.event, present, pathways, cohort.strata)


def widest_layout(plan: FeaturePlan, cohort: Cohort) -> Layout:
    """Roughly what the plan will give, from the numbers of columns alone. Used to size packs."""

    def after(steps: tuple[Step, ...], features: int) -> int:
        return reduce(lambda width, step: step.width(width), steps, features)

    widths = {name: after(steps, len(cohort.layers[name].names)) for name, steps in plan.layers}
    if plan.joint and widths:
        widths = {JOINT: after(plan.joint, sum(widths.values()))}
    return Layout(widths | ({CLINICAL: 3 * cohort.covariates.shape[1]} if plan.clinical else {}))
