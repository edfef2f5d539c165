"""Shapley values of one saved model for a block of its held-out patients, by whichever method suits it."""

import warnings
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from raysurv.cohort.cohort import Cohort
from raysurv.explain.copies import Copies
from raysurv.explain.deep import deep_shap, is_additive, tree_shap
from raysurv.explain.kernel import across_the_centre, along_the_path, kernel_shap, pairs_for, shared_out
from raysurv.explain.surface import Surface
from raysurv.explain.units import MOST_FEATURES, Units
from raysurv.nn.kernels import quick_products
from raysurv.storage.arrays import Arrays
from raysurv.study.schema import ExplainSpec

SAMPLED = 100  # background rows, for DeepSHAP and TreeSHAP
_SUMMARISED = 2_000  # the most background rows that k-means is given


class Explainer:
    """background: the patients or controls that the explained are compared with."""

    def __init__(
        self, surface: Surface, training: Cohort, background: Cohort, spec: ExplainSpec, seed: int
    ) -> None:
        self.surface, self.training, self.spec = surface, training, spec
        order = np.random.default_rng(seed).permutation(len(background))[:_SUMMARISED]
        self.background = surface.inputs(background.take(order))[0]
        self.features = Units.named(surface.columns)

    @cached_property
    def groups(self) -> Units:
        """KernelSHAP's units."""
        if len(self.features) <= MOST_FEATURES:
            return self.features
        sample = self.training.take(np.arange(0, len(self.training), 1 + len(self.training) // 500))
        return Units.grouped(self.surface, self.surface.inputs(sample)[0].cpu().numpy())

    @cached_property
    def centres(self) -> tuple[Tensor, Tensor]:
        """(columns, centres), and their weights."""
        rows, counts = np.unique(self.background.T.cpu().numpy(), axis=0, return_counts=True)
        if len(rows) > self.spec.centres:
            import shap

            with warnings.catch_warnings(action="ignore"):  # about the number of threads
                summary = shap.kmeans(self.background.T.cpu().numpy(), self.spec.centres, round_values=False)
            rows, counts = summary.data, summary.weights
        return self.background.new_tensor(rows.T).contiguous(), self.background.new_tensor(
            counts / counts.sum()
        )

    def suits(self, method: str) -> bool:
        """Whether `method` gives this model's true Shapley values. KernelSHAP always does."""
        if method == "deep_shap" and self.surface.differentiable:
            x = self.surface.inputs(self.training.take(np.arange(min(4, len(self.training)))))[0]
            return is_additive(partial(self._outputs, []), x, self.background[:, :SAMPLED])
        return method == "kernel_shap" or (method == "tree_shap" and self.surface.tail is None)

    def explain(self, method: str, patients: Cohort, seed: int) -> Arrays:
        """A layer that a patient lacks is absent from the background too, and so gets none of their risk."""
        x, present = self.surface.inputs(patients)
        units = self.features
        found: Arrays = {
            name: np.zeros((len(patients), len(units)), np.float32) for name in ("values", "errors")
        }
        found |= {"base": np.zeros(len(patients), np.float32), "sum_variance": np.zeros(len(units))}
        patterns = np.array([np.ones(len(patients), bool), *(has.cpu().numpy() for has in present.values())])
        for pattern in np.unique(patterns, axis=1).T:
            rows = np.flatnonzero((pattern == patterns.T).all(1))
            absent = [name for name, has in zip(present, pattern[1:], strict=True) if not has]
            values, errors, mean_errors, base = self._explain(method, x[:, rows], absent, seed)
            found["values"][rows], found["errors"][rows], found["base"][rows] = values, errors, base
            found["sum_variance"] += np.square(len(rows) * mean_errors)
        names = {name: units.table[name].to_numpy(str) for name in ("layer", "feature")}
        names["made"] = np.array([self.surface.has_clusters])
        names["grouped"] = np.array([method == "kernel_shap" and self.groups is not units])
        names["has_levels"] = units.summed(self.surface.is_level) > 0
        return found | names | {"ids": patients.ids, "columns": x.T.cpu().numpy(), "unit_of": units.of_column}

    def _explain(self, method: str, x: Tensor, absent: list[str], seed: int) -> tuple[np.ndarray, ...]:
        """Values, errors, the errors of the mean absolute values, and the base."""
        background, weights = (
            self.centres if method == "kernel_shap" else (self.background[:, :SAMPLED], None)
        )
        lacking = torch.from_numpy(self.surface.columns.layer.isin(absent).to_numpy(copy=True)).to(x.device)
        background = torch.where(lacking[:, None], x[:, :1], background)
        outputs = partial(self._outputs, absent)
        if weights is None:
            trees = method == "tree_shap"
            values = (
                tree_shap(self.surface, x, background) if trees else deep_shap(outputs, x, background)[..., 0]
            )
            return (
                self.features.summed(values),
                np.zeros(1),
                np.zeros(1),
                outputs(background).mean().cpu().numpy(),
            )

        def risk(rows: Tensor) -> Tensor:
            return outputs(rows)[0]

        if self.surface.differentiable:
            slopes = along_the_path(risk)
        else:
            nobody = dict.fromkeys(absent, torch.zeros(1, dtype=torch.bool))
            slopes = across_the_centre(
                Copies(self.surface, background.mean(1, keepdim=True), nobody).risks, len(x)
            )
        pairs = pairs_for(len(self.groups), len(weights), self.spec.coalitions)
        unit_of = torch.tensor(self.groups.of_column, device=x.device)
        with quick_products(pairs * len(x) * 16):
            found = kernel_shap(risk, slopes, x, background, weights, unit_of, pairs=pairs, seed=seed)
        found = shared_out(found, unit_of)
        by_feature = (
            self.features.summed(part.cpu().numpy())
            for part in (found.values, found.errors, found.mean_errors)
        )
        return *by_feature, found.base.cpu().numpy()

    def _outputs(self, absent: list[str], x: Tensor) -> Tensor:
        nobody = torch.zeros(x.shape[1], dtype=torch.bool, device=x.device)
        return self.surface.risk(self.surface.blocks(x), dict.fromkeys(absent, nobody))[None]
