"""The tables of a run, from its cohort and whichever models it has saved."""

from collections.abc import Mapping
from math import nan

import numpy as np
import pandas as pd

from raysurv.evaluate.curves import Forecaster
from raysurv.evaluate.scoring import Tables, held_out_tables
from raysurv.evaluate.subgroups import subgroups
from raysurv.evaluate.tables import arm_row, choices_table, description, trials_table
from raysurv.fitting.cache import Cache
from raysurv.fitting.fitted import FittedModel
from raysurv.plan import Plan
from raysurv.predict.model import PROFILE
from raysurv.predict.profile import Profile
from raysurv.refit.refits import Refit
from raysurv.results.searches import CURVE_COLUMNS, refits_of, search_curves, selections_of
from raysurv.store.run_folder import RunFolder


def cohort_tables(plan: Plan) -> Tables:
    """What is known before any training."""
    cohort = plan.cohort
    columns = {"sample_id": cohort.ids, "time": cohort.time, "event": cohort.event}
    columns |= {"patient": plan.reading.patient, "group": cohort.group}
    columns |= {} if cohort.strata is None else {"stratum": cohort.strata}
    return {"splits": plan.splits.table(cohort), "outcomes": pd.DataFrame(columns)}


def save_inputs(plan: Plan, run: RunFolder) -> None:
    """What `predict` must know of the cohort."""
    cohort, models = plan.cohort, run.folder / "models"
    columns = {name: layer.names.tolist() for name, layer in cohort.layers.items()}
    inputs = {"layers": columns, "covariates": list(cohort.covariates), "strata": plan.reading.strata}
    models.write_json("inputs.json", inputs)
    models.write_arrays(PROFILE, Profile.of(cohort).to_arrays())


def model_tables(plan: Plan, run: RunFolder) -> Tables:
    """With no model of an outer split, only `trials` and `curves`."""
    models, selections, test = run.folder / "models", selections_of(plan, run), plan.splits.test
    refits = [refit for refit in refits_of(plan, selections) if refit.succeeded(models)]
    tables = {"trials": trials_table(selections), "curves": search_curves(run)}
    if not any(refit.fit.fold.split in test for refit in refits):
        return tables
    forecasts, arms, sentences, found, curves = {}, {}, {}, {}, [tables["curves"]]
    apart = _apart(test, plan.reading.patient)
    for refit in refits:  # one model in memory at a time
        key = (refit.arm, refit.fit.fold.split)
        split = refit.fit.fold.split
        fitted = FittedModel.load(models, refit.name)
        arms[refit.arm], sentences[key] = arm_row(refit.arm, fitted), description(fitted)
        if len(losses := fitted.training.get("losses", ())):
            points = (*key, "refit", fitted.training["epochs"], losses, nan)
            curves.append(pd.DataFrame(dict(zip(CURVE_COLUMNS, points, strict=True))))
        if split in test:
            forecasts[key] = Forecaster(fitted, selections[key].c_index).forecast(
                plan.cohort.take(test[split])
            )
        if split in apart:
            rows = plan.cohort.take(refit.fit.fold.train), plan.cohort.take(apart[split])
            found[key] = subgroups(fitted, *rows, _pretrained(refit, run))
    choices = choices_table(selections, refits, best=plan.study.best)
    choices["description"] = [sentences[key] for key in zip(choices.arm, choices.split, strict=True)]
    tables |= {
        "choices": choices,
        "arms": pd.DataFrame(arms.values()),
        "curves": pd.concat(curves, ignore_index=True),
    }
    tables |= held_out_tables(forecasts, tables | cohort_tables(plan), plan.study.evaluate.horizon)
    if networks := {key: parts for key, parts in found.items() if parts}:
        places = pd.concat({key: parts[0] for key, parts in networks.items()}, names=["model", "split"])
        tables["embeddings"] = places.reset_index(["model", "split"])
        tables["subgroups"] = pd.DataFrame(
            {"model": m, "split": s} | parts[1] for (m, s), parts in networks.items()
        )
    return tables


def _apart(test: Mapping[int, np.ndarray], patient: np.ndarray) -> dict[int, np.ndarray]:
    """The first splits that share no held-out patient, with one row for each patient."""
    seen, apart = np.zeros(patient.max() + 1, bool), {}
    for split, rows in test.items():
        if not seen[patient[rows]].any():
            seen[patient[rows]] = True
            apart[split] = rows[np.sort(np.unique(patient[rows], return_index=True)[1])]
    return apart


def _pretrained(refit: Refit, run: RunFolder) -> dict[str, np.ndarray]:
    parent = None if refit.fit.stage.frozen else refit.fit.parent
    outcome = parent and Cache(run.folder / "cache").load(parent)
    return outcome.weights if outcome else {}
