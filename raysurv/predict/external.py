"""The external cohorts that a study names. Training learns which features they have, and nothing else of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from raysurv.cohort.cohort import Cohort
from raysurv.cohort.newcomers import Expected, Newcomers, read_newcomers
from raysurv.errors import UserError, some
from raysurv.evaluate.scoring import Tables, prediction_rows
from raysurv.evaluate.uncertainty import comparisons_table
from raysurv.predict import guards, validation
from raysurv.predict.model import SavedModel, Tolerance
from raysurv.predict.profile import Profile
from raysurv.predict.scaling import fit_scaling, shared
from raysurv.splits.folds import ALL_ROWS
from raysurv.store.run_folder import RunFolder
from raysurv.study.schema import Study


def read_external(
    study: Study, cohort: Cohort, strata: Sequence[str], notes: list[str]
) -> tuple[Cohort, dict[str, Newcomers]]:
    """The cohort with only the features that its external cohorts have too, and those cohorts, checked."""
    expected, layers, found = Expected.like(cohort, study.cohort.time_unit, strata), dict(cohort.layers), {}
    for name, own in study.external.items():
        new = found[name] = read_newcomers(own.like(study.cohort), expected, outcomes=own.outcomes)
        notes += [f"external.{name}: {note}" for note in new.notes]
        if len(twice := np.intersect1d(new.cohort.ids, cohort.ids)):
            notes.append(
                f"external.{name}: {len(twice)} ids are in the cohort too ({some(twice)}). Are they other people?"
            )
        for layer, given in new.cohort.layers.items():
            before, layers[layer] = layers[layer].names, shared(layers[layer], given.names)
            if not len(layers[layer].names):
                raise UserError(
                    f'external.{name}: {own.omics[layer].file} has none of the features of layer "{layer}" '
                    f"({some(before)}). Give both the same kind of feature names."
                )
            notes.append(
                f'Layer "{layer}" keeps the {len(layers[layer].names)} of {len(before)} features that {name} has.'
            )
        if lacking := [
            n
            for n in (*expected.layers, *expected.numeric)
            if n not in (*new.cohort.layers, *new.cohort.covariates)
        ]:
            notes.append(
                f"external.{name} lacks {some(lacking, 10)}, so only arms without them are scored on it."
            )
    if found:
        genes = {gene for layer in layers.values() for gene in layer.names.tolist()}
        sets = {name: tuple(g for g in members if g in genes) for name, members in cohort.gene_sets.items()}
        cohort = replace(cohort, layers=layers, gene_sets=sets)
    for name, new in found.items():
        found[name] = replace(new, cohort=replace(new.cohort, layers=_narrowed(new.cohort, cohort)))
        if not study.external[name].allow_outside:
            _require_alike(found[name], Profile.of(cohort), rescale=study.external[name].rescale)
    return cohort, found


def _narrowed(new: Cohort, cohort: Cohort) -> dict:
    return {name: shared(layer, cohort.layers[name].names) for name, layer in new.layers.items()}


def _require_alike(new: Newcomers, training: Profile, *, rescale: bool) -> None:
    guards.require_covariates_in_range(
        some(new.spec.clinical), new.cohort.covariates, new.cohort.ids, training.ranges
    )
    if rescale:
        fit_scaling(new)
    for name, layer in () if rescale else new.cohort.layers.items():
        guards.require_alike(new.spec.omics[name].file, layer, training.layers[name])


def external_tables(
    study: Study, cohorts: Mapping[str, Newcomers], run: RunFolder, choices: pd.DataFrame
) -> Tables:
    """Every arm's model on all rows, on every external cohort that has its inputs. Saves their scalings."""
    parts: dict[str, list[pd.DataFrame]] = {"predictions": [], "scores": [], "comparisons": []}
    for name, new in cohorts.items():
        scaling, scores = fit_scaling(new) if study.external[name].rescale else None, []
        if scaling:
            run.folder.write_arrays(f"scalings/{name}.safetensors", scaling.to_arrays())
        for arm in choices.model[choices.split == ALL_ROWS]:
            model = SavedModel.chosen(run, choices, arm)
            if model.lacks(new.cohort):
                continue
            # Its range was checked before training, and its features are the cohort's.
            forecast = model.answer(new, Tolerance(scaling, 0, allow_outside=True)).forecast
            table = prediction_rows(forecast, new.cohort.ids, new.cohort.time, 0)[
                ["sample_id", "risk", "risk_group"]
            ]
            outcome = {"time": new.cohort.time, "event": new.cohort.event.astype(float)}
            table = table.assign(**{key: np.where(new.scored, x, np.nan) for key, x in outcome.items()})
            parts["predictions"].append(table.assign(cohort=name, model=arm))
            if validation.can_score(new):
                found = validation.external_scores(
                    forecast, new, model.fitted.training["time"], study.evaluate.horizon
                )
                scores.append(found.assign(model=arm))
        if scores:
            blocks = pd.concat(scores, ignore_index=True)
            gains = comparisons_table(blocks.assign(split=0), validation.ONE_COHORT, choices[:0])
            parts["scores"].append(validation.with_intervals(blocks).assign(cohort=name))
            parts["comparisons"].append(gains.filter(regex="^(?!t_test|wilcoxon|splits)").assign(cohort=name))
    tables = {kind: pd.concat(found, ignore_index=True) for kind, found in parts.items() if found}
    return {
        f"external_{kind}": table.set_index(["cohort", "model"]).reset_index()
        for kind, table in tables.items()
    }
