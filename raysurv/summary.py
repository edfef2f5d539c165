"""What the command line says about a cohort, a plan and a finished run."""

import numpy as np
import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

from raysurv.errors import some
from raysurv.evaluate.metrics import TITLES
from raysurv.plan import Plan, Reading
from raysurv.results import verdict
from raysurv.results.gather import Results
from raysurv.search.arms import BEST
from raysurv.store.run_folder import RunFolder


def describe_cohort(reading: Reading, time_unit: str) -> list[str]:
    cohort = reading.cohort
    samples = f" ({len(cohort)} samples)" * (len(cohort) != reading.patients)
    lines = [
        f"Cohort: {reading.patients} patients{samples}, {cohort.event.sum()} events; median time "
        f"{np.median(cohort.time):.4g} {time_unit}, longest {cohort.time.max():.5g}."
    ]
    for name, values in cohort.covariates.items():
        if pd.api.types.is_numeric_dtype(values):
            kind = f"numbers from {values.min():.5g} to {values.max():.5g}"
        else:
            kind = f"{values.nunique()} levels ({some(sorted(values.dropna().unique()), 6)})"
        lines.append(f"Covariate {name}: {kind}, {values.isna().sum()} missing.")
    genes = set().union(*cohort.gene_sets.values())
    for name, layer in cohort.layers.items():
        line = f"Layer {name}: {len(layer.names)} features for {layer.present.sum()} of {len(cohort)} samples"
        if cohort.gene_sets:
            line += f"; {len(genes.intersection(layer.names.tolist()))} of them are in gene sets"
        if islands := {cohort.islands[name] for name in layer.names.tolist() if name in cohort.islands}:
            line += f"; they cover {len(islands)} islands"
        lines.append(f"{line}.")
    if len(cohort.layers) > 1:
        complete = np.all([layer.present for layer in cohort.layers.values()], axis=0).sum()
        lines.append(
            f"Every layer: {complete} samples." + " The others are kept." * int(complete < len(cohort))
        )
    if cohort.gene_sets:
        sizes = np.array([len(members) for members in cohort.gene_sets.values()])
        lines.append(
            f"Gene sets: {len(sizes)}, of which {(sizes > 0).sum()} have a measured gene and {(sizes >= 15).sum()} "
            "have 15 or more." + " If the ids are of another kind, give cohort.id_map." * (not genes)
        )
    return [*lines, *(f"Note: {note}" for note in reading.notes)]


def describe_plan(plan: Plan) -> list[str]:
    *outer, _ = plan.splits.training
    used = np.concatenate([*(training.whole.train for training in outer), *plan.splits.test.values()])
    unused = len(plan.cohort) - len(np.unique(used))
    fits = {arm.name: plan.fits(arm) for arm in plan.arms}
    return [
        f"Plan: {sum(fits.values())} fits, over {len(plan.splits.test)} outer splits and all rows, with "
        f"{plan.study.splits.inner} inner {'hold-outs' if plan.study.splits.inner_holdout else 'folds'} in each.",
        *(f"  {name}: {count} fits" for name, count in fits.items()),
        *[f"Note: {unused} samples are in no split, and serve only the model on all rows."] * bool(unused),
    ]


def print_table(console: Console, title: str, table: pd.DataFrame) -> None:
    shown = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading, column in table.items():
        shown.add_column(
            str(heading), justify="right" if column.dtype.kind in "fi" else "left", overflow="fold"
        )
    for row in table.itertuples(index=False):
        shown.add_row(*map(_cell, row), style="bold" if row[0] == BEST else None)
    console.print(f"\n{title}:", shown)


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    if value.is_integer() and abs(value) > 1:
        return f"{value:.0f}"
    return "-" if np.isnan(value) else f"{value:.2g}" if 0 < abs(value) < 1e-3 else f"{value:.3f}"


def print_results(console: Console, plan: Plan, run: RunFolder) -> None:
    results, splits = Results.of(run), len(plan.splits.test)
    for metric in ("c_index", "c_index_within_strata"):
        rows = results.metric(metric).reindex(results.ranking).dropna(subset="mean")
        table = rows[["mean", "sd"]].rename_axis("arm")
        table["95% interval"] = [
            f"{x.lower:.3f} to {x.upper:.3f}".replace("nan to nan", "-") for x in rows.itertuples()
        ]
        if len(gains := results.gains(metric)):
            table["gain over clinical"] = {
                x.Index: verdict.interval(x.gain, x.lower, x.upper, "+.3f") for x in gains.itertuples()
            }
        if len(table):
            print_table(console, f"{TITLES[metric]} on the test rows of {splits} splits", table.reset_index())
    said = [
        *verdict.choice_sentences(results),
        *verdict.findings(results),
        *verdict.horizon_sentences(results),
    ]
    if cut := run.record.get("cut_short"):
        said.append(
            f"The {cut['minutes']:g} minutes ended the search early, after as few as {cut['trials']} trials. "
            "Raise resources.minutes to go on."
        )
    console.print("\n".join(said))
    choices = results["choices"]
    for arm in plan.arms:
        if lost := splits + 1 - (choices.model == arm.name).sum():
            console.print(
                f"{arm.name} diverged in {lost} of its {splits + 1} training sets and has no model for them. "
                "Lower its lr."
            )
    if run.record.get("explained"):
        from raysurv.explain.summary import describe_explanation

        console.print("\n".join(["", *describe_explanation(run)]))
