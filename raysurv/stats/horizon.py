"""Survival as two classes: an event by a horizon, or none."""

from typing import Any

import numpy as np

from raysurv.errors import UserError


def labels(time: Any, event: Any, horizon: Any) -> tuple[Any, Any]:
    """Whether each row has an event by the horizon, and whether that is known. For arrays or tensors."""
    positive = event & (time <= horizon)
    return positive, positive | (time >= horizon)


def horizon_for(time: np.ndarray, event: np.ndarray, given: float | None) -> float:
    """By default the mean follow-up of the censored rows. If that leaves a class empty, the median event time."""
    usual = time[~event].mean() if not event.all() else np.inf
    for horizon in [given] if given else [usual, np.median(time[event])]:
        positive, known = labels(time, event, horizon)
        if 0 < positive.sum() < known.sum():
            return float(horizon)
    raise UserError(
        f"A horizon of {horizon:g} leaves {positive.sum()} events and {(known & ~positive).sum()} survivors among "
        f"{len(time)} training rows, and a classifier needs both. Set horizon between {time[event].min():g} "
        f"and {time.max():g}, in the cohort's time unit."
    )
