"""The random survival forest (Ishwaran et al. 2008), from scikit-survival."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from raysurv.models.estimated import Estimated, survival_outcome
from raysurv.models.preparation import OmicsModel
from raysurv.nn.rows import Rows
from raysurv.nn.stack import Weights
from raysurv.parameters import Count, OptionalShare
from raysurv.stats.trees import forest_arrays, forest_mean
from raysurv.study.space import Choice, Space


@dataclass(frozen=True, kw_only=True)
class Rsf(Estimated, OmicsModel):
    """A random survival forest. Its risk is the log of the ensemble's mortality."""

    name: ClassVar[str] = "rsf"
    space: ClassVar[Space] = {"min_leaf": Choice(5, 15)}

    trees: Count = 100
    min_leaf: Count = 10
    feature_share: OptionalShare = None  # tried at each split; None: the root of their number

    def estimate(self, train: Rows, seed: int) -> Weights:
        from sksurv.ensemble import RandomSurvivalForest

        forest = RandomSurvivalForest(
            self.trees,
            min_samples_leaf=self.min_leaf,
            max_features=self.feature_share or "sqrt",
            low_memory=True,
            random_state=seed,
        )
        # A split costs time for each distinct time, and a censoring counts only for the events that it outlives.
        coarse = replace(
            train, time=np.searchsorted(np.unique(train.time[train.event]), train.time, "right") + 1.0
        )
        return forest_arrays(forest.fit(train.joined(), survival_outcome(coarse)).estimators_)

    def risk(self, weights: Weights, rows: Rows, device: str) -> np.ndarray:
        return np.log(forest_mean(weights, rows.joined()) + 1e-6)
