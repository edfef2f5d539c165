"""The arms side by side: their scores, the tests between them, and the map over two compared axes."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from raysurv.evaluate.metrics import OF_TIME_PREDICTORS, TITLES
from raysurv.evaluate.uncertainty import WITH_OMICS, Overlap
from raysurv.report.parts import BLUE, GREY, RED, WIDTH, Grid, Part, Picture, cell, panels, short, title
from raysurv.results.gather import BEST, CLINICAL_COX, Results
from raysurv.results.verdict import horizon_sentences, interval, settings
from raysurv.splits.folds import ALL_ROWS, label

_MOST_DRAWN, _MOST_MAPS = 40, 6
_MAIN = ("c_index", "c_index_within_strata", "uno_c", "auc", "integrated_brier")
_GROUPS = {
    "More scores up to the horizon": ("mean_auc", "brier", "brier_skill", "calibration_gap"),
    "Classifiers, on the patients whose class is known": ("accuracy", "f1", "class_auc"),
    "Predicted times, on the patients with an event": OF_TIME_PREDICTORS,
}


def leaderboard(results: Results) -> Iterator[Part]:
    if not results.has("summary"):
        if results.has("scores"):
            means = results["scores"].groupby(["metric", "model"], as_index=False).value.mean()
            yield Grid("Mean scores over the splits", means)
        return
    same = Overlap.of(results["splits"]).same_patients
    yield (
        "C is the chance that, of two patients, the one with the earlier event has the higher risk: 0.5 is guessing. "
        "Intervals are 95%, and allow for "
        + (
            "the few test patients on whom every split is scored. "
            if same
            else "the patients that splits share. "
        )
        + "The top arm of a long table is partly lucky"
        + (
            ", so report best, which chooses its arm without the test patients."
            if BEST in results.ranking
            else "."
        )
    )
    if not same and results["splits"].split.nunique() < 10:
        yield "With few splits the intervals are wide. A higher splits.repeats in the study narrows them."
    yield _forest(results)
    yield from horizon_sentences(results)
    table = _scores(results, _MAIN)
    if len(gains := results.gains()):
        own = gains.reindex(table.arm)
        table.insert(2, "gain in C", [interval(x.gain, x.lower, x.upper, "+.3f") for x in own.itertuples()])
        table.insert(3, "p (Holm)", own.p_holm.to_numpy())
    yield Grid(
        f"Means over the splits. The horizon is {results.horizon:g} {results.unit}; a lower Brier is better.",
        table,
    )
    for caption, metrics in _GROUPS.items():
        if len(table := _scores(results, metrics)):
            yield Grid(caption, table, folded=True)
    if len(pairs := results["comparisons"].query("metric == 'c_index'")):
        names = {"p_holm": "corrected t", "t_test_p_holm": "paired t", "wilcoxon_p_holm": "Wilcoxon"}
        table = pairs[["model", "against"]].rename(columns={"model": "arm"})
        table["difference in C"] = [interval(x.gain, x.lower, x.upper, "+.3f") for x in pairs.itertuples()]
        caption = (
            "Paired tests, with Holm's correction. The paired t and Wilcoxon tests take the splits for independent, "
            "so their p-values are too small"
        )
        yield Grid(caption, table.join(pairs[list(names)].rename(columns=names)), folded=True)
    if len(best := results["choices"][results["choices"].model == BEST]):
        table = pd.DataFrame(
            {"split": best.split.map(label), "arm": best.arm, "validation C": best.validation_c}
        )
        table["settings"] = (best.config.map(settings) + " " + best.description).str.strip()
        yield Grid("What best chose in each split", table, folded=True)


def _scores(results: Results, metrics: tuple[str, ...]) -> pd.DataFrame:
    columns = {}
    for metric in metrics:
        if len(rows := results.metric(metric)):
            style = ".3f" if rows["mean"].abs().max() < 10 else ",.1f"
            columns[TITLES[metric]] = {
                x.Index: interval(x.mean, x.lower, x.upper, style) for x in rows.itertuples()
            }
    table = pd.DataFrame(columns).reindex(results.ranking).dropna(how="all").fillna("–")
    return table.rename_axis("arm").reset_index()


def _forest(results: Results) -> Picture:
    arms, gains = results.featured(_MOST_DRAWN), results.gains()
    figure = Figure((WIDTH, 0.9 + 0.27 * len(arms)), layout="constrained")
    left, *right = np.atleast_1d(figure.subplots(1, 1 + bool(len(gains)), sharey=True))
    splits = results["scores"].query("metric == 'c_index' and model in @arms")
    left.plot(splits.value, splits.model.map(arms.index), "|", color=GREY, alpha=0.6, markersize=9)
    _intervals(left, results.metric("c_index").reindex(arms), "mean", 0.5)
    left.set(xlabel="Harrell's C on held-out patients", ylim=(len(arms) - 0.4, -0.6))
    left.set_yticks(range(len(arms)), [short(arm, 48) for arm in arms])
    for axes in right:
        _intervals(axes, gains.reindex(arms), "gain", 0)
        axes.set_xlabel("Gain in C over clinical_cox, split by split")
    more = f" The top {len(arms)} are drawn." * (len(arms) < len(results.ranking))
    return Picture.of("leaderboard", figure, f"Means with 95% intervals. Grey ticks are single splits.{more}")


def _intervals(axes: Axes, rows: pd.DataFrame, value: str, null: float) -> None:
    colours = [{BEST: RED, WITH_OMICS: RED, CLINICAL_COX: "#444444"}.get(name, BLUE) for name in rows.index]
    axes.axvline(null, color=GREY, linestyle=":", linewidth=1)
    axes.hlines(range(len(rows)), rows.lower, rows.upper, colors=colours, linewidth=1.8)
    axes.scatter(rows[value], range(len(rows)), c=colours, s=28, zorder=3)


def architecture_map(results: Results) -> Iterator[Part]:
    """For each model entry that compares exactly two axes, which an arm's name spells out."""
    if not results.has("scores"):
        return
    scores = results["scores"]
    scores = scores[(scores.split == ALL_ROWS) == scores.metric.str.startswith("stability")]
    means = scores.groupby(["metric", "model"]).value.mean()
    if results.has("stability"):
        stable = results["stability"].groupby("model")[["stability", "chance"]].mean()
        means = means.combine_first(stable.rename(columns={"chance": "stability_chance"}).T.stack())
    points: dict[tuple[str, str, str], dict[tuple[str, str], str]] = {}
    for arm in (name for name in scores.model.unique() if "@" in name):
        entry, _, point = arm.partition("@")
        if len(axes := [part.partition("=") for part in point.split(",")]) == 2:
            points.setdefault((entry, axes[0][0], axes[1][0]), {})[axes[0][2], axes[1][2]] = arm
    for place, ((entry, across, down), arms) in enumerate(list(points.items())[:_MOST_MAPS], 1):
        shown = [m for m in ("c_index", "stability") if any((m, arm) in means.index for arm in arms.values())]
        columns, rows = (list(dict.fromkeys(values)) for values in zip(*arms, strict=True))
        figure, drawn = panels(len(shown), 1.1 + 0.55 * min(len(rows), 10), across=2)
        for metric, panel in zip(shown, drawn, strict=True):
            values, chance = (
                np.array([[means.get((name, arms.get((x, y))), np.nan) for x in columns] for y in rows])
                for name in (metric, f"{metric}_chance")
            )
            _heat(panel, values, chance)
            panel.set(title=title(f"{entry}: {TITLES.get(metric, metric)}"), xlabel=across, ylabel=down)
            panel.set_xticks(range(len(columns)), [short(x, 14) for x in columns])
            panel.set_yticks(range(len(rows)), [short(y, 14) for y in rows])
        caption = (
            "Mean C of each arm; darker is higher. Look at the leaderboard's intervals before preferring one."
        )
        caption += " Stability is how well the splits agree on the top features, from 0 to 1." * (
            len(shown) > 1
        )
        yield Picture.of(f"map-{place}", figure, caption)


def _heat(axes: Axes, values: np.ndarray, chance: np.ndarray) -> None:
    """A difference too small to matter gets little contrast."""
    low = min(np.nanmin(values), np.nanmax(values) - 0.05)
    shares = (values - low) / (np.nanmax(values) - low)
    edges = (np.arange(count + 1) - 0.5 for count in values.shape[::-1])
    axes.pcolormesh(*edges, shares, cmap="Blues", vmin=-0.15, vmax=1.2, edgecolors="white")
    for y, x in product(*map(range, values.shape)) if values.size <= 100 else ():
        text = cell(values[y, x]) if np.isnan(values[y, x]) else f"{values[y, x]:.3f}"
        text += "" if np.isnan(chance[y, x]) else f"\nchance {chance[y, x]:.2f}"
        axes.text(x, y, text, ha="center", va="center", color="white" if shares[y, x] > 0.6 else "black")
