"""Scores a model on another cohort's outcomes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from raysurv.cohort.newcomers import Newcomers
from raysurv.errors import UserError
from raysurv.evaluate.curves import Forecast
from raysurv.evaluate.metrics import TITLES, Outcomes, supported_horizon
from raysurv.evaluate.scoring import score_rows
from raysurv.evaluate.uncertainty import WHOLE, Overlap, blocks_of, summary_table
from raysurv.stats.survival import hazard_ratio

FEWEST_EVENTS = 5
_ANOTHER_UNIT = 6  # a year has 12 months, and a week 7 days

ONE_COHORT = Overlap(1.0, same_patients=True)


def can_score(new: Newcomers) -> bool:
    time, event = new.cohort.time[new.scored], new.cohort.event[new.scored]
    return bool(event.sum() >= FEWEST_EVENTS and time[event].min() < time.max())


def require_same_unit(new: Newcomers, training_time: np.ndarray) -> None:
    """For times whose unit was not given, and is taken to be training's."""
    own, usual = (np.quantile(time, 0.75) for time in (new.cohort.time[new.scored], training_time))
    if not usual / _ANOTHER_UNIT <= own <= usual * _ANOTHER_UNIT:
        raise UserError(
            f'{new.spec.clinical[0]}: a quarter of "{new.spec.time[0]}" is above {own:.4g}, against {usual:.4g} '
            f"{new.spec.time_unit} in training. Give its unit with --time-unit: days, weeks, months or years."
        )


def external_scores(
    forecast: Forecast, new: Newcomers, training_time: np.ndarray, wanted: float | None
) -> pd.DataFrame:
    """As `score_rows`, on the rows that are scored. Censoring is estimated in the new cohort, which has its own."""
    rows, cohort = np.flatnonzero(new.scored), new.cohort
    strata = cohort.strata if cohort.strata is None or (cohort.strata >= 0).all() else None
    test = Outcomes(cohort.time, cohort.event, strata).take(rows)
    horizon = supported_horizon(wanted, test.time, min(test.time.max(), training_time.max()))

    def survival(times: np.ndarray) -> np.ndarray:
        if len(times) == 1:
            return forecast.survival(times)[rows]
        padded = np.zeros((len(cohort), times.shape[1]))
        padded[rows] = times
        return forecast.survival(padded)[rows]

    time = None if forecast.time is None else forecast.time[rows]
    own = replace(forecast, risk=forecast.risk[rows], high=forecast.high[rows], survival=survival, time=time)
    scores = score_rows(own, test, test, horizon, blocks_of(cohort.group[rows], test.event))
    _, lower, upper = hazard_ratio(test.time, test.event, own.high)
    more = {
        "patients": len(rows),
        "events": test.event.sum(),
        "hazard_ratio_lower": lower,
        "hazard_ratio_upper": upper,
    }
    counts = pd.DataFrame(
        {"block": WHOLE, "metric": list(more), "value": np.array(list(more.values()), float)}
    )
    return pd.concat([scores, counts], ignore_index=True)


def with_intervals(scores: pd.DataFrame) -> pd.DataFrame:
    """model, metric, value, lower and upper, from `external_scores` with a `model` column."""
    ends = summary_table(scores.assign(split=0), ONE_COHORT)[["model", "metric", "lower", "upper"]]
    table = scores.loc[scores.block == WHOLE, ["model", "metric", "value"]].merge(ends, how="left")
    for end in ("lower", "upper"):
        own = table.metric == f"hazard_ratio_{end}"
        table.loc[table.metric == "hazard_ratio", end] = table.value[own].to_numpy()
        table = table[~own]
    return table.sort_values(
        "metric", key=lambda names: ~names.isin(TITLES), kind="stable", ignore_index=True
    )
