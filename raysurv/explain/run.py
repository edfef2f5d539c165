"""Explains a finished run, picking up wherever an earlier explanation left off. Nothing is trained."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
from rich.console import Console

from raysurv.cluster import Workers
from raysurv.cohort.annotation import read_annotation
from raysurv.cohort.read import CohortReader
from raysurv.errors import UserError
from raysurv.explain.controls import read_controls
from raysurv.explain.planning import Work, arms_named, plan_work
from raysurv.explain.summary import describe_explanation
from raysurv.explain.tables import Tables
from raysurv.explain.tasks import Inputs, Task, Worker
from raysurv.plan import Plan, make_plan
from raysurv.progress import Progress
from raysurv.report.build import build_report
from raysurv.splits.folds import ALL_ROWS
from raysurv.storage.folder import Folder
from raysurv.storage.locations import Location, within
from raysurv.store.run_folder import RunFolder, open_run_folder, reopen
from raysurv.study.load import load_study
from raysurv.study.schema import ExplainSpec

TABLES = ("importance", "shap_values", "stability", "enrichment", "univariate", "chain", "key_factors")


class Explanation:
    """Making one checks the settings and reads what they name, so that a mistake shows before any training."""

    def __init__(self, plan: Plan, spec: ExplainSpec) -> None:
        self.plan, self.spec, self.cohort, files = plan, spec, plan.cohort, plan.study.cohort
        self.models = arms_named(spec, {arm.name: arm.defaults for arm in plan.arms})
        self.controls = read_controls(files, spec, plan.cohort)
        if self.controls and "matched" in spec.backgrounds:
            for test in plan.splits.test.values():
                self.controls.matched_to(test)
        if spec.adjust and not files.covariates:
            raise UserError(
                "explain.adjust is true, but there is nothing to adjust for. Set cohort.covariates."
            )
        if spec.gene_sets:
            other = CohortReader(files.model_copy(update={"gene_sets": spec.gene_sets})).cohort()
            self.cohort = replace(plan.cohort, gene_sets=other.gene_sets)

    def worker(self, run: Folder) -> Worker:
        test, nobody = self.plan.splits.test, np.zeros(0, int)
        splits = {t.split: (t.whole.train, test.get(t.split, nobody)) for t in self.plan.splits.training}
        return Worker(Inputs(self.cohort, self.controls, splits, run, self.spec, self.plan.study.seed))

    def work(self, worker: Worker, choices: pd.DataFrame) -> Work:
        wanted = choices[choices.model.isin(self.models)]
        return plan_work(
            worker, {str(arm): sorted({*own.split}) for arm, own in wanted.groupby("arm", sort=False)}
        )

    def tables(self, worker: Worker, choices: pd.DataFrame) -> dict[str, pd.DataFrame]:
        files = self.plan.study.cohort
        genes = (
            read_annotation(files.annotation, files.root, self.cohort.layers.values())[1]
            if files.annotation
            else {}
        )
        return Tables(worker, choices, genes).build()

    def run(self, run: RunFolder, progress: Progress, workers: Workers) -> None:
        say = progress.console.print
        worker, choices = self.worker(run.folder), run.table("choices")
        work = self.work(worker, choices)
        for note in work.notes:
            say(f"Note: {note}")
        if todo := _unfinished(worker.inputs, work.seconds):
            from raysurv.explain.data import run_tasks

            seconds = sum(work.seconds[task] for task in todo)
            say(
                f"Explaining: {work.risks:.2g} risks in {len(work.seconds)} blocks, of which {len(todo)} are left: "
                f"roughly {timedelta(seconds=round(seconds))} on one CPU core."
            )
            progress.begin("Explaining", seconds)
            networks = {arm.name for arm in self.plan.arms if arm.defaults.gpu}
            pool = workers.pool(networks=any(task.subject in networks for task in todo))
            run_tasks(todo, networks, worker.inputs, pool, lambda task: progress.advance(work.seconds[task]))
        progress.begin("Ranking features and gene sets", 0)
        _write(run, self.tables(worker, choices))
        run.update(explained=self.spec.model_dump(), reported=False)


def explain_run(path: Location, overrides: Sequence[str], address: str | None, console: Console) -> None:
    """`raysurv explain`. overrides: each "a.b=VALUE", on the run's own study."""
    open_run_folder(path)
    plan = make_plan(load_study(within(path, "study.yaml"), overrides))
    explanation = Explanation(plan, plan.study.explain or ExplainSpec())
    with reopen(path, plan.study, plan.input_hashes()) as run:
        with Progress(console) as progress:
            with Workers(address, plan.study.resources, run.folder, plan.cohort, console.print) as workers:
                explanation.run(run, progress, workers)
            build_report(run)
            run.update(reported=True)
        console.print("\n".join(describe_explanation(run)))


def _unfinished(inputs: Inputs, tasks: Iterable[Task]) -> list[Task]:
    """Also removes what the same results held under other settings."""
    root, files = inputs.run / "explain", {task: inputs.file(task) for task in tasks}
    for folder, settings in {task.folder: file.split(".")[2] for task, file in files.items()}.items():
        for name in (root / folder).names():
            if name.split(".")[2] != settings:
                (root / folder).remove(name)
    return [task for task, file in files.items() if not (root / task.folder).exists(file)]


def withdraw(run: RunFolder) -> None:
    """Removes the tables of an explanation whose models have changed. Blocks that still hold are kept."""
    for name in TABLES:
        run.folder.remove(f"tables/{name}.parquet")
    run.update(explained=None)


def _write(run: RunFolder, tables: dict[str, pd.DataFrame]) -> None:
    """An arm's stability, by its first method and background, also goes into the scores."""
    for name in TABLES:
        run.write_table(name, tables[name]) if name in tables else run.folder.remove(f"tables/{name}.parquet")
    scores = run.table("scores").query("not metric.str.startswith('stability')")
    if "stability" in tables:
        first = tables["stability"].drop_duplicates("model").rename(columns={"chance": "stability_chance"})
        rows = first.melt("model", ["stability", "stability_chance"], "metric").assign(split=ALL_ROWS)
        scores = pd.concat([scores, rows], ignore_index=True)
    run.write_table("scores", scores)
