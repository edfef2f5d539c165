"""Risk groups and calibration on the held-out patients of all splits together, each patient once."""

import numpy as np
import pandas as pd

from raysurv.evaluate.metrics import d_calibration
from raysurv.stats.survival import chi_square_p, hazard_ratio, kaplan_meier, log_rank, scaled_schoenfeld

_MOST_BINS, _FEWEST_IN_BIN = 5, 20


def each_once(predictions: pd.DataFrame, outcomes: pd.DataFrame) -> pd.DataFrame:
    """For each model, every patient's first held-out prediction, with the outcome."""
    joined = predictions.merge(outcomes[["sample_id", "patient", "time", "event"]], on="sample_id")
    return joined.sort_values("split", kind="stable").drop_duplicates(["model", "patient"])


def outcome_of(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return rows.time.to_numpy(float), rows.event.to_numpy(bool)


def log_hazard(rows: pd.DataFrame) -> np.ndarray:
    """On a scale that all splits share, which their risks do not: the log cumulative hazard at the horizon."""
    return np.log(-np.log(rows.survival.to_numpy().clip(1e-12, 1 - 1e-12)))


def risk_groups_table(held: pd.DataFrame) -> pd.DataFrame:
    """held: from `each_once`.

    A chance likeness between two splits' patients counts twice, once as each predicts the other. That can double the
    variance of a pooled score, so the corrected log-rank test halves its statistic.
    """
    rows = []
    for model, own in held.groupby("model", sort=False):
        (time, event), high = outcome_of(own), (own.risk_group == "high").to_numpy()
        statistic, freedom = log_rank(time, event, high)
        ratio, lower, upper = hazard_ratio(time, event, high)
        rows.append(
            {"model": model, "patients": len(own), "events": event.sum(), "high_risk": high.sum()}
            | {"hazard_ratio": ratio, "lower": lower, "upper": upper}
            | {"logrank_p": chi_square_p(statistic, freedom)}
            | {"logrank_p_corrected": chi_square_p(statistic / min(own.split.nunique(), 2), freedom)}
            | {"d_calibration_p": d_calibration(own.survival_at_exit.to_numpy(), event)[1]}
            | {"proportional_hazards_p": scaled_schoenfeld(log_hazard(own), time, event)[2]}
        )
    return pd.DataFrame(rows)


def calibration_table(held: pd.DataFrame, horizon: float) -> pd.DataFrame:
    """Predicted and observed survival at the horizon, in groups of equal size by the prediction."""
    rows = []
    for model, own in held.groupby("model", sort=False):
        bins = int(np.clip(len(own) // _FEWEST_IN_BIN, 1, _MOST_BINS))
        edges = own.survival.quantile(np.arange(1, bins) / bins).to_numpy()
        for _, part in own.groupby(np.searchsorted(edges, own.survival)):
            observed, lower, upper = (curve.at(horizon).item() for curve in kaplan_meier(*outcome_of(part)))
            if part.time.max() < horizon and observed:  # the last of them was censored before it
                observed = lower = upper = np.nan
            rows.append((model, horizon, len(part), part.survival.mean(), observed, lower, upper))
    return pd.DataFrame(
        rows, columns=["model", "horizon", "patients", "predicted", "observed", "lower", "upper"]
    )
