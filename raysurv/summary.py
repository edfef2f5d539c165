"""What the command line says about a finished run."""

from collections import Counter

from rich import box
from rich.console import Console
from rich.table import Table

from raysurv.plan import Plan
from raysurv.search.arms import BEST
from raysurv.splits.folds import ALL_ROWS
from raysurv.store.run_folder import RunFolder


def print_results(console: Console, plan: Plan, run: RunFolder) -> None:
    scores, choices, splits = run.table("scores"), run.table("choices"), len(plan.splits.test)
    by_arm = scores[scores.metric == "c_index"].groupby("model", sort=False).value
    rows = by_arm.agg(["mean", "std", "min", "max", "count"]).sort_values("mean", ascending=False)
    table = Table(
        box=box.SIMPLE_HEAD, title=f"Harrell's C on the test rows of {splits} splits", title_justify="left"
    )
    table.add_column("arm", overflow="fold")
    for heading in ("mean", "sd", "min", "max"):
        table.add_column(heading, justify="right")
    for arm, row in rows.sort_index(key=lambda names: names != BEST, kind="stable").iterrows():
        cells = (f"{value:.3f}".replace("nan", "-") for value in row[["mean", "std", "min", "max"]])
        table.add_row(str(arm), *cells, style="bold" if arm == BEST else None)
    console.print(table)
    if BEST in rows.index:
        best = choices[choices.model == BEST]
        tally = Counter(best.arm[best.split != ALL_ROWS]).most_common()
        picks = ", ".join(f"{arm} in {times}" for arm, times in tally)
        console.print(
            f"best is the score to report: inner validation picked {picks} of {splits} splits.",
            soft_wrap=True,
        )
    for arm in plan.arms:
        if lost := splits + 1 - (choices.model == arm.name).sum():
            console.print(
                f"{arm.name} diverged in {lost} of its {splits + 1} training sets and has no model for them. "
                "Lower its lr.",
                soft_wrap=True,
            )
