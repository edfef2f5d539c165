"""How the models came about: what the search found, the training curves, and the networks' embeddings."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from raysurv.report.parts import (
    BLUE,
    GREY,
    PALETTE,
    RED,
    Grid,
    Part,
    Picture,
    p_text,
    panels,
    short,
    thinned,
    title,
)
from raysurv.report.survival import draw_survival
from raysurv.results.gather import Results
from raysurv.splits.folds import ALL_ROWS
from raysurv.stats.survival import chi_square_p

_MOST_ARMS, _MOST_SPLITS, _MOST_EMBEDDINGS = 6, 20, 3


def search(results: Results) -> Iterator[Part]:
    if not results.has("trials"):
        return
    if results.has("parameters"):
        table = results["parameters"].sort_values("importance", ascending=False, kind="stable")
        arms = results.leading(table, _MOST_ARMS)
        most = min(table[table.model.isin(arms)].model.value_counts().max(), 10)
        figure, drawn = panels(len(arms), 0.9 + 0.25 * most)
        for axes, arm in zip(drawn, arms, strict=True):
            own = table[table.model == arm][:most]
            axes.barh(range(len(own)), own.importance, color=BLUE)
            axes.set_yticks(range(len(own)), [short(name, 22) for name in own.parameter])
            axes.set(title=title(arm), xlim=(0, 1), ylim=(most - 0.4, -0.6), xlabel="Share of variance")
        caption = (
            "How much of the difference between configurations, in inner validation, each parameter explains "
            "by itself. With few configurations these shares are rough."
        )
        yield Picture.of("hyperparameters", figure, caption)
        table = table.sort_values("model", kind="stable").rename(
            columns={"model": "arm", "best_values": "best values"}
        )
        yield Grid("Each parameter's share, and where it did best", table, folded=True)
    else:
        yield "No arm tried enough configurations to tell which parameters mattered."
    trials = results["trials"]
    counts = pd.crosstab(trials.model, trials.status).rename_axis(index="arm", columns=None)
    counts["seconds"] = trials.groupby("model").seconds.sum()
    if "validation_c" in trials:
        counts["validation C of the chosen"] = trials[trials.chosen].groupby("model").validation_c.mean()
    yield Grid("Trials over all splits", counts.reset_index(), folded=bool(results.ranking))


def curves(results: Results) -> Iterator[Part]:
    if not results.has("curves"):
        return
    table = results["curves"]
    table = table[table.groupby(["model", "stage"]).epoch.transform("max") > 1]
    if not (arms := results.leading(table, 4)):
        return
    columns = {
        "pretrain": ("validation", "Pretraining: held-out loss", -1),
        "survival": ("validation", "Search: validation C", 1),
        "refit": ("loss", "Refit: training loss", 1),
    }
    shown = [
        (arm, stage)
        for arm in arms
        for stage in columns
        if ((table.model == arm) & (table.stage == stage)).any()
    ]
    figure, drawn = panels(len(shown), 2.3)
    for axes, (arm, stage) in zip(drawn, shown, strict=True):
        (column, meaning, sign), own = columns[stage], table[(table.model == arm) & (table.stage == stage)]
        for split, points in list(own.groupby("split"))[:_MOST_SPLITS]:
            style: dict[str, Any] = (
                {"color": RED, "zorder": 3} if split == ALL_ROWS else {"color": BLUE, "alpha": 0.45, "lw": 1}
            )
            axes.plot(points.epoch, sign * points[column], ".-", markersize=3, **style)
        axes.set(title=f"{title(arm)}\n{meaning}", xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    caption = (
        "The chosen configuration in each outer split (blue) and on all patients (red). Search curves are means "
        "over the inner folds. A refit stops at the epoch that they chose. TensorBoard has the others."
    )
    yield Picture.of("training-curves", figure, caption)


def embeddings(results: Results) -> Iterator[Part]:
    if not results.has("embeddings", "subgroups"):
        return
    table = results["embeddings"].merge(results["outcomes"][["sample_id", "time", "event"]], on="sample_id")
    tests = results["subgroups"]
    for place, arm in enumerate(results.leading(table, _MOST_EMBEDDINGS), 1):
        test = tests[tests.model == arm].iloc[0]
        rows = table[(table.model == arm) & (table.split == test.split)]
        colours = dict(enumerate(PALETTE, 1))
        before = rows.pc1_before.notna().any()
        figure, drawn = panels(2 + before, 3.1 + 0.15 * rows.subgroup.nunique())
        if before:
            _scatter(drawn[0], rows, "_before", colours, f"{title(arm)}\nBefore fine-tuning")
        _scatter(
            drawn[-2],
            rows,
            "",
            colours,
            "After fine-tuning" if before else f"{title(arm)}\nLast hidden layer",
        )
        draw_survival(drawn[-1], rows, "subgroup", colours, results.unit)
        drawn[-1].set_title(f"PAM subgroups: {p_text(test.logrank_p)}")
        caption = (
            f"{arm}: the {len(rows)} held-out patients of split {test.split}, coloured by the nearest of "
            f"{test.subgroups} medoids among its training patients. Filled points had the event."
        )
        yield Picture.of(f"embedding-{place}", figure, caption)
    rows = [
        (
            arm,
            len(own),
            own.patients.sum(),
            ", ".join(map(str, own.subgroups[:10])),
            own.silhouette.mean(),
            p_value,
        )
        for arm, own in tests.groupby("model", sort=False)
        for p_value in [chi_square_p(own.chi_square.sum(), own.freedom.sum())]
    ]
    table = pd.DataFrame(rows, columns=["arm", "splits", "patients", "subgroups", "silhouette", "log-rank p"])
    yield Grid("PAM subgroups, tested over the splits that share no held-out patient", table, folded=True)


def _scatter(axes: Axes, rows: pd.DataFrame, when: str, colours: dict[int, str], heading: str) -> None:
    rows = rows.iloc[thinned(len(rows), 600)]
    edges = rows.subgroup.map(colours).fillna(GREY).to_numpy(str)
    faces = np.where(rows.event, edges, "#ffffff")
    axes.scatter(rows[f"pc1{when}"], rows[f"pc2{when}"], s=18, c=faces, edgecolors=edges, linewidths=0.9)
    axes.set(title=heading, xlabel="First principal component", ylabel="Second principal component")
    axes.locator_params(nbins=5)
