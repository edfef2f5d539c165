"""Refuses new input that a model cannot be trusted with, and words what was filled in."""

import numpy as np
import pandas as pd

from raysurv.cohort.cohort import Layer
from raysurv.errors import UserError, some
from raysurv.features.step import State
from raysurv.predict.profile import Spread
from raysurv.storage.arrays import Arrays

FEWEST_FEATURES = 0.5  # of those that a model uses in a layer
FEWEST_FOR_SCALING = 20
FAR = 0.5  # the share of a patient's values beyond training's range, where about 1% is usual
_FAR_FOR_MANY, _MANY, _STRETCH = 0.25, 10, 4.0

_ANOTHER_PLATFORM = (
    "Check its units and logarithms. If it is from another platform, fit a reference scaling: add --fit-scaling "
    "FILE, or `rescale: true` to an external cohort. --allow-outside predicts regardless."
)


def require_features(file: str, layer: str, given: Layer, used: np.ndarray, least: float) -> list[str]:
    absent = used[~np.isin(used, given.names)]
    if len(used) - len(absent) < max(1, least * len(used)):
        raise UserError(
            f"{file}: it has {len(used) - len(absent)} of the {len(used)} features that the model uses in layer "
            f'"{layer}", and needs {least:.0%}. It lacks {some(absent)}. Name them as in training, or list this '
            "cohort under `external` in the study and run again, so that training uses the features that both have."
        )
    counted = {
        f"{len(absent)} of the model's {len(used)} features are absent ({some(absent)})": len(absent),
        f"{(~given.present).sum()} patients are absent": not given.present.all(),
    }
    return [f"{file}: {what}, and count as typical." for what, found in counted.items() if found]


def require_alike(file: str, layer: Layer, usual: Spread) -> list[str]:
    """usual: the same features in training, or in a scaling's reference cohort. Returns any note."""
    if not layer.present.any():
        return []
    share = np.median(usual.outside(layer.values)[layer.row[layer.present]])
    many = layer.present.sum() >= _MANY
    if share > (_FAR_FOR_MANY if many else FAR):
        own = Spread.of(layer).median
        i = np.nan_to_num(np.maximum(usual.knots[0] - own, own - usual.knots[-1])).argsort()[
            -1 - len(own) // 10
        ]
        raise UserError(
            f"{file}: {share:.0%} of a typical patient's values lie outside the range that the model knows. "
            f'"{layer.names[i]}" is about {own[i]:.4g} here, and was {usual.knots[0, i]:.4g} to '
            f"{usual.knots[-1, i]:.4g}. {_ANOTHER_PLATFORM}"
        )
    if (stretch := _stretch(layer, usual)) > _STRETCH or stretch < 1 / _STRETCH:
        raise UserError(
            f"{file}: its features vary {stretch:.2g} times as much as the model knows. {_ANOTHER_PLATFORM}"
        )
    note = (
        f"{file}: its features vary {stretch:.2g} times as much as the model knows. Consider --fit-scaling."
    )
    return [] if 0.5 < stretch < 2 else [note]


def _stretch(layer: Layer, usual: Spread) -> float:
    """How many times as widely a typical feature varies as is usual; 1 with too few patients to tell."""
    if layer.present.sum() < FEWEST_FOR_SCALING:
        return 1.0
    own = Spread.of(layer).width
    varied = (usual.width > 0) & (own > 0)
    return float(np.median(own[varied] / usual.width[varied])) if varied.any() else 1.0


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
