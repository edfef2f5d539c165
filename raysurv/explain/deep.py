"""DeepSHAP and TreeSHAP, both from shap."""

import warnings
from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from raysurv.explain.surface import Surface
from raysurv.models.baselines.boosting import XgbAft, XgbClassifier, booster_of

_ACTIVATIONS = {
    "relu": nn.ReLU,
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "selu": nn.SELU,
    "leaky_relu": nn.LeakyReLU,
}
_ADDITIVE_WITHIN = 1e-3  # of the outputs' spread


class _Modular(nn.Module):
    """A function of (columns, rows) as shap wants it: rows first, and a module of its own for each activation."""

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function, self.activations = function, nn.ModuleList([nn.Identity()])

    def forward(self, x: Tensor) -> Tensor:
        with _Through(self.activations):
            return self.function(x.T).T


class _Through(TorchFunctionMode):
    def __init__(self, activations: nn.ModuleList) -> None:
        self.activations, self.calls = activations, count(1)

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (kind := _ACTIVATIONS.get(function.__name__.rstrip("_"))) is None:
            return function(*args, **kwargs or {})
        if (call := next(self.calls)) == len(self.activations):
            self.activations.append(kind())
        return self.activations[call](args[0].movedim(-1, 0)).movedim(0, -1).clone()


def deep_shap(function: Callable[[Tensor], Tensor], x: Tensor, background: Tensor) -> np.ndarray:
    """(patients, columns, outputs) for a function from (columns, rows) to (outputs, rows)."""
    import shap

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about modules that it passes over
        return shap.DeepExplainer(_Modular(function), background.T).shap_values(x.T, check_additivity=False)


def is_additive(function: Callable[[Tensor], Tensor], x: Tensor, background: Tensor) -> bool:
    """Whether DeepSHAP's values sum to the output less the background's. Products of activations spoil that."""
    wanted = (function(x) - function(background).mean(1, keepdim=True)).T.cpu().numpy()
    spread = function(torch.cat([x, background], 1)).std(1).max().item()
    return bool(
        np.abs(deep_shap(function, x, background).sum(1) - wanted).max() <= _ADDITIVE_WITHIN * spread + 1e-6
    )


def tree_shap(surface: Surface, x: Tensor, background: Tensor) -> np.ndarray:
    """(patients, columns), on the scale of the risk."""
    import shap

    model, masker = surface.fitted.model, shap.maskers.Independent(background.T.numpy(), background.shape[1])
    output = "probability" if isinstance(model, XgbClassifier) else "raw"
    explainer = shap.TreeExplainer(booster_of(surface.fitted.weights), masker, output, "interventional")
    values = explainer.shap_values(x.T.numpy(), check_additivity=False)
    return -values if isinstance(model, XgbAft) else values
