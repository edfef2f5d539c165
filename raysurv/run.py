"""A whole study: search, refit and evaluate, picking up wherever its run folder left off."""

from dataclasses import asdict, replace
from math import nan

from raysurv import cluster
from raysurv.errors import UserError
from raysurv.evaluate.tables import Selections, choices_table, held_out_tables, trials_table
from raysurv.fitting.cache import Cache
from raysurv.fitting.fit import Fit, Result
from raysurv.fitting.packs import Packer
from raysurv.fitting.runner import Workspace
from raysurv.models.baselines.clinical_cox import ClinicalCox
from raysurv.nn.loop import Curve
from raysurv.plan import Plan
from raysurv.progress import Progress
from raysurv.refit.refits import Refit
from raysurv.search.arms import Arm
from raysurv.search.dispatch import Dispatcher, Packing
from raysurv.search.selection import Asking, Search
from raysurv.search.trials import Selection, Trial
from raysurv.splits.folds import TrainingSet, label
from raysurv.store.run_folder import RunFolder
from raysurv.store.tensorboard import Board

_TRAIN_START = 14  # core-seconds, the unit of `Packer.work`


def run_study(plan: Plan, run: RunFolder, progress: Progress, address: str | None = None) -> None:
    if not run.record["finished"]:
        progress.begin("Starting Ray", 0)
        with cluster.connected(address):
            job = _Job(plan, run, progress, cluster.place(plan.study.resources))
            selections = job.search()
            refits = job.refit(selections)
        _evaluate(plan, run, selections, refits)
        run.update(finished=True, notes=plan.reading.notes)
    run.folder.remove("cache")


class _Job:
    def __init__(self, plan: Plan, run: RunFolder, progress: Progress, placement: cluster.Placement) -> None:
        self.plan, self.progress, self.placement = plan, progress, placement
        self.cache, self.models, self.saved = (
            Cache(run.folder / "cache"),
            run.folder / "models",
            run.folder / "search",
        )
        self.workspace = cluster.Shared(Workspace(plan.cohort, self.cache, plan.study.seed, placement.device))
        self.packer = Packer(plan.cohort, placement.capacity)
        varied = (name for arm in plan.arms for name in arm.space | arm.pretrain_space)
        self.board = Board(run.folder / "tensorboard", varied)
        self.pairs = [(arm, training) for arm in plan.arms for training in plan.splits.training]
        run.update(devices=sorted({*run.record["devices"], placement.device}))

    def search(self) -> Selections:
        from raysurv.search.tune import run_packs

        plan, progress, packer = self.plan, self.progress, self.packer
        todo = [
            pair for pair in self.pairs if plan.is_searched(pair[0]) and not self.saved.exists(_file(*pair))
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
            run_packs(
                dispatcher, self.workspace, self.placement, lambda fits: progress.advance(packer.work(fits))
            )
        return {(arm.name, training.split): self._selection(arm, training) for arm, training in self.pairs}

    def _search(self, arm: Arm, training: TrainingSet, results: dict[str, Result]) -> Asking[None]:
        def show(trial: Trial, curve: Curve) -> None:
            own = {k: v for k, v in trial.config.items() if trial.stage == "pretrain" or k in arm.space}
            self.board.trial(
                arm.name,
                trial.stage,
                trial.trial,
                own,
                training.split,
                curve,
                trial.validation_c if trial.stage == "survival" else trial.validation_score,
            )

        study = self.plan.study
        search = Search(arm, training, study.search, study.seed, results, self.cache.release, show)
        self.saved.write_json(_file(arm, training), asdict((yield from search.run())))

    def _selection(self, arm: Arm, training: TrainingSet) -> Selection:
        if not self.plan.is_searched(arm):
            return Selection(arm.typical, list(arm.recipe(arm.typical).stops), nan, [])
        return Selection.from_json(self.saved.read_json(_file(arm, training)))

    def refit(self, selections: Selections) -> list[Refit]:
        """Returns the refits that gave a model."""
        refits = []
        for arm, training in self.pairs:
            chosen = selections[arm.name, training.split]
            if chosen.config is not None:
                recipe = replace(arm.recipe(chosen.config), stops=tuple(chosen.epochs))
                refits.append(Refit(arm.name, arm.inputs, Fit(training.whole, recipe)))
        if todo := [refit for refit in refits if not refit.ended(self.models)]:
            self._train(todo)
        return [refit for refit in refits if refit.succeeded(self.models)]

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
                        self.board.refit(arm, len(fit.recipe.stages), fit.fold.split, outcome.curve)

        self.progress.begin("Refitting", _TRAIN_START + self.packer.work(pending))
        run_refits(refits, self.workspace, self.models, self.placement, self.packer, watch)


def _file(arm: Arm, training: TrainingSet) -> str:
    return f"{arm.name}/{label(training.split)}.json"


def _evaluate(plan: Plan, run: RunFolder, selections: Selections, refits: list[Refit]) -> None:
    cohort, models = plan.cohort, run.folder / "models"
    run.write_table("splits", plan.splits.table(cohort))
    run.write_table("trials", trials_table(selections))
    own_arms = [arm for arm in plan.arms if arm.name != ClinicalCox.name] or plan.arms
    if not any(
        r.arm == arm.name and r.fit.fold.split in plan.splits.test for r in refits for arm in own_arms
    ):
        raise UserError(
            f"Every configuration of {', '.join(arm.name for arm in own_arms)} diverged: its loss was no longer a "
            "finite number. Lower lr in the study, and run again with --overwrite."
        )
    choices = choices_table(selections, refits, best=plan.study.best)
    predictions, scores = held_out_tables(choices, refits, models, cohort, plan.splits.test)
    for name, table in (("choices", choices), ("predictions", predictions), ("scores", scores)):
        run.write_table(name, table)
    columns = {name: layer.names.tolist() for name, layer in cohort.layers.items()}
    models.write_json("inputs.json", {"layers": columns, "covariates": list(cohort.covariates)})
