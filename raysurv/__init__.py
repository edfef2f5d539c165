"""Leak-free search, training and evaluation of deep survival models on omics data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from raysurv.errors import UserError

if TYPE_CHECKING:
    from raysurv.api import Predictor, Run, load_model, open_run, run_study
    from raysurv.estimator import SurvivalEstimator
    from raysurv.results.compare import compare_runs

__version__ = "0.3.0"
__all__ = [
    "Predictor",
    "Run",
    "SurvivalEstimator",
    "UserError",
    "compare_runs",
    "load_model",
    "open_run",
    "run_study",
]

_MODULES = {"SurvivalEstimator": "estimator", "compare_runs": "results.compare"}


def __getattr__(name: str) -> Any:
    """Each name is imported when it is first used, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'raysurv' has no attribute {name!r}")
    return getattr(import_module(f"raysurv.{_MODULES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
