"""The scikit-learn classifiers that the MDCADON paper compares with."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import ClassVar, Self

import numpy as np

from raysurv import limits
from raysurv.models.baselines.shared import Shared
from raysurv.models.baselines.trees import Trees
from raysurv.models.estimated import Estimated
from raysurv.models.preparation import Reduce
from raysurv.models.targets import Classifier
from raysurv.nn.rows import Rows
from raysurv.nn.stack import Weights
from raysurv.parameters import Count, OptionalShare, Rate
from raysurv.stats.horizon import labels
from raysurv.stats.sums import over_columns, squared_distances
from raysurv.stats.trees import forest_arrays
from raysurv.study.space import Choice, Space


@dataclass(frozen=True, kw_only=True)
class _Labelled(Classifier, Estimated):
    def labelled(self, train: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The features and the classes of the rows that have a label."""
        positive, known = labels(train.time, train.event, self.learn(train)["horizon"])
        return train.joined()[known], positive[known]


@dataclass(frozen=True, kw_only=True)
class Knn(_Labelled):
    """The share of the nearest training patients who had an event by the horizon."""

    name: ClassVar[str] = "knn"
    space: ClassVar[Space] = {"neighbours": Choice(9, 19, 37, 75)}

    reduce: Reduce = "univariate"  # among thousands of features, all patients are about equally far apart
    neighbours: Count = 37

    def estimate(self, train: Rows, seed: int) -> Weights:
        return dict(zip(("rows", "classes"), self.labelled(train), strict=True))

    def risk(self, weights: Weights, rows: Rows, device: str) -> np.ndarray:
        from sklearn.neighbors import KNeighborsClassifier

        knn = KNeighborsClassifier(min(self.neighbours, len(weights["rows"]) // 2), algorithm="brute")
        return knn.fit(weights["rows"].astype(np.float64), weights["classes"]).predict_proba(
            rows.joined().astype(np.float64)
        )[:, 1]


@dataclass(frozen=True, kw_only=True)
class Svm(_Labelled, Shared):
    """A support vector classifier with a Gaussian kernel. Its risk is the sigmoid of twice its margin."""

    name: ClassVar[str] = "svm"
    space: ClassVar[Space] = {"cost": Choice(0.3, 1.0, 3.0), "gamma": Choice(0.3, 1.0)}

    cost: Rate = 1.0
    gamma: Rate = 1.0  # × 1 / the features' summed variance

    @classmethod
    def estimate_all(cls, settings: Sequence[Self], train: Rows, seed: int) -> Iterable[Weights]:
        """The distances are one matrix product, where the library would take each by itself."""
        from sklearn.svm import SVC

        limits.require_at_most("patients in a kernel", len(train), cls.name, "Choose another model")
        for _, alike in groupby(settings, lambda model: model.horizon):
            models = list(alike)
            x, classes = models[0].labelled(train)
            distances, variance = squared_distances(x, x), float(x.var(0).sum()) or 1
            for model in models:
                kernel = distances * (-model.gamma / variance)
                svm = SVC(C=model.cost, kernel="precomputed").fit(np.exp(kernel, out=kernel), classes)
                yield {
                    "rows": x[svm.support_],
                    "dual": svm.dual_coef_[0],
                    "intercept": svm.intercept_,
                    "gamma": np.array([model.gamma / variance]),
                }

    def risk(self, weights: Weights, rows: Rows, device: str) -> np.ndarray:
        supports = np.hsplit(weights["rows"], np.cumsum([*rows.layout.widths.values()])[:-1])
        kernel = np.zeros((len(rows), len(weights["rows"])))
        for own, block in zip(supports, rows.blocks.values(), strict=True):
            kernel += over_columns(partial(squared_distances, own), block)
        kernel *= -weights["gamma"]
        return 0.5 + 0.5 * np.tanh(np.exp(kernel, out=kernel) @ weights["dual"] + weights["intercept"])


@dataclass(frozen=True, kw_only=True)
class RandomForest(Trees, _Labelled):
    """A random forest that classifies at a horizon."""

    name: ClassVar[str] = "random_forest"
    space: ClassVar[Space] = {"min_leaf": Choice(1, 5, 15)}

    trees: Count = 200
    min_leaf: Count = 5
    feature_share: OptionalShare = None  # tried at each split; None: the root of their number

    def estimate(self, train: Rows, seed: int) -> Weights:
        from sklearn.ensemble import RandomForestClassifier

        forest = RandomForestClassifier(
            self.trees,
            min_samples_leaf=self.min_leaf,
            max_features=self.feature_share or "sqrt",
            random_state=seed,
        )
        return forest_arrays([own.tree_ for own in forest.fit(*self.labelled(train))])
