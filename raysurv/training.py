"""A study's searches and refits on a pool of workers, less whatever its run folder already holds."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from raysurv.fitting.cache import Cache
from raysurv.fitting.fit import Fit
from raysurv.fitting.packs import Packer
from raysurv.plan import Plan
from raysurv.progress import Progress
from raysurv.refit.refits import Refit
from raysurv.results.searches import refits_of, selections_of
from raysurv.search.dispatch import Packing
from raysurv.search.rounds import Rounds
from raysurv.startup import importing
from raysurv.store.run_folder import RunFolder
from raysurv.watch.watcher import Watcher

if TYPE_CHECKING:
    from raysurv.cluster.pool import Pool

_TRAIN_START = 14  # core-seconds, the unit of `Packer.work`


class Training:
    def __init__(
        self, plan: Plan, run: RunFolder, progress: Progress, pool: "Pool", watcher: Watcher
    ) -> None:
        self.plan, self.run, self.progress, self.pool, self.watcher = plan, run, progress, pool, watcher
        self.packer = Packer(plan.cohort)
        used = {pool.lane(arm.defaults.gpu).device for arm in plan.arms}
        run.update(devices=sorted({*run.record["devices"], *used}))

    def search(self) -> None:
        from raysurv.search.tune import run_packs

        plan, progress, packer, gpu = self.plan, self.progress, self.packer, self.pool.gpu
        pairs = [(arm, training) for training in plan.splits.training for arm in plan.arms]
        rounds = Rounds(
            plan.study, [pair for pair in pairs if plan.is_searched(pair[0])], self.run, self.watcher.trial
        )
        work = {
            key: part for pair in rounds.unfinished for key, part in plan.search_work(*pair, packer).items()
        }
        typical = [Refit(arm.name, arm.inputs, Fit(t.whole, arm.recipe(arm.typical))) for arm, t in pairs]
        refitting = _TRAIN_START + packer.work({fit for refit in typical for fit in refit.stages})
        progress.begin("Searching", sum(work.values()) + refitting)

        def done(fits: list[Fit], busy: int) -> None:
            progress.advance(packer.work(fits))
            self.watcher.pack(fits)
            self.watcher.status("search", progress.share, busy)

        rounds.begin(
            Packing(packer, ahead=1),
            Packing(Packer(plan.cohort, gpu.capacity), ahead=1, across_splits=True) if gpu else None,
            skipped=lambda fits: progress.skip(packer.work(fits)),
        )
        run_packs(rounds, self.pool, done)
        tried = [rounds.tried[arm.name, training.split] for arm, training in rounds.unfinished]
        minutes = plan.study.resources.minutes
        self.run.update(cut_short={"minutes": minutes, "trials": min(tried)} if tried else None)

    def refit(self, needed_next: Iterable[str]) -> None:
        """needed_next: modules to import meanwhile, as a core is idle while Train starts."""
        from raysurv.refit.train import run_refits

        plan, progress, cache = self.plan, self.progress, Cache(self.run.folder / "cache")
        refits = [
            r
            for r in refits_of(plan, selections_of(plan, self.run))
            if not r.ended(self.run.folder / "models")
        ]
        pending: dict[Fit, list[str]] = {}
        for refit in refits:
            for fit in refit.stages:
                pending.setdefault(fit, []).append(refit.arm)
        stages = len(pending)

        def watch(workers: int) -> None:
            for fit in cache.among(pending):
                progress.advance(self.packer.work([fit]) + _TRAIN_START / stages)
                if outcome := cache.load(fit):
                    for arm in pending.pop(fit):
                        self.watcher.refit(arm, fit, outcome.curve)
            self.watcher.status("refit", progress.share, workers)

        if refits:
            progress.begin("Refitting", _TRAIN_START + self.packer.work(pending))
            with importing(needed_next):
                run_refits(refits, self.pool, plan.study.seed, watch)
