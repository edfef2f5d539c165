"""A run's model, ready for new patients: what it needs of them, and what it says."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import nan
from typing import Any, Self

import numpy as np
import pandas as pd

from raysurv.cohort.cohort import Cohort, Layer
from raysurv.cohort.newcomers import DAYS, Expected, Newcomers
from raysurv.errors import UserError, nearest, some
from raysurv.evaluate.curves import Forecast, Forecaster
from raysurv.evaluate.metrics import round_down
from raysurv.fitting.fitted import FittedModel
from raysurv.nn.rows import CLINICAL
from raysurv.predict import guards
from raysurv.predict.profile import Profile, Spread
from raysurv.predict.scaling import of_features, rescaled, shared
from raysurv.search.arms import BEST
from raysurv.splits.folds import ALL_ROWS, label
from raysurv.storage.arrays import unnest
from raysurv.store.run_folder import RunFolder

PROFILE = "profile.safetensors"
_YEARS = (1, 3, 5)
_CELLS_AT_A_TIME = 20_000_000
_OLD = "A run of format version 1 does not hold it; the same `raysurv run` adds it, without training again."


@dataclass(frozen=True)
class Tolerance:
    """scaling: of the new platform. min_features: the share of a layer's features that must be there."""

    scaling: Profile | None = None
    min_features: float = guards.FEWEST_FEATURES
    allow_outside: bool = False


@dataclass(frozen=True)
class Answer:
    """quality: for each row, the shares of the model's features that were measured, and outside training's range."""

    forecast: Forecast
    quality: pd.DataFrame
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SavedModel:
    """inputs: RUN/models/inputs.json. profile: of the training cohort; None in a run of format version 1."""

    arm: str
    forecaster: Forecaster
    inputs: dict[str, Any]
    profile: Profile | None
    time_unit: str
    trained_ids: np.ndarray

    @classmethod
    def load(cls, run: RunFolder, name: str | None = None) -> Self:
        """The model on all rows. By default `best`'s, or that of the run's only arm."""
        if not run.record["finished"]:
            raise UserError(
                f"{run.folder.path}: this run has not finished. The same `raysurv run` resumes it."
            )
        return cls.chosen(run, run.table("choices"), name)

    @classmethod
    def chosen(cls, run: RunFolder, choices: pd.DataFrame, name: str | None) -> Self:
        final, models = choices[choices.split == ALL_ROWS].set_index("model"), run.folder / "models"
        if name is None and BEST not in final.index and len(final) != 1:
            raise UserError(f"This run has no `best` arm. Give --model one of: {some(final.index, 20)}.")
        name = name or (BEST if BEST in final.index else final.index[0])
        if name not in final.index:
            raise UserError(
                f'--model: the run has no model "{name}" on all rows. {nearest(name, final.index)}'
            )
        choice = final.loc[name]
        fitted = FittedModel.load(models, f"{choice.arm}/{label(ALL_ROWS)}")
        profile = Profile.from_arrays(models.read_arrays(PROFILE)) if models.exists(PROFILE) else None
        forecaster = Forecaster(fitted, choice.get("validation_c", choice.get("validation_score", nan)))
        return cls(
            choice.arm,
            forecaster,
            models.read_json("inputs.json"),
            profile,
            run.study.cohort.time_unit,
            run.table("splits").sample_id.drop_duplicates().to_numpy(str),
        )

    @property
    def fitted(self) -> FittedModel:
        return self.forecaster.fitted

    @cached_property
    def expected(self) -> Expected:
        features = self.fitted.features
        layers = {name: np.array(self.inputs["layers"][name], dtype=str) for name, _ in features.plan.layers}
        covariates = self.inputs["covariates"] if features.plan.clinical else []
        numeric = {name: f"{CLINICAL}/number/{name}" in features.state for name in covariates}
        return Expected(layers, numeric, self.time_unit, self.inputs.get("strata", ()))

    @cached_property
    def used(self) -> dict[str, np.ndarray]:
        """For each layer, the features that are left after the model's filters."""
        return {name: self.fitted.features.used(name, names) for name, names in self.expected.layers.items()}

    def times(self, asked: Sequence[float], unit: str) -> dict[float, float]:
        """From times in `unit` to the same in training's. By default 1, 3 and 5 years, as far as training went."""
        factor = DAYS[unit] / DAYS[self.time_unit]
        longest = self.fitted.training["time"].max() / factor
        for time in asked:
            if not 0 <= time <= longest:
                raise UserError(
                    f"--times: training followed patients from 0 to {longest:.5g} {unit}, so survival at {time:g} is "
                    "unknown. Choose a time within that, or correct --time-unit."
                )
        usual = [time for years in _YEARS if (time := round(years * DAYS["years"] / DAYS[unit])) <= longest]
        return {time: time * factor for time in asked or usual or [round_down(longest / 2)]}

    def lacks(self, new: Cohort) -> list[str]:
        layers = [f'the layer "{name}"' for name in self.expected.layers if name not in new.layers]
        return layers + [
            f'the column "{name}"' for name in self.expected.numeric if name not in new.covariates
        ]

    def answer(self, new: Newcomers, tolerance: Tolerance) -> Answer:
        """Each row's forecast depends on that row alone."""
        cohort, notes = new.cohort, []
        if lacking := self.lacks(cohort):
            raise UserError(
                f"{self.arm} needs {some(lacking, 10)}. Give layers as --omics NAME=FILE and columns in the --clinical "
                "table, where an empty column counts as typical; or choose another arm with --model."
            )
        covariates = cohort.covariates[list(self.expected.numeric)]
        notes += guards.covariate_notes(covariates, unnest(CLINICAL, self.fitted.features.state))
        if self.profile is None:
            notes.append(f"The input was not checked against training's range. {_OLD}")
        elif not tolerance.allow_outside:
            guards.require_covariates_in_range(
                some(new.spec.clinical), covariates, cohort.ids, self.profile.ranges
            )
        layers, measured, outside = {}, np.zeros(len(cohort)), np.zeros(len(cohort))
        for name in self.expected.layers:
            file, used = new.spec.omics[name].file, self.used[name]
            given, usual = self._comparable(name, cohort.layers[name], tolerance.scaling)
            own = shared(given, used)
            notes += guards.require_features(file, name, own, used, tolerance.min_features)
            cells = (~np.isnan(own.values)).sum(1)[own.row] * own.present
            if len(sparse := cohort.ids[own.present & (cells < tolerance.min_features * len(used))]):
                notes.append(f"{file}: {len(sparse)} patients have too few values to trust ({some(sparse)}).")
            measured += cells
            if usual:
                spread = of_features(usual, own.names)
                notes += [] if tolerance.allow_outside else guards.require_alike(file, own, spread)
                outside = np.maximum(outside, spread.outside(own.values)[own.row] * own.present)
            if usual and self.profile and tolerance.scaling:
                needed = given if self.fitted.features.counts(name) else own
                given = rescaled(needed, usual, self.profile.layers[name])
            layers[name] = given
        quality = pd.DataFrame(index=range(len(cohort)))
        if layers:
            quality["measured"] = measured / sum(map(len, self.used.values()))
            quality["outside_range"] = outside if self.profile else nan
        if len(far := cohort.ids[outside > guards.FAR]):
            notes.append(
                f"{len(far)} patients have most values outside training's range ({some(far)}): check them."
            )
        if "strata" in self.fitted.training and (cohort.strata is None or (cohort.strata < 0).any()):
            notes.append("Patients without a known stratum get the baseline survival of all strata together.")
        parts = self._parts(replace(cohort, covariates=covariates, layers=layers))
        return Answer(self.forecaster.in_parts(parts, cohort.strata), quality, notes)

    def _parts(self, cohort: Cohort) -> Iterator[Cohort]:
        """Some rows at a time, as training may have had far more columns than the new files."""
        cells = len(cohort) * sum(map(len, self.expected.layers.values()))
        for rows in np.array_split(np.arange(len(cohort)), 1 + cells // _CELLS_AT_A_TIME):
            part = cohort.take(rows)
            yield replace(
                part, layers={name: self._widened(name, layer) for name, layer in part.layers.items()}
            )

    def _comparable(self, name: str, layer: Layer, scaling: Profile | None) -> tuple[Layer, Spread | None]:
        """The layer, and the spread that it should have. Counts are brought to training's depth for that."""
        if self.profile is None:
            if scaling:
                raise UserError(f"A reference scaling needs the spread of training's features. {_OLD}")
            return layer, None
        if scaling:
            if name not in scaling.layers:
                raise UserError(f'The reference scaling has no layer "{name}". Fit it again with that layer.')
            return shared(layer, scaling.layers[name].names), scaling.layers[name]
        training = self.profile.layers[name]
        if self.fitted.features.counts(name):
            usual = ~np.isnan(layer.values) @ np.nan_to_num(of_features(training, layer.names).median)
            depth = usual / np.nansum(layer.values, 1).clip(min=1)
            layer = replace(layer, values=layer.values * depth[:, None])
        return layer, training

    def _widened(self, name: str, layer: Layer) -> Layer:
        """With all of training's columns. Absent counts are typical ones, or the others would be scaled up."""
        wide = layer.widened(self.expected.layers[name])
        if self.profile and self.fitted.features.counts(name):
            np.copyto(wide.values, self.profile.layers[name].median, where=np.isnan(wide.values))
        return wide
