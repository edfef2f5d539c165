"""Trains packs in one worker process."""

import ctypes
import gc
import platform
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from time import perf_counter

import torch

from raysurv.cohort.cohort import Cohort
from raysurv.features.pipeline import Features
from raysurv.features.step import FeaturePlan
from raysurv.fitting.cache import Cache
from raysurv.fitting.fit import Fit, Result, too_large
from raysurv.fitting.packs import halves
from raysurv.keys import seed_for
from raysurv.models.base import Model
from raysurv.nn.loop import Member, Outcome, Pack
from raysurv.nn.rows import Rows
from raysurv.splits.folds import Fold

_NO_MEMORY = "DefaultCPUAllocator"  # in the plain RuntimeError that torch raises on a CPU


def prepare_process() -> None:
    """One thread, no slow denormal numbers, and no handing back of memory that the next step needs again."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 1 << 29)
        ctypes.CDLL(None).mallopt(mmap_threshold, 1 << 25)


@dataclass(frozen=True)
class Workspace:
    """What every worker is given once."""

    cohort: Cohort
    cache: Cache
    seed: int
    device: str


class Runner:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.cache = workspace, workspace.cache
        self.features = lru_cache(maxsize=8)(self._features)

    def run(self, fits: Sequence[Fit]) -> list[Result]:
        """Trains one pack, in halves if it does not fit in memory."""
        try:
            return self._run(fits)
        except (MemoryError, RuntimeError) as error:
            if not (isinstance(error, MemoryError | torch.OutOfMemoryError) or _NO_MEMORY in str(error)):
                raise
        gc.collect()  # only now, as the error's traceback held the pack's tensors
        if len(fits) == 1:
            raise too_large(
                f"One fit of {fits[0].name} does not fit in the memory of the {self.workspace.device}"
            )
        return [result for half in halves(fits) for result in self.run(half)]

    def _run(self, fits: Sequence[Fit]) -> list[Result]:
        """Caches the weights that a later rung, stage or model will need."""
        began, first = perf_counter(), fits[0]
        rungs = [self.cache.load(Fit(fit.fold, fit.recipe.until(fit.start))) for fit in fits if fit.start]
        earlier = [outcome for outcome in rungs if outcome]
        start = first.start if len(earlier) == len(fits) else 0  # weights that are gone are made again
        shared: dict[object, Member] = {}
        members = []
        for i, fit in enumerate(fits):
            key = fit.parent.key if fit.parent else (fit.fold.key, fit.recipe.features)
            if key not in shared:
                shared[key] = self._member(fit)
            members.append(replace(shared[key], earlier=earlier[i]) if start else shared[key])
        refit, depth = first.fold.valid is None, len(first.recipe.stages)
        pack = Pack(
            members,
            start,
            first.stop,
            want_weights=refit or not isinstance(first.stage, Model),
            want_state=not refit and first.stop < first.stage.budget,
            noise_seed=seed_for(self.workspace.seed, depth),
            device=self.workspace.device,
        )
        outcomes = type(first.stage).fit([fit.stage for fit in fits], pack)
        for fit, outcome in zip(fits, outcomes, strict=True):
            if pack.want_weights or pack.want_state:
                self.cache.save(fit, outcome)
        return [Result(outcome.curve, (perf_counter() - began) / len(fits)) for outcome in outcomes]

    def outcome(self, fit: Fit) -> Outcome:
        """The weights of a pretraining stage or a refit, trained now unless they are cached."""
        while (outcome := self.cache.load(fit)) is None:
            self.run([fit])
        return outcome

    def _member(self, fit: Fit) -> Member:
        _, train, valid = self.features(fit.fold, fit.recipe.features)
        seed = seed_for(fit.fold.seed, len(fit.recipe.stages))
        if fit.parent is None:
            return Member(train, valid, seed)
        weights = self.outcome(fit.parent).weights
        if not fit.stage.frozen:
            return Member(train, valid, seed, Outcome(state=weights))
        encode = partial(fit.parent.stage.encode, weights, device=self.workspace.device)
        return Member(encode(train), valid and encode(valid), seed)

    def _features(self, fold: Fold, plan: FeaturePlan) -> tuple[Features, Rows, Rows | None]:
        cohort = self.workspace.cohort
        features, train = Features.fit(
            plan, cohort.take(fold.train), partial(self.cache.feature_state, fold.key)
        )
        return features, train, None if fold.valid is None else features.transform(cohort.take(fold.valid))
