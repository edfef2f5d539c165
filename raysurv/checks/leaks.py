"""Finds covariates that encode the outcome."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from raysurv.cohort.cohort import Cohort
from raysurv.errors import UserError, some
from raysurv.features.step import Block
from raysurv.study.schema import CohortSpec
from raysurv.tables.cells import bare

_AFTER_BASELINE = re.compile(
    r"\b(os|dfs|pfs|rfs|dss|dfi|pfi|efs|dmfs|ttp|surv|survival|survivor|alive|vital status"
    r"|death|dead|died|deceased|censor\w*"
    r"|(disease|progression|recurrence|relapse|metastasis|event) ?free|progression|progressed|recurrence|recurred"
    r"|relapsed?|follow ?up|last (contact|alive|known)|new (tumou?r|neoplasm) event|therapy outcome"
    r"|treatment outcome|(tumou?r|neoplasm( cancer)?) status)\b"
)
_AT_BASELINE = re.compile(
    r"\b(score|risk|signature|predicted|family|father|mother|history|prior|previous|programmed|cell death"
    r"|baseline|(residual|primary) tumou?r|at (diagnosis|surgery|enroll?ment|entry))\b"
)
_FEWEST = 10  # rows on each side, below which a perfect match may be chance


def require_no_leak(cohort: Cohort, spec: CohortSpec) -> None:
    allowed, outcome = set(map(bare, spec.allow)), [*spec.time, spec.event.column]
    reasons = {
        name: reason
        for name, values in cohort.covariates.items()
        if bare(str(name)) not in allowed
        and (reason := leak(str(name), values, cohort.time, cohort.event, outcome))
    }
    if reasons:
        found = "; ".join(f'covariate "{name}" {reason}' for name, reason in reasons.items())
        raise UserError(
            f"{some(spec.clinical)}: {found}. A score built on the outcome means nothing. Remove "
            f"{'them' if len(reasons) > 1 else 'it'} from cohort.covariates; list a column under cohort.allow "
            "only if it is known when follow-up starts."
        )
    for layer in cohort.layers:
        if copies := [name for name in _copies_of_outcome(cohort, layer) if bare(name) not in allowed]:
            raise UserError(
                f"{spec.omics[layer].file}: {some(copies)} is a copy of the time or the event, not a feature. "
                "Remove it from the file."
            )


def leak(
    name: str, values: pd.Series, time: np.ndarray, event: np.ndarray, outcome: Collection[str]
) -> str | None:
    """Why a column looks like the outcome, or None. The bars are far above any honest predictor."""
    if bare(name) in map(bare, outcome):
        return "is the outcome itself"
    if pd.api.types.is_numeric_dtype(values) and (reason := _follows_time(values, pd.Series(time), event)):
        return reason
    if _cuts_time(values, time):
        return "cuts the time into intervals"
    if min(event.sum(), (~event).sum()) >= _FEWEST and (accuracy := _tells_event(values, event)) >= 0.95:
        return f"tells who had the event with {accuracy:.0%} balanced accuracy"
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()
    if _AFTER_BASELINE.search(words) and not _AT_BASELINE.search(words):
        return "is named like something that only follow-up reveals"
    return None


def _follows_time(values: pd.Series, time: pd.Series, event: np.ndarray) -> str | None:
    for rows, who in ((values.notna(), ""), (values.notna() & event, " among those with an event")):
        if rows.sum() >= 2 * _FEWEST and min(values[rows].nunique(), time[rows].nunique()) > 1:
            correlation = values[rows].rank().corr(time[rows].rank())
            if abs(correlation) >= (0.95 if who else 0.9):
                return f"has a rank correlation of {correlation:.2f} with the time{who}"
    # Disease-free time is the survival time, in some unit, for everyone who did not relapse.
    ratio = np.log((values / time)[(values > 0) & (time > 0)]).sort_values()
    alike = np.searchsorted(ratio, ratio + 0.005) - np.arange(len(ratio))
    if len(ratio) and alike.max() >= len(ratio) / 4:
        rows = ratio.index[alike.argmax() :][: alike.max()]
        if values[rows].nunique() >= _FEWEST:
            return f"is proportional to the time in {len(rows)} rows"
    return None


def _cuts_time(values: pd.Series, time: np.ndarray) -> bool:
    """Whether a few levels, such as alive at five years or not, cover stretches of time that do not overlap."""
    spans = pd.Series(time).groupby(values).agg(["min", "max", "size"]).sort_values(["min", "max"])
    enough = spans["size"].sum() - spans["size"].max() >= _FEWEST and spans["size"].median() >= 5
    return bool(enough and (spans["min"] > spans["max"].shift()).iloc[1:].all())


def _copies_of_outcome(cohort: Cohort, name: str) -> list[str]:
    """The features of a layer that are the time or the event, in any unit and under any name."""
    layer = cohort.layers[name]
    block = Block(name, layer.values, layer.names, rows=layer.row[layer.present][:200])
    time, event = cohort.time[layer.present][:200], cohort.event[layer.present][:200]
    outcomes = [time] * (len(set(time)) >= 2 * _FEWEST) + [event] * int(
        min(event.sum(), (~event).sum()) >= _FEWEST
    )
    if not outcomes:
        return []
    targets = np.array(
        [(y - y.mean()) / np.linalg.norm(y - y.mean()) for y in np.array(outcomes, float)], np.float32
    )
    found = []
    for slab in block.slabs():
        centred = slab - slab.mean(0)
        found.append((np.abs(targets @ centred) > 0.995 * np.linalg.norm(centred, axis=0)).any(0))
    return layer.names[np.concatenate(found)].tolist()


def _tells_event(values: pd.Series, event: np.ndarray) -> float:
    """The balanced accuracy of the best rule on a column's levels, its being missing, or a threshold."""
    weight = pd.Series(np.where(event, 1 / event.sum(), -1 / (~event).sum()))
    by_value = weight.groupby(values).agg(["sum", "size"])
    if pd.api.types.is_numeric_dtype(values):
        below = by_value["sum"].cumsum()
        spread = (below.abs() + (by_value["sum"].sum() - below).abs()).max()
    else:
        common = by_value["size"] >= 5
        spread = by_value["sum"][common].abs().sum() + abs(by_value["sum"][~common].sum())
    return float(0.5 + (spread + abs(weight[values.isna()].sum())) / 4)
