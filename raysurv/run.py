"""A whole study: search, refit, evaluate and report, picking up wherever its run folder left off."""

from contextlib import ExitStack
from dataclasses import asdict
from itertools import zip_longest
from typing import TYPE_CHECKING

import pandas as pd

from raysurv import cluster
from raysurv.errors import UserError
from raysurv.fitting.cache import Cache
from raysurv.fitting.fit import Fit, Result
from raysurv.fitting.packs import Packer
from raysurv.fitting.runner import Workspace
from raysurv.models.baselines.clinical_cox import ClinicalCox
from raysurv.nn.loop import Curve
from raysurv.plan import Plan
from raysurv.predict.external import external_tables
from raysurv.progress import Progress
from raysurv.refit.refits import Refit
from raysurv.results.make import cohort_tables, model_tables, save_inputs
from raysurv.results.searches import refits_of, search_file, selections_of
from raysurv.search.arms import Arm
from raysurv.search.dispatch import Dispatcher, Packing
from raysurv.search.selection import Asking, Search
from raysurv.search.trials import Trial
from raysurv.splits.folds import ALL_ROWS, TrainingSet
from raysurv.store.run_folder import FORMAT_VERSION, RunFolder
from raysurv.summary import describe_cohort
from raysurv.watch.watcher import Watcher, show_results

if TYPE_CHECKING:
    from raysurv.explain.run import Explanation

_TRAIN_START = 14  # core-seconds, the unit of `Packer.work`


def explanation_of(plan: Plan) -> "Explanation | None":
    """Checks the study's `explain`, so call it before the run folder is touched."""
    if plan.study.explain is None:
        return None
    from raysurv.explain.run import Explanation

    return Explanation(plan, plan.study.explain)


def run_study(
    plan: Plan,
    run: RunFolder,
    progress: Progress,
    address: str | None = None,
    *,
    explanation: "Explanation | None" = None,
    report: bool = True,
) -> None:
    """A finished run is evaluated again only if its format or `evaluate` is not today's, and explained likewise."""
    with ExitStack() as ray:
        if not run.record["finished"]:
            _describe(plan, run)
            progress.begin("Starting Ray", 0)
            ray.enter_context(cluster.connected(address))
            with Watcher(plan.arms, run) as watcher:
                job = _Job(plan, run, progress, cluster.place(plan.study.resources), watcher)
                job.search()
                job.refit(refits_of(plan, selections_of(plan, run)))
        if not run.record["finished"] or run.record.get("evaluated") != plan.study.evaluate.model_dump():
            progress.begin("Scoring", 0)
            _evaluate(plan, run)
        run.folder.remove("cache")
        if explanation and run.record.get("explained") != explanation.spec.model_dump():
            explanation.run(run, progress, address)
    if report and not run.record.get("reported"):
        from raysurv.report.build import build_report

        progress.begin("Writing the report", 0)
        build_report(run)
        run.update(reported=True)


class _Job:
    def __init__(
        self, plan: Plan, run: RunFolder, progress: Progress, placement: cluster.Placement, watcher: Watcher
    ) -> None:
        self.plan, self.progress, self.placement = plan, progress, placement
        self.cache, self.models, self.folder = Cache(run.folder / "cache"), run.folder / "models", run.folder
        self.workspace = cluster.Shared(Workspace(plan.cohort, self.cache, plan.study.seed, placement.device))
        self.packer = Packer(plan.cohort, placement.capacity)
        self.watcher = watcher
        self.pairs = [(arm, training) for arm in plan.arms for training in plan.splits.training]
        run.update(devices=sorted({*run.record["devices"], placement.device}))

    def search(self) -> None:
        from raysurv.search.tune import run_packs

        plan, progress, packer = self.plan, self.progress, self.packer
        todo = [
            (arm, training)
            for arm, training in self.pairs
            if plan.is_searched(arm) and not self.folder.exists(search_file(arm.name, training.split))
        ]
        work = {key: amount for pair in todo for key, amount in plan.search_work(*pair, packer).items()}
        typical = [
            Refit(arm.name, arm.inputs, Fit(t.whole, arm.recipe(arm.typical))) for arm, t in self.pairs
        ]
        refitting = _TRAIN_START + packer.work({f for r in typical for f in r.stages})
        progress.begin("Searching", sum(work.values()) + refitting)
        results = self.cache.all_results()
        dispatcher = Dispatcher(
            [self._search(*pair, results) for pair in todo],
            results,
            Packing(packer, ahead=3 * self.placement.workers, across_splits=self.placement.device == "cuda"),
            skipped=lambda fits: progress.skip(packer.work(fits)),
        )
        if not dispatcher.finished:

            def done(fits: list[Fit]) -> None:
                progress.advance(packer.work(fits))
                self.watcher.pack(fits)
                self.watcher.status("search", progress.share, self.placement.workers)

            run_packs(dispatcher, self.workspace, self.placement, done)

    def _search(self, arm: Arm, training: TrainingSet, results: dict[str, Result]) -> Asking[None]:
        curves: dict[int, Curve] = {}

        def show(trial: Trial, curve: Curve) -> None:
            if trial.stage == "survival" or trial.config:  # an unsearched stage's trial is not kept
                curves[id(trial)] = curve
            self.watcher.trial(arm, training.split, trial, curve)

        study = self.plan.study
        search = Search(arm, training, study.search, study.seed, results, self.cache.release, show)
        selection = yield from search.run()
        points = [
            (trial.stage, *point)
            for trial in selection.trials
            if trial.chosen and (curve := curves.get(id(trial)))
            for point in zip_longest(curve.epochs, curve.losses, curve.concordances or curve.scores)
        ]
        self.folder.write_json(search_file(arm.name, training.split), asdict(selection) | {"curves": points})

    def refit(self, refits: list[Refit]) -> None:
        if todo := [refit for refit in refits if not refit.ended(self.models)]:
            self._train(todo)

    def _train(self, refits: list[Refit]) -> None:
        from raysurv.refit.train import run_refits

        pending: dict[Fit, list[str]] = {}
        for refit in refits:
            for fit in refit.stages:
                pending.setdefault(fit, []).append(refit.arm)

        stages = len(pending)

        def watch() -> None:
            for fit in self.cache.among(pending):
                self.progress.advance(self.packer.work([fit]) + _TRAIN_START / stages)
                if outcome := self.cache.load(fit):
                    for arm in pending.pop(fit):
                        self.watcher.refit(arm, fit, outcome.curve)

        self.progress.begin("Refitting", _TRAIN_START + self.packer.work(pending))
        run_refits(refits, self.workspace, self.models, self.placement, self.packer, watch)


def _describe(plan: Plan, run: RunFolder) -> None:
    """Saves what is known before training, so that an unfinished run can be reported on."""
    for name, table in cohort_tables(plan).items():
        run.write_table(name, table)
    lines = [
        line
        for line in describe_cohort(plan.reading, plan.study.cohort.time_unit)
        if not line.startswith("Note")
    ]
    run.update(cohort=lines, notes=plan.reading.notes, models=len(plan.arms) * len(plan.splits.training))


def _evaluate(plan: Plan, run: RunFolder) -> None:
    again, tables = run.record["finished"], model_tables(plan, run)
    own_arms = [arm.name for arm in plan.arms if arm.name != ClinicalCox.name] or [ClinicalCox.name]
    if "scores" not in tables or not tables["scores"].model.isin(own_arms).any():
        run.write_table("trials", tables["trials"])
        raise UserError(
            f"Every configuration of {', '.join(own_arms)} diverged: its loss was no longer a "
            "finite number. Lower lr in the study, and run again with --overwrite."
        )
    if again:  # keep what was added since, and what needed the cache
        _describe(plan, run)
        stored = run.table("scores")
        tables["scores"] = pd.concat([tables["scores"], stored[stored.split == ALL_ROWS]])
        if "embeddings" in run.table_names():
            tables.pop("embeddings", None)
    save_inputs(plan, run)
    for name, table in (
        tables | external_tables(plan.study, plan.reading.external, run, tables["choices"])
    ).items():
        run.write_table(name, table)
    show_results(run)
    run.update(
        finished=True,
        format_version=FORMAT_VERSION,
        evaluated=plan.study.evaluate.model_dump(),
        reported=False,
    )
