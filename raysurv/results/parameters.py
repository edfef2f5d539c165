"""Which hyperparameters made a difference to inner validation."""

import json

import numpy as np
import pandas as pd

_FEWEST, _BINS = 6, 4


def parameter_table(trials: pd.DataFrame) -> pd.DataFrame:
    """For each arm and tuned parameter, the share of the variance in configurations' standings that it explains.

    A standing is a rank within one split's search, since scores at different rungs do not compare. It is averaged
    over the splits that tried the configuration. The share is ε², which is 0 on average for an idle parameter.
    """
    rows = []
    for (model, stage), own in trials.groupby(["model", "stage"], sort=False):
        own = own.assign(sound=own.status != "diverged").sort_values(["sound", "budget", "validation_score"])
        by_split = own.groupby("split")
        standing = ((by_split.cumcount() + 0.5) / by_split.split.transform("size")).groupby(own.config).mean()
        configs = pd.DataFrame(map(json.loads, standing.index), standing.index)
        varied = configs.loc[:, configs.nunique(dropna=False) > 1]
        for name, values in varied.items() if len(configs) >= max(_FEWEST, 3 * varied.shape[1]) else ():
            groups = _binned(values)
            means, sizes = standing.groupby(groups).mean(), groups.value_counts()
            if 1 < len(means) < len(configs) - 1 and (stage == "pretrain") == name.startswith("pretrain."):
                within = ((standing - groups.map(means)) ** 2).sum() / (len(configs) - len(sizes))
                share = max(0.0, 1 - within / standing.var()) if standing.var() else 0.0
                rows.append((model, name, share, means.idxmax(), len(configs)))
    return pd.DataFrame(rows, columns=["model", "parameter", "importance", "best_values", "configurations"])


def _binned(values: pd.Series) -> pd.Series:
    """Each value's label: itself, or for a number with many values, the range of its part."""
    bins = min(_BINS, len(values) // 3)
    if values.dtype.kind not in "fi" or values.nunique() <= _BINS or values.isna().any():
        return values.map(str)
    parts = values.groupby(np.ceil(values.rank() / len(values) * bins))
    return parts.transform("min").map("{:.3g} to ".format) + parts.transform("max").map("{:.3g}".format)
