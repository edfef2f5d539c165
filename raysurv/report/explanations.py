"""What `raysurv explain` found, from whichever of its tables the run has."""

from collections.abc import Iterator
from math import ceil

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize

from raysurv.nn.rows import CLINICAL
from raysurv.report.parts import BLUE, GREY, RED, Grid, Part, Picture, panels, short, thinned, title
from raysurv.results.gather import Results
from raysurv.results.verdict import interval

_TOP, _MOST_ARMS, _MOST_PANELS, _MOST_DOTS = 15, 3, 6, 200
_LEVELS = ["feature", "covariate", "pathway", "layer"]
_LOW_TO_HIGH = LinearSegmentedColormap.from_list("low to high", [BLUE, "#c9c9c9", RED], 9)


def _sets(results: Results, name: str, *further: str) -> list[tuple[str, pd.DataFrame]]:
    """A heading and the rows for each method and background of the leading arms, the first arm's first."""
    table, found = results[name], []
    for arm in results.leading(table, _MOST_ARMS):
        own = table[table.model == arm].fillna({"background": ""})
        for (method, background, *others), rows in own.groupby(
            ["method", "background", *further], sort=False
        ):
            kind = str(method) + f" against {background}" * bool(background)
            kind += "".join(f", {other}" for other in others if other not in _LEVELS)
            found.append((f"{title(arm)}\n{title(kind)}", rows))
    return found


def _labels(rows: pd.DataFrame, most: int = 30) -> list[str]:
    several = rows.layer.nunique() > 1
    return [
        short(feature, most) + f" ({short(layer, 12)})" * bool(several and layer and layer != feature)
        for layer, feature in zip(rows.layer.fillna(""), rows.feature, strict=True)
    ]


def importance(results: Results) -> Iterator[Part]:
    if results.has("importance"):
        # A covariate can outweigh any one gene many times over, so the two get a figure each.
        sets = [
            (heading, own.assign(level="covariate") if clinical else own)
            for heading, rows in _sets(results, "importance", "level")
            for clinical, own in rows.groupby((rows.level == "feature") & (rows.layer == CLINICAL))
        ]
        for level in _LEVELS:
            if own := [(heading, rows) for heading, rows in sets if rows.level.iloc[0] == level]:
                yield _bars(level, own[: _MOST_PANELS if level == "feature" else 2])
    if results.has("shap_values"):
        yield _beeswarms(_sets(results, "shap_values")[:2])
    if results.has("stability"):
        caption = "Stability: how well the splits agree on the top features, from 0 to 1, beside the level of chance"
        yield Grid(
            caption,
            results["stability"].rename(columns={"model": "arm"}),
            folded=len(results["stability"]) > 12,
        )
    if results.has("key_factors"):
        table = results["key_factors"].sort_values(["latents", "importance"], ascending=False)[:50]
        yield Grid(
            "Key factors: features near the top for more than one latent",
            table.rename(columns={"model": "arm"}),
            True,
        )
    if results.has("univariate"):
        top = results["univariate"].nsmallest(25, "p_value")
        table = top[["layer", "feature"]].assign(
            **{"hazard ratio": [interval(x.hazard_ratio, x.lower, x.upper, ".3g") for x in top.itertuples()]},
            p=top.p_value,
            q=top.q_value,
        )
        count, passed = len(results["univariate"]), (results["univariate"].q_value < 0.05).sum()
        yield Grid(
            f"One Cox model for each feature: {passed} of {count} have q < 0.05. The top {len(top)}",
            table,
            True,
        )


def _bars(level: str, sets: list[tuple[str, pd.DataFrame]]) -> Picture:
    most = min(_TOP, max(len(rows) for _, rows in sets))
    figure, drawn = panels(len(sets), 1.1 + 0.2 * most, across=1 if level == "pathway" else 2)
    for axes, (heading, rows) in zip(drawn, sets, strict=True):
        top = rows.nlargest(most, "importance")
        colours = np.select([top.direction > 0.1, top.direction < -0.1], [RED, BLUE], GREY)
        axes.barh(range(len(top)), top.importance, color=colours)
        reach = top.spread.fillna(0)
        axes.hlines(
            range(len(top)), top.importance - reach, top.importance + reach, color="black", linewidth=0.7
        )
        axes.set_yticks(range(len(top)), _labels(top, 60 if level == "pathway" else 30))
        axes.set(
            title=heading,
            ylim=(most - 0.4, -0.6),
            xlabel="Drop in C" if rows.method.iloc[0] == "permutation" else "Mean |SHAP|",
        )
        axes.locator_params("x", nbins=4)
    caption = (
        f"The most important {level}s. Red: higher values raise the risk. Blue: they lower it. Grey: no one direction. "
        "Lines are one standard deviation over the splits."
    )
    if level == "feature" and any(rows.grouped.any() for _, rows in sets):
        caption += (
            " KernelSHAP explained groups of these features, and each has its share of its group's value."
        )
    return Picture.of(f"importance-{level}", figure, caption)


def _beeswarms(sets: list[tuple[str, pd.DataFrame]]) -> Picture:
    most = min(_TOP, max(rows.groupby(["layer", "feature"]).ngroups for _, rows in sets))
    figure, drawn = panels(len(sets), 1.2 + 0.27 * most, across=2)
    for axes, (heading, rows) in zip(drawn, sets, strict=True):
        units = rows.drop_duplicates(["sample_id", "layer", "feature"]).groupby(["layer", "feature"])
        top = units.shap.agg(lambda values: values.abs().mean()).nlargest(most).index
        dots = pd.concat([_swarm(units.get_group(unit), line) for line, unit in enumerate(top)])
        # One line of markers for each shade makes a far smaller file than a colour for each dot.
        for shade, own in dots.groupby(((dots.value.clip(-2, 2) + 2) * 2).round().fillna(-1)):
            colour = _LOW_TO_HIGH(int(shade)) if shade >= 0 else "#555555"
            axes.plot(own.shap, own.line, "o", color=colour, markersize=2.6, markeredgewidth=0)
        _name_lines(axes, top.to_frame(), heading, most)
    scale = figure.colorbar(
        ScalarMappable(Normalize(-2.25, 2.25), _LOW_TO_HIGH), ax=drawn, shrink=0.5, aspect=25
    )
    scale.set_label("Feature value, standardised")
    caption = "Each dot is a held-out patient; to the right, the feature raised their risk. Dark dots are categories."
    return Picture.of("shap-beeswarm", figure, caption)


def _name_lines(axes: Axes, units: pd.DataFrame, heading: str, most: int) -> None:
    axes.axvline(0, color=GREY, linewidth=0.7, zorder=0)
    axes.set_yticks(range(len(units)), _labels(units))
    axes.set(title=heading, ylim=(most - 0.4, -0.6), xlabel="SHAP value")
    axes.locator_params("x", nbins=5)


def _swarm(rows: pd.DataFrame, line: int) -> pd.DataFrame:
    """Dots of about the same value stand above and below each other."""
    rows = rows.sort_values("shap").iloc[thinned(len(rows), _MOST_DOTS)]
    column = ((rows.shap - rows.shap.min()) / (np.ptp(rows.shap) or 1) * 30).round()
    place = rows.groupby(column).cumcount()
    offset = np.ceil(place / 2) * (-1) ** place
    return rows.assign(line=line + 0.38 * offset / max(ceil(place.max() / 2), 4))


def enrichment(results: Results) -> Iterator[Part]:
    if not results.has("enrichment"):
        return
    sets = _sets(results, "enrichment", "layer", "test")[:3]
    most = min(10, max(len(rows) for _, rows in sets))
    figure, drawn = panels(len(sets), 1.1 + 0.2 * most, across=1)
    for axes, (heading, rows) in zip(drawn, sets, strict=True):
        top = rows.nsmallest(most, "p_value")
        heights = -np.log10(top.p_value.clip(lower=1e-300))
        axes.barh(range(len(top)), heights, color=np.where(top.q_value < 0.05, RED, GREY))
        axes.set_yticks(range(len(top)), [short(name, 60) for name in top.gene_set])
        axes.set(title=heading, ylim=(most - 0.4, -0.6), xlabel="−log10 p")
    yield Picture.of(
        "enrichment", figure, "The gene sets richest in important genes. Red ones have q < 0.05."
    )
    top = pd.concat([rows.nsmallest(most, "p_value") for _, rows in sets])
    table = top[["model", "method", "test", "gene_set", "size", "p_value", "q_value"]].set_axis(
        ["arm", "method", "test", "gene set", "size", "p", "q"], axis=1
    )
    table["leading genes"] = [short(genes.replace(";", ", "), 90) for genes in top.leading.fillna("")]
    yield Grid("These gene sets and their leading genes", table, folded=True)
