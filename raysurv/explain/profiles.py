"""Turns one split's result into importance by the user's own feature names."""

import numpy as np
import pandas as pd

from raysurv.cohort.cohort import Cohort
from raysurv.explain.surface import Surface
from raysurv.explain.units import Units
from raysurv.nn.rows import CLINICAL
from raysurv.stats.correlation import correlation
from raysurv.storage.arrays import Arrays

KEYS = ["level", "layer", "feature"]


def shap_profile(result: Arrays, surface: Surface, cohort: Cohort) -> pd.DataFrame:
    """Mean |SHAP|, by feature and by layer. A feature takes the weight of its cluster."""
    values, unit_of = result["values"], result["unit_of"]
    direction = correlation(result["columns"], values[:, unit_of])
    direction[surface.is_level] = np.nan
    errors = np.sqrt(result["sum_variance"]) / len(values)
    columns = pd.DataFrame(
        {
            "importance": np.abs(values).mean(0)[unit_of],
            "direction": direction,
            "standard_error": errors[unit_of],
        }
    )
    layers = pd.DataFrame(values.T).groupby(result["layer"], sort=False).sum().abs().mean(axis=1)
    by_layer = pd.DataFrame(
        {"level": "layer", "layer": layers.index, "feature": layers.index, "importance": layers.to_numpy()}
    )
    return pd.concat([_by_feature(columns, surface, cohort), by_layer], ignore_index=True)


def permutation_profile(result: Arrays, surface: Surface, cohort: Cohort) -> pd.DataFrame:
    """The mean drop in C. Its standard error is over the shuffles, and zero where columns were set to zero."""
    drops = result["drops"]
    errors = drops.std(1, ddof=1) / np.sqrt(drops.shape[1]) if drops.shape[1] > 1 else 0.0
    table = pd.DataFrame(
        {key: result[key] for key in KEYS}
        | {"importance": drops.mean(1), "direction": result["direction"], "standard_error": errors}
    )
    table.loc[table.level == "layer", "direction"] = np.nan
    if not (of_units := table.level == "feature").any():
        return table
    unit_of = Units.named(surface.columns).of_column
    columns = table[of_units].drop(columns=KEYS).iloc[unit_of].reset_index(drop=True)
    columns.loc[surface.is_level, "direction"] = np.nan
    return pd.concat([_by_feature(columns, surface, cohort), table[~of_units]], ignore_index=True)


def _by_feature(columns: pd.DataFrame, surface: Surface, cohort: Cohort) -> pd.DataFrame:
    """From a row for each of the surface's columns, to one for each feature that the model uses."""
    parts = [
        columns.iloc[source[source >= 0]].assign(layer=layer, feature=cohort.layers[layer].names[source >= 0])
        for layer, source in surface.sources.items()
    ]
    clinical = pd.concat([columns, surface.columns], axis=1)[surface.columns.layer == CLINICAL]
    return pd.concat([*parts, clinical.drop_duplicates("feature")]).assign(level="feature")


def over_splits(profiles: dict[int, pd.DataFrame]) -> pd.DataFrame:
    """The mean, in which a feature that a split's model does not use counts as zero, and the splits' spread."""
    rows, splits = pd.concat(profiles.values(), ignore_index=True), len(profiles)
    size = rows.importance.abs() + 1e-30
    parts = {
        "total": rows.importance,
        "squares": rows.importance**2,
        "variance": rows.standard_error**2,
        "size": size,
    }
    sums = (
        pd.DataFrame(parts | {"signed": size * rows.direction})
        .groupby([rows[key] for key in KEYS])
        .sum(min_count=1)
    )
    variance = (sums.squares - sums.total**2 / splits).clip(lower=0) / (splits - 1 or np.nan)
    found = {"importance": sums.total / splits, "direction": sums.signed / sums["size"]}
    found |= {"standard_error": np.sqrt(sums.variance) / splits, "spread": np.sqrt(variance)}
    return (
        pd.DataFrame(found)
        .reset_index()
        .sort_values(["level", "importance"], ascending=[True, False], kind="stable")
    )
