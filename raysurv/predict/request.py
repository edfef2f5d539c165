"""One request for predictions, from its files to its tables."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from raysurv.cohort.newcomers import DAYS, Newcomers, read_newcomers
from raysurv.errors import UserError, nearest
from raysurv.evaluate.metrics import OF_TIME_PREDICTORS
from raysurv.predict import validation
from raysurv.predict.guards import FEWEST_FEATURES
from raysurv.predict.model import SavedModel, Tolerance
from raysurv.predict.scaling import fit_scaling, load_scaling, save_scaling
from raysurv.study.load import changed_cohort
from raysurv.study.schema import CohortSpec, Study


@dataclass(frozen=True)
class Request:
    """columns: keys of `cohort` that differ from training's. overrides: more of them, as "cohort.key=VALUE".

    time_unit: of the file's times and of `times`; by default training's.
    """

    clinical: Sequence[str] = ()
    omics: Mapping[str, str] = field(default_factory=dict)
    columns: Mapping[str, Any] = field(default_factory=dict)
    overrides: Sequence[str] = ()
    times: Sequence[float] = ()
    time_unit: str | None = None
    scaling: Path | None = None
    fit_scaling: Path | None = None
    min_features: float = FEWEST_FEATURES
    allow_outside: bool = False
    score: bool = True


@dataclass(frozen=True)
class Prediction:
    """table: a row for each sample. scores: the external validation, if there were outcomes."""

    table: pd.DataFrame
    scores: pd.DataFrame | None
    notes: list[str]


def predict(model: SavedModel, study: Study, request: Request) -> Prediction:
    if request.scaling and request.fit_scaling:
        raise UserError("Give either --scaling, to use a saved scaling, or --fit-scaling, to make one.")
    spec = _spec(study.cohort, request)
    times = model.times(request.times, spec.time_unit)
    scaling = load_scaling(request.scaling) if request.scaling else None
    named = {"time", "event"} & request.columns.keys()
    try:
        new = read_newcomers(spec, model.expected, outcomes=request.score and (True if named else None))
    except UserError as error:
        hint = " Here, --id, --time, --event and --set cohort.KEY=VALUE change those keys."
        raise UserError(f"{error}{hint * bool(re.search(r'cohort[.](?!root)[a-z]', str(error)))}") from None
    if request.fit_scaling:
        scaling = fit_scaling(new)
    answer = model.answer(new, Tolerance(scaling, request.min_features, request.allow_outside))
    forecast, notes, scores = answer.forecast, new.notes + answer.notes, None
    table = pd.DataFrame({"sample_id": new.cohort.ids, "risk": forecast.risk, "risk_group": forecast.groups})
    survival = forecast.survival(np.array([list(times.values())], float))
    table[[f"survival_{time:g}_{spec.time_unit}" for time in times]] = survival
    factor = DAYS[spec.time_unit] / DAYS[model.time_unit]
    if forecast.time is not None:
        table[f"time_{spec.time_unit}"] = forecast.time / factor
    if validation.can_score(new):
        trained = model.fitted.training["time"]
        if not request.time_unit and spec.time_unit == model.time_unit:
            validation.require_same_unit(new, trained)
        found = validation.external_scores(forecast, new, trained, study.evaluate.horizon)
        scores = _in_unit(validation.with_intervals(found.assign(model=model.arm)), factor)
        if seen := (np.isin(new.cohort.ids, model.trained_ids) & np.isin(new.cohort.time, trained)).sum():
            notes.append(f"{seen} of these patients seem to be training's own, so the scores are too good.")
        notes.append(f"Times are in {spec.time_unit}.")
    elif request.score:
        notes.append(_why_not_scored(new))
    if scaling and request.fit_scaling:
        save_scaling(scaling, request.fit_scaling)
        notes.append(
            f"Saved the reference scaling. For later patients, give --scaling {request.fit_scaling}."
        )
    return Prediction(table.join(answer.quality), scores, notes)


def _spec(trained: CohortSpec, request: Request) -> CohortSpec:
    """Training's column names hold unless they are changed. What chose training's rows and files does not."""
    for name in request.omics.keys() - trained.omics.keys():
        known = nearest(name, trained.omics) if trained.omics else "Leave it out."
        raise UserError(f'--omics: the run has no layer "{name}". {known}')
    written = trained.model_dump(
        include={"time", "time_unit", "event", "covariates", "samples", "strata", "reference"}
    )
    written |= {"id": trained.id, "omics": dict(request.omics)}
    written |= {"clinical": list(request.clinical) or "none", **request.columns}
    written |= {"time_unit": request.time_unit} if request.time_unit else {}
    spec = changed_cohort(written, request.overrides)
    return spec if request.clinical else spec.model_copy(update={"clinical": []})


def _why_not_scored(new: Newcomers) -> str:
    if new.scored.any():
        events = new.cohort.event.sum()
        return f"Not scored: that takes {validation.FEWEST_EVENTS} events that others outlive, and here are {events}."
    return (
        f'Not scored: there are no outcomes in "{new.spec.time[0]}" and "{new.spec.event.column}". '
        "--time and --event name other columns."
    )


def _in_unit(scores: pd.DataFrame, factor: float) -> pd.DataFrame:
    powers = dict.fromkeys(("horizon", "class_horizon", *OF_TIME_PREDICTORS), 1) | {"mse": 2}
    divisor = factor ** scores.metric.map(powers).fillna(0)
    return scores.assign(**{name: scores[name] / divisor for name in ("value", "lower", "upper")})
