"""Held-out patients' survival: by risk group, against what was predicted, and on external cohorts."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from raysurv.evaluate.metrics import TITLES, d_calibration
from raysurv.evaluate.pooled import each_once, log_hazard, outcome_of
from raysurv.report.parts import BLUE, GREY, RED, Grid, Part, Picture, p_text, panels, short, thinned, title
from raysurv.results.gather import CLINICAL_COX, Results
from raysurv.results.verdict import interval
from raysurv.stats.survival import kaplan_meier, product_limit, scaled_schoenfeld

_RISK_GROUPS = {"low": BLUE, "high": RED}
_MOST_POINTS = 400


def draw_survival(axes: Axes, rows: pd.DataFrame, by: str, colours: Mapping, unit: str) -> None:
    """Kaplan-Meier curves with censoring marks, bands if they are few, and the numbers at risk below."""
    longest = rows.time.max() or 1
    ticks = [tick for tick in MaxNLocator(5).tick_values(0, longest) if 0 <= tick <= longest]
    groups = [(name, own) for name in colours if len(own := rows[rows[by] == name])]

    def below(text: str, x: float, line: float, **style: Any) -> None:
        where = ("data", "axes fraction")
        axes.annotate(
            text, (x, 0), (0, -42 - 11 * line), where, "offset points", annotation_clip=False, **style
        )

    below("Number at risk", 0, 0, color=GREY)
    for line, (name, own) in enumerate(groups, 1):
        (time, event), colour = outcome_of(own), colours[name]
        curve, lower, upper = kaplan_meier(time, event)
        times = np.append(0, curve.times[thinned(len(curve.times), _MOST_POINTS)])
        axes.step(
            np.append(0, times), np.append(1, curve.at(times)), where="post", color=colour, label=str(name)
        )
        if len(groups) <= 3:
            axes.fill_between(
                times, lower.at(times), upper.at(times), step="post", color=colour, alpha=0.15, lw=0
            )
        censored = np.sort(time[~event])[thinned((~event).sum(), 150)]
        axes.plot(censored, curve.at(censored), "|", color=colour, markersize=4, markeredgewidth=0.6)
        for tick in ticks:
            below(str((time >= tick).sum()), tick, line, color=colour, ha="center")
    axes.set(xticks=ticks, xlim=(-0.03 * longest, 1.03 * longest), ylim=(0, 1.03))
    axes.set(xlabel=unit.capitalize(), ylabel="Survival")
    stays_high = product_limit(*outcome_of(rows)).at(0.7 * longest) > 0.45
    columns = 1 + len(groups) // 4
    axes.legend(
        loc="lower left" if stays_high else "upper right", handlelength=1, ncols=columns, columnspacing=0.8
    )


def _held(results: Results, most: int) -> dict[str, pd.DataFrame]:
    """An arm that best chose in every split would be drawn twice."""
    picked = set(results.picks(final=False))
    arms = results.featured(most, without=picked if len(picked) == 1 else ())
    held = each_once(results["predictions"].query("model in @arms"), results["outcomes"])
    return {arm: held[held.model == arm] for arm in arms}


def risk_groups(results: Results) -> Iterator[Part]:
    if not results.has("risk_groups"):
        return
    tests, held = results["risk_groups"].set_index("model").loc[results.ranking], _held(results, 6)
    figure, drawn = panels(len(held), 3.5)
    for axes, (arm, rows) in zip(drawn, held.items(), strict=True):
        draw_survival(axes, rows, "risk_group", _RISK_GROUPS, results.unit)
        row = tests.loc[arm]
        ratio = interval(row.hazard_ratio, row.lower, row.upper, ".2f")
        corrected = f", corrected {row.logrank_p_corrected:.2g}" * bool(
            row.logrank_p_corrected > row.logrank_p
        )
        axes.set_title(f"{title(arm)}\nHR {ratio}\n{p_text(row.logrank_p)}{corrected}")
    caption = (
        "Each patient appears once, grouped by a model that did not see them, at the median risk of its training "
        "patients. HR is the hazard ratio of high to low risk, p the log-rank test's, and bands are 95%."
    )
    if not tests.logrank_p.equals(tests.logrank_p_corrected):
        caption += " One split's patients train another's model, which the corrected p allows for."
    yield Picture.of("kaplan-meier", figure, caption)
    table = tests[["patients", "events", "high_risk"]].rename(columns={"high_risk": "at high risk"})
    table["hazard ratio"] = [interval(x.hazard_ratio, x.lower, x.upper, ".2f") for x in tests.itertuples()]
    names = {
        "logrank_p": "log-rank p",
        "logrank_p_corrected": "corrected",
        "d_calibration_p": "D-calibration p",
        "proportional_hazards_p": "PH p",
    }
    table = table.join(tests[list(names)].rename(columns=names)).rename_axis("arm").reset_index()
    yield Grid("Every arm's risk groups, calibration test and proportional-hazards test", table, folded=True)


def calibration(results: Results) -> Iterator[Part]:
    if not results.has("risk_groups"):
        return
    tests, held = results["risk_groups"].set_index("model"), _held(results, 3)
    figure, drawn = panels(2 * len(held), 2.7, across=len(held))
    figure.set_figwidth(figure.get_figwidth() * max(len(held), 1.4) / 3)
    for top, bottom, (arm, rows) in zip(drawn, drawn[len(held) :], held.items(), strict=False):
        bins = results["calibration"].query("model == @arm")
        top.plot([0, 1], [0, 1], ":", color=GREY)
        top.vlines(bins.predicted, bins.lower, bins.upper, color=BLUE, alpha=0.6)
        top.plot(bins.predicted, bins.observed, "o-", color=BLUE, markersize=4, clip_on=False)
        top.set(title=title(arm), xlim=(0, 1), ylim=(0, 1), ylabel="Observed (Kaplan-Meier)")
        top.set_xlabel(f"Predicted survival at {results.horizon:g} {results.unit}")
        counts, _ = d_calibration(rows.survival_at_exit.to_numpy(), outcome_of(rows)[1])
        bottom.bar(np.arange(0.05, 1, 0.1), counts / counts.sum(), 0.09, color=BLUE)
        bottom.axhline(0.1, linestyle=":", color="black")
        bottom.set(title=f"D-calibration: {p_text(tests.d_calibration_p[arm])}", ylabel="Share of patients")
        bottom.set_xlabel("Predicted survival at the event")
    caption = (
        "Above: a calibrated model's groups of patients lie on the diagonal. Below: its bars are level, and a small "
        "p-value says that they are not."
    )
    yield Picture.of("calibration", figure, caption)
    figure, drawn = panels(len(held), 2.8)
    for axes, (arm, rows) in zip(drawn, held.items(), strict=True):
        times, slopes, p_value = scaled_schoenfeld(log_hazard(rows), *outcome_of(rows))
        shown = thinned(len(times), _MOST_POINTS)
        parts = np.array_split(np.arange(len(times)), min(6, len(times)))
        axes.plot(times[shown], slopes[shown], ".", color=GREY, alpha=0.5, markersize=4)
        axes.axhline(slopes.mean(), linestyle=":", color="black")
        axes.plot(
            [np.median(times[part]) for part in parts],
            [slopes[part].mean() for part in parts],
            "o-",
            color=RED,
        )
        axes.set(title=f"{title(arm)}\nTrend: {p_text(p_value)}", ylabel="Effect of the predicted log hazard")
        axes.set_xlabel(results.unit.capitalize())
    caption = (
        "Scaled Schoenfeld residuals of the held-out predictions, with their means in red. If hazards are "
        "proportional, the red line is level; a small p-value says that the risk's effect changes with time."
    )
    yield Picture.of("proportional-hazards", figure, caption)


def external(results: Results) -> Iterator[Part]:
    if not results.has("external_scores"):
        return
    for place, (name, scores) in enumerate(results["external_scores"].groupby("cohort", sort=False), 1):
        arms = [arm for arm in results.ranking if arm in set(scores.model)]
        found, table = scores.set_index(["metric", "model"]).sort_index(), pd.DataFrame({"arm": arms})
        headings = {metric: TITLES[metric] for metric in ("c_index", "uno_c", "auc", "integrated_brier")}
        for metric, heading in (headings | {"hazard_ratio": "Hazard ratio"}).items():
            if metric in found.index:
                own = found.loc[metric].reindex(arms)
                table[heading] = [interval(x.value, x.lower, x.upper) for x in own.itertuples()]
        gains = results["external_comparisons"]
        gains = gains[(gains.cohort == name) & (gains.metric == "c_index") & (gains.against == CLINICAL_COX)]
        if len(gains):
            own = gains.set_index("model").reindex(arms)
            table.insert(
                2, "gain in C", [interval(x.gain, x.lower, x.upper, "+.3f") for x in own.itertuples()]
            )
        scaled = (
            " Its features were mapped onto training's by a reference scaling."
            * results.study.external[name].rescale
        )
        horizon = f"{found.value['horizon'].iloc[0]:g} {results.unit}"
        yield Grid(
            f"{name}: each arm's model on all training patients. The horizon is {horizon}.{scaled}", table
        )
        predictions = results["external_predictions"].query("cohort == @name").dropna(subset="time")
        shown = [arm for arm in results.featured(3) if arm in arms] or arms[:3]
        figure, drawn = panels(len(shown), 3.4)
        for axes, arm in zip(drawn, shown, strict=True):
            draw_survival(
                axes, predictions[predictions.model == arm], "risk_group", _RISK_GROUPS, results.unit
            )
            axes.set_title(f"{title(arm)}\n{short(name, 16)}: {p_text(found.value['logrank_p', arm])}")
        yield Picture.of(
            f"external-{place}", figure, f"Risk groups in {name}, cut at training's median risk."
        )
