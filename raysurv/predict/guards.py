"""Refuses new input that a model cannot be trusted with, and words what was filled in."""

import numpy as np
import pandas as pd

from raysurv.cohort.cohort import Layer
from raysurv.cohort.profile import Spread
from raysurv.errors import UserError, some
from raysurv.features.step import State
from raysurv.store.arrays import Arrays

FEWEST_FEATURES = 0.5  # of those that a model uses in a layer
FEWEST_FOR_SCALING = 20
FAR = 0.5  # the share of a patient's values beyond training's range, where about 1% is usual
_FAR_FOR_MANY, _MANY, _STRETCH = 0.25, 10, 4.0

_ANOTHER_PLATFORM = (
    "Check its units and logarithms. If it is from another platform, fit a reference scaling: add --fit-scaling "
    "FILE, or `rescale: true` to an external cohort. --allow-outside predicts regardless."
)


def require_features(file: str, layer: str, found: np.ndarray, used: np.ndarray, least: float) -> list[str]:
    absent = used[~np.isin(used, found)]
    if len(used) - len(absent) < max(1, least * len(used)):
        raise UserError(
            f"{file}: it has {len(used) - len(absent)} of the {len(used)} features that the model uses in layer "
            f'"{layer}", and needs {least:.0%}. It lacks {some(absent)}. Name them as in training, or list this '
            "cohort under `external` in the study and run again, so that training uses the features that both have."
        )
    note = f"{file}: {len(absent)} of the model's {len(used)} features are absent ({some(absent)})"
    return [f"{note}, and count as typical."] if len(absent) else []


def require_alike(file: str, layer: Layer, training: Spread) -> None:
    """layer: the same features as `training`, on the same scale if all is well."""
    values = layer.values[layer.row[layer.present]]
    share, many = np.median(training.outside(values)), len(values) >= _MANY
    if share > (_FAR_FOR_MANY if many else FAR):
        own = Spread.of(layer).median
        i = np.nan_to_num(np.maximum(training.knots[0] - own, own - training.knots[-1])).argsort()[
            -1 - len(own) // 10
        ]
        raise UserError(
            f"{file}: {share:.0%} of a typical patient's values lie outside the range of training. "
            f'"{layer.names[i]}" is about {own[i]:.4g} here, and was {training.knots[0, i]:.4g} to '
            f"{training.knots[-1, i]:.4g}. {_ANOTHER_PLATFORM}"
        )
    if (stretch := stretch_of(layer, training)) > _STRETCH or stretch < 1 / _STRETCH:
        raise UserError(
            f"{file}: its features vary {stretch:.2g} times as much as in training. {_ANOTHER_PLATFORM}"
        )


def stretch_of(layer: Layer, training: Spread) -> float:
    """How many times as widely a typical feature varies as in training; 1 with too few patients to tell."""
    if layer.present.sum() < FEWEST_FOR_SCALING:
        return 1.0
    own = Spread.of(layer).width
    varied = (training.width > 0) & (own > 0)
    return float(np.median(own[varied] / training.width[varied])) if varied.any() else 1.0


def require_covariates_in_range(file: str, table: pd.DataFrame, ids: np.ndarray, ranges: Arrays) -> None:
    """Refuses any value that is wildly off, and a column that is mostly off, as one in another unit is."""
    for name in ranges.keys() & set(table):
        (low, high), values = ranges[name], table[name].to_numpy(float)
        beyond = np.maximum(low - values, values - high) / (high - low or np.inf)
        if (beyond > 3).any() or 2 * (beyond > 0.1).sum() > table[name].count():
            worst = np.nanargmax(beyond)
            raise UserError(
                f'{file}: "{name}" is {values[worst]:g} for "{ids[worst]}", and was {low:g} to {high:g} in training. '
                "Correct it, or convert the column to training's unit. --allow-outside predicts regardless."
            )


def covariate_notes(table: pd.DataFrame, state: State) -> list[str]:
    notes = []
    for name, column in table.items():
        if missing := column.isna().sum():
            notes.append(f'"{name}" is missing in {missing} rows, which count as typical.')
        if f"levels/{name}" in state and len(
            new := column.dropna()[lambda x: ~x.isin(state[f"levels/{x.name}"])]
        ):
            notes.append(
                f'"{name}" has levels that training had rarely or never in {len(new)} rows '
                f"({some(new.unique(), 6)}), which count as typical."
            )
    return notes
