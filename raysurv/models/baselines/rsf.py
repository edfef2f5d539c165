"""The random survival forest (Ishwaran et al. 2008), from scikit-survival."""

from dataclasses import dataclass, replace
from math import ceil
from typing import ClassVar

import numpy as np

from raysurv.models.baselines.trees import Trees
from raysurv.models.estimated import Estimated, survival_outcome
from raysurv.models.preparation import OmicsModel
from raysurv.nn.rows import Rows
from raysurv.nn.stack import Weights
from raysurv.parameters import Count, OptionalShare
from raysurv.stats.trees import forest_arrays
from raysurv.study.space import Choice, Space

# Rows × distinct times, which is what trying one feature at the root costs.
_CELLS, _FEWEST_TIMES = 500_000, 32


@dataclass(frozen=True, kw_only=True)
class Rsf(Trees, Estimated, OmicsModel):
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
        times = np.unique(train.time[train.event])
        starts = times[:: ceil(len(times) / max(_CELLS // len(train), _FEWEST_TIMES)) or 1]
        coarse = replace(train, time=np.searchsorted(starts, train.time, "right") + 1.0)
        return forest_arrays([own.tree_ for own in forest.fit(train.joined(), survival_outcome(coarse))])

    def from_margin(self, margin: np.ndarray) -> np.ndarray:
        return np.log(margin + 1e-6)
