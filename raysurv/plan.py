"""Everything that is read and checked before any training starts."""

from dataclasses import dataclass

from raysurv.cohort.cohort import Cohort
from raysurv.cohort.read import read_cohort
from raysurv.cohort.source import Source
from raysurv.fitting.fit import Fit
from raysurv.fitting.packs import Packer
from raysurv.search.arms import Arm, make_arms
from raysurv.search.ladder import Ladder
from raysurv.search.samplers import count
from raysurv.splits.folds import TrainingSet
from raysurv.splits.make import Splits, make_splits
from raysurv.study.schema import Study


@dataclass(frozen=True)
class Plan:
    study: Study
    cohort: Cohort
    arms: list[Arm]
    splits: Splits

    def input_hashes(self) -> dict[str, str]:
        spec = self.study.cohort
        names = [*spec.clinical, *spec.omics.values(), spec.gene_sets, self.study.splits.file]
        return {name: Source.find(spec.root, name).sha256() for name in names if name}

    def is_searched(self, arm: Arm) -> bool:
        """An arm of one point gets inner fits only if `best` needs its score."""
        return arm.has_choices or (self.study.best and len(self.arms) > 1)

    def search_work(self, arm: Arm, training: TrainingSet, packer: Packer) -> dict[str, float]:
        """An estimate for each stage, keyed so that a stage which two arms share has one key."""
        spec, recipe = self.study.search, arm.recipe(arm.typical)
        heads = count(spec.sampler, arm.space, spec.trials)
        encoders = count(spec.sampler, arm.pretrain_space, spec.pretrain_trials)
        last = len(recipe.stages)
        whole_fits = {
            last - 1: Ladder(spec.scheduler, encoders, spec.encoders).whole_fits(),
            last: Ladder(spec.scheduler, heads * min(encoders, spec.encoders)).whole_fits(),
        }
        fits = {depth: Fit(training.inner[0], recipe.first(depth)) for depth in range(1, last + 1)}
        return {
            fit.key: len(training.inner) * whole_fits.get(depth, encoders) * packer.work([fit])
            for depth, fit in fits.items()
        }


def make_plan(study: Study) -> Plan:
    cohort = read_cohort(study.cohort)
    return Plan(study, cohort, make_arms(study, cohort), make_splits(study, cohort))
