"""The clinical path: the risk of `clinical_cox`, in the units of a network's output layer."""

import numpy as np

from raysurv.models.base import Model
from raysurv.models.baselines.clinical_cox import ClinicalCox
from raysurv.models.targets import TimePredictor
from raysurv.nn.combined import OffsetRows
from raysurv.nn.rows import CLINICAL, Rows


def on_path(model: Model, train: Rows, valid: Rows | None) -> tuple[np.ndarray, Rows, Rows | None]:
    """The path's (output units, clinical columns), and both sets of rows with its output as their offset."""
    coefficients = ClinicalCox().estimate(train, 0)["coefficients"]
    path = np.outer(_response(model, train, coefficients @ train.blocks[CLINICAL]), coefficients)

    def offset(rows: Rows) -> Rows:
        return OffsetRows.of(rows, path @ rows.blocks[CLINICAL])

    return path.astype(np.float32), offset(train), valid and offset(valid)


def _response(model: Model, train: Rows, risk: np.ndarray) -> np.ndarray:
    """How far each output unit moves when the log hazard rises by one."""
    if not isinstance(model, TimePredictor):
        return np.ones(1)  # a log hazard, or log odds, which are close to one
    known = model.learn(train)
    if "ends" not in known:  # a scaled time: its slope among the rows whose time is known
        x, time = risk[train.event] - risk[train.event].mean(), train.time[train.event] / known["longest"]
        return np.minimum([x @ time / (x @ x + 1e-9)], 0)
    # The log chance of each span of time: by 1 − the cumulative hazard there, and for the open span without the 1.
    times = np.sort(train.time[train.event])
    at_risk = len(train) - np.searchsorted(np.sort(train.time), times)
    hazard = np.append(0, np.cumsum(1 / at_risk))[np.searchsorted(times, [-1, *known["ends"]], "right")]
    return np.append(1 - (hazard[1:] + hazard[:-1]) / 2, -hazard[-1])
