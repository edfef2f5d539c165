"""Which hyperparameters made a difference to inner validation."""

import json

import numpy as np
import pandas as pd

_FEWEST, _TERMS = 6, 4


def parameter_table(trials: pd.DataFrame) -> pd.DataFrame:
    """For each arm and tuned parameter, the share of the variance in configurations' standings that it explains.

    A standing is a rank within one split's search, since scores at different rungs do not compare. It is averaged
    over the splits that tried the configuration. The share is an adjusted R², so near 0 for an idle parameter.
    """
    rows = []
    for (model, stage), own in trials.groupby(["model", "stage"], sort=False):
        own = own.assign(sound=own.status != "diverged").sort_values(["sound", "budget", "validation_score"])
        by_split = own.groupby("split")
        standing = ((by_split.cumcount() + 0.5) / by_split.split.transform("size")).groupby(own.config).mean()
        configs = pd.DataFrame(map(json.loads, standing.index), standing.index)
        varied = configs.loc[:, configs.nunique(dropna=False) > 1]
        for name, values in varied.items() if len(configs) >= max(_FEWEST, 3 * varied.shape[1]) else ():
            if (stage == "pretrain") == name.startswith("pretrain."):
                fitted, freedom, best = _explained(values, standing)
                if freedom < len(configs):
                    left = ((standing - fitted) ** 2).sum() / (len(configs) - freedom)
                    share = max(0.0, 1 - left / standing.var()) if standing.var() else 0.0
                    rows.append((model, name, share, best, len(configs)))
    return pd.DataFrame(rows, columns=["model", "parameter", "importance", "best_values", "configurations"])


def _explained(values: pd.Series, standing: pd.Series) -> tuple[pd.Series, int, str]:
    """The standings that a parameter predicts, the degrees of freedom that takes, and where they are highest.

    Each value has a mean of its own; a number with many values gets a cubic in its rank.
    """
    if values.dtype.kind not in "fi" or values.nunique() <= _TERMS or values.isna().any():
        fitted = standing.groupby(labels := values.map(str)).transform("mean")
        return fitted, labels.nunique(), labels[fitted.idxmax()]
    ranks = values.rank()
    fitted = ranks.map(np.polynomial.Polynomial.fit(ranks, standing, _TERMS - 1))
    near = values[(ranks - ranks[fitted.idxmax()]).abs() <= len(ranks) / 8]
    return fitted, _TERMS, " to ".join(dict.fromkeys(f"{end:.3g}" for end in (near.min(), near.max())))
