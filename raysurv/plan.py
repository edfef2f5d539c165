"""Everything that is read and checked before any training starts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysurv import limits
from raysurv.checks.confounding import confounding_notes
from raysurv.checks.constant import constant_notes
from raysurv.checks.leaks import require_no_leak
from raysurv.cohort.cohort import Cohort
from raysurv.cohort.newcomers import Newcomers
from raysurv.cohort.read import CohortReader
from raysurv.fitting.fit import Fit
from raysurv.fitting.packs import Packer
from raysurv.keys import digest
from raysurv.models.registry import own_files
from raysurv.predict.external import read_external
from raysurv.search.arms import Arm, make_arms
from raysurv.search.ladder import Ladder
from raysurv.search.samplers import count
from raysurv.splits.folds import TrainingSet
from raysurv.splits.make import Splits, make_splits
from raysurv.study.files import file_names
from raysurv.study.schema import Study
from raysurv.tables.source import Source


@dataclass(frozen=True)
class Reading:
    """patient: a number for the person that each row comes from. known: all ids of the clinical table.

    notes: what was left out, or looks wrong. balance: the columns that splits.balance names.
    strata: the levels that the cohort's strata number.
    """

    cohort: Cohort
    patient: np.ndarray
    known: list[str]
    notes: list[str]
    balance: pd.DataFrame
    strata: list[str]
    external: dict[str, Newcomers]

    @property
    def patients(self) -> int:
        return len(np.unique(self.patient))


@dataclass(frozen=True)
class Plan:
    study: Study
    reading: Reading
    arms: list[Arm]
    splits: Splits

    @property
    def cohort(self) -> Cohort:
        return self.reading.cohort

    def input_hashes(self) -> dict[str, str]:
        names = file_names(self.study.model_copy(update={"explain": None}))
        own = own_files(type(arm.defaults) for arm in self.arms)
        code = {file.name: digest(file.read_bytes()) for file in own}
        return {name: Source.find(self.study.cohort.root, name).sha256() for name in names} | code

    def is_searched(self, arm: Arm) -> bool:
        """An arm of one point gets inner fits only if `best` needs its score."""
        return arm.has_choices or (self.study.best and len(self.arms) > 1)

    def candidates(self, arm: Arm) -> tuple[int, int]:
        """How many pretraining and survival configurations one search tries."""
        spec = self.study.search
        encoders = count(spec.sampler, arm.pretrain_space, spec.pretrain_trials)
        heads = count(spec.sampler, arm.space, spec.trials) * min(encoders, spec.encoders)
        return encoders * (len(arm.recipe(arm.typical).stages) > 1), heads

    def fits(self, arm: Arm) -> int:
        """Each candidate on each inner fold, and a refit, for every outer split and for all rows."""
        inner = self.study.splits.inner * sum(self.candidates(arm)) * self.is_searched(arm)
        return len(self.splits.training) * (inner + 1)

    def search_work(self, arm: Arm, training: TrainingSet, packer: Packer) -> dict[str, float]:
        """An estimate for each stage, keyed so that a stage which two arms share has one key."""
        spec, recipe = self.study.search, arm.recipe(arm.typical)
        (encoders, heads), last = self.candidates(arm), len(recipe.stages)
        whole_fits = {
            last - 1: Ladder(spec.scheduler, encoders or 1, spec.encoders).whole_fits(),
            last: Ladder(spec.scheduler, heads).whole_fits(),
        }
        fits = {depth: Fit(training.inner[0], recipe.first(depth)) for depth in range(1, last + 1)}
        return {
            fit.key: len(training.inner) * whole_fits.get(depth, encoders) * packer.work([fit])
            for depth, fit in fits.items()
        }


def read(study: Study) -> Reading:
    reader = CohortReader(study.cohort)
    cohort = reader.cohort(study.splits.group)
    batches = {name: reader.column(name, "cohort.batch").levels() for name in study.cohort.batch}
    notes = reader.notes + constant_notes(cohort) + confounding_notes(cohort, batches)
    balance = reader.covariates(study.splits.balance or (), "splits.balance")
    cohort, external = read_external(study, cohort, reader.strata, notes)
    return Reading(cohort, reader.patient[reader.kept], reader.known, notes, balance, reader.strata, external)


def make_plan(study: Study, reading: Reading | None = None) -> Plan:
    reading = reading or read(study)
    cohort = reading.cohort
    require_no_leak(cohort, study.cohort)
    plan = Plan(
        study, reading, make_arms(study, cohort), make_splits(study, cohort, reading.known, reading.balance)
    )
    fits = sum(map(plan.fits, plan.arms))
    limits.require_at_most("fits", fits, "study", "Lower search.trials, or shrink the grid")
    return plan
