"""Gradient-boosted trees from XGBoost: on the Cox loss, on log time, and on a class. An epoch is one tree."""

import json
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from torch import Tensor

from raysurv.models.base import Footprint
from raysurv.models.baselines.trees import Trees
from raysurv.models.estimated import held_out_curve
from raysurv.models.preparation import OmicsModel
from raysurv.models.targets import Classifier, TimePredictor
from raysurv.nn.loop import Member, Outcome, Pack, looks
from raysurv.nn.rows import Layout, Rows
from raysurv.nn.stack import Weights
from raysurv.parameters import Count, Penalty, Rate, Share
from raysurv.stats.horizon import labels
from raysurv.stats.trees import Forest, forest_arrays, forest_mean
from raysurv.study.space import Choice, Space

if TYPE_CHECKING:
    from xgboost import Booster, DMatrix

_BINS = 32


@dataclass(frozen=True, kw_only=True)
class Boosted(Trees, OmicsModel):
    space: ClassVar[Space] = {"depth": Choice(1, 2, 3), "min_child_weight": Choice(1.0, 5.0)}

    epochs: Count = 200
    keep: Literal["best", "last"] = "best"
    lr: Rate = 0.05
    depth: Count = 2
    min_child_weight: Penalty = 3.0
    row_share: Share = 0.7
    feature_share: Share = 0.3
    l1: Penalty = 0.0
    l2: Penalty = 5.0

    @abstractmethod
    def objective(self) -> dict[str, Any]: ...

    @abstractmethod
    def targets(self, train: Rows, known: Weights) -> dict[str, np.ndarray]:
        """The labels, by the names that `DMatrix.set_info` takes."""

    @property
    def budget(self) -> int:
        return self.epochs

    @property
    def keeps_best_epoch(self) -> bool:
        return self.keep == "best"

    def footprint(self, layout: Layout, rows: int) -> Footprint:
        cells = rows * sum(layout.widths.values())
        return Footprint(memory=cells, work=300 * cells)

    @classmethod
    def fit(cls, settings: Sequence[Self], pack: Pack) -> list[Outcome]:
        return [model._grow(member, pack) for model, member in zip(settings, pack.members, strict=True)]

    def _grow(self, member: Member, pack: Pack) -> Outcome:
        import xgboost

        known, matrix, valid = self.learn(member.train), _binned(member.train), member.valid
        matrix.set_info(**{"weight": np.ones(len(member.train))} | self.targets(member.train, known))
        parameters = self.objective() | {
            "eta": self.lr,
            "max_depth": self.depth,
            "min_child_weight": self.min_child_weight,
            "subsample": self.row_share,
            "colsample_bytree": self.feature_share,
            "alpha": self.l1,
            "lambda": self.l2,
            "max_bin": _BINS,
            "nthread": 1,
            "seed": member.seed,
        }
        # Grown afresh at every rung: a booster that is continued would draw other features than its refit.
        booster = xgboost.train(parameters, matrix, pack.stop)
        epochs = sorted(looks(pack.stop).union(member.earlier.curve.epochs))
        # A handful of trees ranks patients by its luck in the draw of features, which a refit would not share.
        epochs = [epoch for epoch in epochs if epoch * self.lr >= 1 or epoch == pack.stop]
        x = np.ascontiguousarray(valid.joined()) if valid else None
        risks = [] if x is None else [self._risk(booster, x, epoch) for epoch in epochs]
        weights = known | {"booster": np.frombuffer(booster.save_raw("ubj"), np.uint8)}
        return Outcome(
            held_out_curve(self, epochs, risks, valid, known), weights if pack.want_weights else {}
        )

    def risk(self, weights: Weights, rows: Rows, device: str) -> np.ndarray:
        return self._risk(booster_of(weights), np.ascontiguousarray(rows.joined()), 0)

    def forest(self, weights: Weights) -> Forest:
        booster = booster_of(weights)
        trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
        forest = forest_arrays([_as_sklearn(tree, self.depth) for tree in trees])
        forest["value"] *= len(trees)
        row = np.zeros((1, booster.num_features()), np.float32)
        forest["value"] += booster.inplace_predict(row, predict_type="margin") - forest_mean(forest, row)
        return forest

    def _risk(self, booster: "Booster", x: np.ndarray, trees: int) -> np.ndarray:
        return self.from_margin(
            booster.inplace_predict(x, iteration_range=(0, trees), predict_type="margin").astype(np.float64)
        )


def booster_of(weights: Weights) -> "Booster":
    from xgboost import Booster

    return Booster({"nthread": 1}, model_file=bytearray(weights["booster"]))


def _as_sklearn(tree: dict[str, Any], depth: int) -> SimpleNamespace:
    """XGBoost goes right from its threshold on, and keeps a leaf's value in the threshold's place."""
    conditions = np.array(tree["split_conditions"], np.float32)
    return SimpleNamespace(
        children_left=np.array(tree["left_children"]),
        children_right=np.array(tree["right_children"]),
        feature=np.array(tree["split_indices"]),
        threshold=np.nextafter(conditions, -np.inf),
        value=conditions.astype(np.float64)[:, None, None],
        max_depth=depth,
    )


@lru_cache(maxsize=6)
def _binned(train: Rows) -> "DMatrix":
    from xgboost import QuantileDMatrix

    return QuantileDMatrix(np.ascontiguousarray(train.joined()), max_bin=_BINS, nthread=1)


@dataclass(frozen=True, kw_only=True)
class XgbCox(Boosted):
    """Boosted trees on the Cox loss."""

    name: ClassVar[str] = "xgb_cox"

    def objective(self) -> dict[str, Any]:
        return {"objective": "survival:cox", "base_score": 1}

    def targets(self, train: Rows, known: Weights) -> dict[str, np.ndarray]:
        """A negative label is a censoring. A time of 0 has no sign, so ranks stand for the times."""
        return {"label": (np.unique(train.time, return_inverse=True)[1] + 1) * np.where(train.event, 1, -1)}


@dataclass(frozen=True, kw_only=True)
class XgbAft(TimePredictor, Boosted):
    """Boosted trees on log time (accelerated failure time). Its risk is −log of the predicted time."""

    name: ClassVar[str] = "xgb_aft"

    distribution: Literal["normal", "logistic", "extreme"] = "normal"
    sigma: Rate = 1.2

    @staticmethod
    def scaled_time(risk: Tensor) -> Tensor:
        return (-risk).exp()

    def objective(self) -> dict[str, Any]:
        shape = {"aft_loss_distribution": self.distribution, "aft_loss_distribution_scale": self.sigma}
        return {"objective": "survival:aft", "base_score": 0.3} | shape

    def targets(self, train: Rows, known: Weights) -> dict[str, np.ndarray]:
        scaled = (train.time / known["longest"]).clip(min=1e-3)
        return {"label_lower_bound": scaled, "label_upper_bound": np.where(train.event, scaled, np.inf)}

    def from_margin(self, margin: np.ndarray) -> np.ndarray:
        return -margin


@dataclass(frozen=True, kw_only=True)
class XgbClassifier(Classifier, Boosted):
    """Boosted trees that classify at a horizon."""

    name: ClassVar[str] = "xgb_classifier"

    def objective(self) -> dict[str, Any]:
        return {"objective": "binary:logistic"}

    def targets(self, train: Rows, known: Weights) -> dict[str, np.ndarray]:
        positive, labelled = labels(train.time, train.event, known["horizon"])
        return {"label": positive, "weight": labelled}

    def from_margin(self, margin: np.ndarray) -> np.ndarray:
        return 0.5 + 0.5 * np.tanh(margin / 2)
