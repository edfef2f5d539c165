"""A whole study: search, refit, evaluate and report, picking up wherever its run folder left off."""

from typing import TYPE_CHECKING

import pandas as pd

from raysurv.cluster import Workers
from raysurv.errors import UserError
from raysurv.models.baselines.clinical_cox import ClinicalCox
from raysurv.plan import Plan
from raysurv.predict.external import external_tables
from raysurv.progress import Progress
from raysurv.results.make import cohort_tables, model_tables, save_inputs
from raysurv.splits.folds import ALL_ROWS
from raysurv.store.run_folder import FORMAT_VERSION, RunFolder
from raysurv.summary import describe_cohort
from raysurv.training import Training
from raysurv.watch.watcher import Watcher, show_results

if TYPE_CHECKING:
    from raysurv.explain.run import Explanation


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
    with Workers(address, plan.study.resources, run.folder, plan.cohort, progress.console.print) as workers:
        if not run.record["finished"]:
            _withdraw_explanation(run, progress, again=explanation is not None)
            _describe(plan, run)
            progress.begin("Starting Ray", 0)
            networks = any(arm.defaults.gpu for arm in plan.arms)
            pool = workers.pool(networks=networks)
            with Watcher(plan.arms, run) as watcher:
                training = Training(plan, run, progress, pool, watcher)
                training.search()
                training.refit(["scipy.special", *["kmedoids"] * networks, *["matplotlib.figure"] * report])
        if not run.record["finished"] or run.record.get("evaluated") != plan.study.evaluate.model_dump():
            progress.begin("Scoring", 0)
            _evaluate(plan, run)
        run.folder.remove("cache")
        if explanation and run.record.get("explained") != explanation.spec.model_dump():
            explanation.run(run, progress, workers)
    if report and not run.record.get("reported"):
        from raysurv.report.build import build_report

        progress.begin("Writing the report", 0)
        build_report(run)
        run.update(reported=True)


def _withdraw_explanation(run: RunFolder, progress: Progress, *, again: bool) -> None:
    """Of a finished run that is being extended."""
    if run.record.get("explained"):
        from raysurv.explain.run import withdraw

        withdraw(run)
        if not again:
            progress.console.print("Note: the models may change, so give `raysurv explain` again afterwards.")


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
    if again:  # keep what was added since
        _describe(plan, run)
        stored = run.table("scores")
        tables["scores"] = pd.concat([tables["scores"], stored[stored.split == ALL_ROWS]])
    if "embeddings" in tables and "embeddings" in run.table_names():  # pretrained weights go with the cache
        keys, before = ["model", "split", "sample_id"], ["pc1_before", "pc2_before"]
        stored = tables["embeddings"][keys].merge(run.table("embeddings"), how="left")[before]
        tables["embeddings"] = tables["embeddings"].reset_index(drop=True).fillna(stored)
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
