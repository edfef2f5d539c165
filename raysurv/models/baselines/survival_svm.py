"""The linear ranking support vector machine (Pölsterl et al. 2015), from scikit-survival."""

import warnings
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from raysurv.models.estimated import Linear, survival_outcome
from raysurv.models.preparation import OmicsModel, Reduce
from raysurv.nn.rows import Rows
from raysurv.nn.stack import Weights
from raysurv.parameters import Rate
from raysurv.study.space import Choice, Space


@dataclass(frozen=True, kw_only=True)
class SurvivalSvm(Linear, OmicsModel):
    """A linear ranking SVM, on each layer's top univariate features."""

    name: ClassVar[str] = "survival_svm"
    space: ClassVar[Space] = {"l2": Choice(0.1, 0.3, 1.0, 3.0, 10.0, 30.0)}

    reduce: Reduce = "univariate"
    l2: Rate = 1.0  # scikit-survival's alpha is 1 / (l2 × rows × events)

    def estimate(self, train: Rows, seed: int) -> Weights:
        from sklearn.exceptions import ConvergenceWarning
        from sksurv.svm import FastSurvivalSVM

        svm = FastSurvivalSVM(
            1 / (self.l2 * len(train) * train.event.sum()), max_iter=100, tol=1e-6, random_state=seed
        )
        positive = replace(train, time=train.time + 1)  # it refuses a time of 0, and uses only their order
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # stopped by rounding
            svm.fit(train.joined().astype(np.float64), survival_outcome(positive))
        return {"coefficients": -svm.coef_}  # its coefficients rank by time
