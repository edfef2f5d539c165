"""What forests and boosted trees share."""

import numpy as np

from raysurv.nn.rows import Rows
from raysurv.nn.stack import Weights
from raysurv.stats.trees import Forest, forest_mean


class Trees:
    """A model whose risk is a function of its margin: the mean over trees of the leaf that a row falls in."""

    def forest(self, weights: Weights) -> Forest:
        return weights

    def from_margin(self, margin: np.ndarray) -> np.ndarray:
        return margin

    def risk(self, weights: Weights, rows: Rows, device: str) -> np.ndarray:
        return self.from_margin(forest_mean(self.forest(weights), rows.joined()))
