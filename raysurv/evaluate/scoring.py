"""From forecasts for held-out rows to the tables of predictions, scores, intervals and tests."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from raysurv.evaluate import metrics
from raysurv.evaluate.curves import Forecast
from raysurv.evaluate.metrics import Outcomes
from raysurv.evaluate.pooled import calibration_table, each_once, risk_groups_table
from raysurv.evaluate.uncertainty import WHOLE, Overlap, blocks_of, comparisons_table, summary_table
from raysurv.search.arms import BEST

Tables = dict[str, pd.DataFrame]


def score_rows(
    forecast: Forecast, test: Outcomes, censoring: Outcomes, horizon: float, blocks: np.ndarray | None
) -> pd.DataFrame:
    """block, metric and value: on all rows and, with `blocks`, without each block in turn."""
    found = {
        WHOLE: metrics.scores(forecast, test, censoring, horizon) | metrics.tests(forecast, test, horizon)
    }
    if blocks is not None:
        for block in range(blocks.max() + 1):
            found[block] = metrics.scores(forecast, test, censoring, horizon, blocks != block)
    rows = [(block, name, float(value)) for block, own in found.items() for name, value in own.items()]
    return pd.DataFrame(rows, columns=["block", "metric", "value"])


def prediction_rows(forecast: Forecast, ids: np.ndarray, time: np.ndarray, horizon: float) -> pd.DataFrame:
    at_horizon, at_exit = forecast.survival(np.column_stack([np.full(len(time), horizon), time])).T
    columns = {"risk": forecast.risk, "risk_group": forecast.groups}
    return pd.DataFrame({"sample_id": ids} | columns | {"survival": at_horizon, "survival_at_exit": at_exit})


def held_out_tables(
    forecasts: Mapping[tuple[str, int], Forecast], known: Tables, wanted: float | None
) -> Tables:
    """forecasts: by arm and split, for the test rows in the order of `splits`. wanted: the study's horizon.

    known: the tables `outcomes`, `splits`, `choices` and `arms`.
    """
    outcomes = known["outcomes"].set_index("sample_id")
    choices = known["choices"]
    overlap = Overlap.of(known["splits"])
    sides = {key: outcomes.loc[rows.sample_id] for key, rows in known["splits"].groupby(["split", "role"])}
    horizon = metrics.supported_horizon(
        wanted, outcomes.time.to_numpy(), min(s.time.max() for s in sides.values())
    )
    tested = outcomes[outcomes.index.isin(known["splits"].query("role == 'test'").sample_id)]
    blocks = pd.Series(blocks_of(tested.group.to_numpy(), tested.event.to_numpy()), tested.index)
    predicted, scored = {}, {}
    for (arm, split), forecast in forecasts.items():
        ids, test = sides[split, "test"].index, _outcomes(sides[split, "test"])
        own_blocks = blocks[ids].to_numpy() if overlap.same_patients else None
        scored[arm, split] = score_rows(forecast, test, _outcomes(sides[split, "train"]), horizon, own_blocks)
        predicted[arm, split] = prediction_rows(forecast, ids.to_numpy(), test.time, horizon)
    predictions, scores = (_by_model(parts, choices) for parts in (predicted, scored))
    # best may be a classifier in only some splits.
    scores = scores[
        (scores.model != BEST) | ~scores.metric.isin(metrics.OF_CLASSIFIERS + metrics.OF_TIME_PREDICTORS)
    ]
    held = each_once(predictions, known["outcomes"])
    return {
        "predictions": predictions,
        "scores": scores[scores.block == WHOLE].drop(columns="block").reset_index(drop=True),
        "summary": summary_table(scores, overlap),
        "comparisons": comparisons_table(scores, overlap, with_omics(choices, known["arms"])),
        "risk_groups": risk_groups_table(held),
        "calibration": calibration_table(held, horizon),
    }


def with_omics(choices: pd.DataFrame, arms: pd.DataFrame) -> pd.DataFrame:
    """Of the arms with both omics and covariates, the one that inner validation prefers in each split.

    Empty if there are several and some have no validation score.
    """
    own = choices[choices.model.isin(arms.model[(arms.omics != "") & arms.clinical])]
    if own.model.nunique() > 1 and own.validation_c.isna().any():
        return own[:0]
    return own.sort_values("validation_c", ascending=False, kind="stable").drop_duplicates("split")


def _outcomes(rows: pd.DataFrame) -> Outcomes:
    strata = rows.stratum.to_numpy(copy=True) if "stratum" in rows else None
    return Outcomes(rows.time.to_numpy(float), rows.event.to_numpy(bool), strata)


def _by_model(parts: Mapping[tuple[str, int], pd.DataFrame], choices: pd.DataFrame) -> pd.DataFrame:
    """Each arm's part, and again for `best` where it chose that arm."""
    named = {
        (model, split): parts[arm, split]
        for model, split, arm in choices[["model", "split", "arm"]].itertuples(index=False)
        if (arm, split) in parts
    }
    return pd.concat(named, names=["model", "split"]).reset_index(["model", "split"]).reset_index(drop=True)
