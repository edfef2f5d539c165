"""Steps that choose features by the training rows' outcome."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from raysurv.features.filters import Selection, highest
from raysurv.features.step import Block, State, Step
from raysurv.stats.cox import CoxRegression
from raysurv.stats.horizon import horizon_for, labels
from raysurv.stats.trees import Forest, descend, forest_arrays

if TYPE_CHECKING:
    from raysurv.cohort.cohort import Cohort

_TREES, _LASSO_FOLDS = 200, 3


@dataclass(frozen=True)
class Univariate(Step):
    """Keeps the `count` features with the strongest Cox score test, each by itself."""

    count: int

    def fit(self, block: Block, training: Cohort) -> State:
        cox = CoxRegression(training.time, training.event, training.strata)
        return {"z": np.concatenate([cox.score_statistics(slab.T) for slab in block.slabs()])}

    def apply(self, state: State, block: Block) -> Block:
        return block.keep(highest(np.abs(state["z"]), self.count))

    def fitted_as(self) -> Self:
        return replace(self, count=0)

    def width(self, features: int) -> int:
        return min(features, self.count)


@dataclass(frozen=True)
class Rlasso(Selection):
    """What LASSO keeps, united with a random forest's `top` features. Both learn the label at `horizon`."""

    lasso: bool
    top: int
    horizon: float | None

    def fit(self, block: Block, training: Cohort) -> State:
        horizon = horizon_for(training.time, training.event, self.horizon)
        label, known = labels(training.time, training.event, horizon)
        x, y = np.ascontiguousarray(block.values[known]), label[known]
        chosen = [highest(_out_of_bag_importance(x, y), self.top)] if self.top else []
        return {"columns": np.unique(np.concatenate([*chosen, *([_lasso(x, y)] if self.lasso else [])]))}

    def width(self, features: int) -> int:
        return min(features, self.top + 50 * self.lasso)


def _lasso(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The features in use at the penalty that cross-validation prefers; at least the first to enter."""
    import warnings

    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LassoCV
    from sklearn.model_selection import KFold

    folds = KFold(min(_LASSO_FOLDS, len(y)), shuffle=True, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # only the zeros matter
        used = LassoCV(alphas=12, eps=0.1, cv=folds, tol=1e-3).fit(x, y).coef_ != 0
    used[np.abs((y - y.mean()) @ x).argmax()] |= not used.any()
    return np.flatnonzero(used)


def _out_of_bag_importance(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """How much worse the trees label the rows that they never saw, once a feature is shuffled among those."""
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(_TREES, random_state=0).fit(x, y)
    importance, rng = 1e-6 * forest.feature_importances_, np.random.default_rng(0)  # breaks ties
    for estimator, in_bag in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        unseen = np.delete(np.arange(len(x)), in_bag)
        features, losses = _losses(forest_arrays([estimator.tree_]), x, y, unseen, rng.permutation(unseen))
        importance += np.bincount(features, losses, len(importance))
    return importance


def _losses(
    tree: Forest, x: np.ndarray, y: np.ndarray, rows: np.ndarray, donors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each feature on each row's path, and the right labels that are lost if the row has its donor's value of it."""
    nodes = np.stack([*descend(tree, 0 * rows, lambda feature: x[rows, feature])])
    depth, walk = np.nonzero(nodes[:-1] != nodes[1:])
    walk, met = np.divmod(np.unique(walk * x.shape[1] + tree["feature"][nodes[depth, walk]]), x.shape[1])
    own, other = rows[walk], donors[walk]
    *_, leaves = descend(tree, 0 * walk, lambda feature: x[np.where(feature == met, other, own), feature])
    before, after = ((tree["value"][ends] > 0.5) == y[own] for ends in (nodes[-1, walk], leaves))
    return met, before.astype(int) - after
