"""A run's answer in plain words, for the terminal and the report alike."""

import json
from collections import Counter
from math import isnan
from typing import Any

import pandas as pd

from raysurv.evaluate.uncertainty import WITH_OMICS
from raysurv.results.gather import BEST, CLINICAL_COX, Results
from raysurv.splits.folds import ALL_ROWS


def interval(value: float, lower: float, upper: float, style: str = ".3f") -> str:
    if isnan(value):
        return "–"
    return f"{value:{style}}" + ("" if isnan(lower) else f" ({lower:{style}} to {upper:{style}})")


def settings(config: str) -> str:
    values: dict[str, Any] = json.loads(config)
    return ", ".join(
        f"{name} {value:g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in values.items()
    )


def score_sentence(results: Results) -> str:
    if not results.has("summary"):
        return "There is no score with an interval yet."
    top = results.ranking[0]
    row = results.metric("c_index").loc[top]
    score = f"a C-index of {row['mean']:.3f}"
    score += "" if isnan(row.lower) else f" (95% interval {row.lower:.3f} to {row.upper:.3f})"
    chance = " That cannot be told from chance, which is 0.5." if row.lower <= 0.5 <= row.upper else ""
    chance = " That is worse than chance, which is 0.5." if row.upper < 0.5 else chance
    if top == BEST:
        return f"On patients it had not seen, the best model has {score}.{chance}"
    warning = " With best turned off, that is the top of a table of test scores, and so optimistic."
    return f"On patients it had not seen, {top} has {score}.{chance}" + warning * (len(results.ranking) > 1)


def choice_sentences(results: Results) -> list[str]:
    if not results.has("choices"):
        return []
    choices, sentences = results["choices"], []
    if tally := Counter(results.picks(final=False)):
        picks = ", ".join(f"{arm} in {times}" for arm, times in tally.most_common())
        sentences.append(
            f"best is the score to report: inner validation picked {picks} of {tally.total()} splits."
        )
    final = choices[(choices.split == ALL_ROWS) & ((choices.model == BEST) | (choices.model.nunique() == 1))]
    for row in final.itertuples():
        chosen = f" ({settings(row.config)})" if row.config != "{}" else ""
        sentences.append(
            f"On all patients the choice is {row.arm}{chosen}, which predict uses. {row.description}".strip()
        )
    return sentences


def omics_gain(results: Results) -> pd.Series | None:
    """The one comparison that says whether omics adds anything, with the `p` to judge it by."""
    arms, gains = results["arms"], results.gains()
    if WITH_OMICS in gains.index:
        return gains.loc[WITH_OMICS]
    both = gains[gains.index.isin(arms.model[(arms.omics != "") & arms.clinical])]
    return both.assign(p=both.p_holm).sort_values(["p", "gain"]).iloc[0] if len(both) else None


def omics_sentence(results: Results) -> str:
    if not results.study.cohort.omics:
        return "The study has no omics layer."
    if CLINICAL_COX not in results.ranking:
        return "Whether omics adds to clinical data cannot be said: there is no clinical_cox to compare with."
    if (row := omics_gain(results)) is None:
        return "Whether omics adds to clinical data cannot be said: no scored arm has both."
    arms = results["arms"]
    both = arms.model[(arms.omics != "") & arms.clinical].tolist()
    who = both[0]
    if len(both) > 1 and row.name == WITH_OMICS:
        who = f"whichever of the {len(both)} arms that use both was preferred by inner validation"
    elif len(both) > 1:
        who = f"{row.name} (the clearest of {len(both)} arms that use both, which the p-value allows for)"
    verdict = "There is no clear evidence that omics adds to the clinical data"
    if row.p < 0.05:
        verdict = (
            "Omics adds to the clinical data"
            if row.gain > 0
            else "Adding omics did worse than clinical data alone"
        )
    alone = results.metric("c_index").loc[CLINICAL_COX, "mean"]
    p_value = "" if isnan(row.p) else f", p = {row.p:.2g}"
    return (
        f"{verdict}. The covariates alone reach {alone:.3f}; with {who}, C changes by "
        f"{interval(row.gain, row.lower, row.upper, '+.3f')}{p_value}."
    )


def external_sentences(results: Results) -> list[str]:
    sentences = []
    for name in results.study.external if results.record["finished"] else ():
        rows = results["external_scores"].query("cohort == @name") if results.has("external_scores") else None
        own = rows[rows.model == results.ranking[0]].set_index("metric") if rows is not None else ()
        if not len(own):
            sentences.append(
                f"{results.ranking[0]} has no score on {name}, which lacks its inputs or enough events."
            )
            continue
        assert isinstance(own, pd.DataFrame)
        sentences.append(
            f"On the external cohort {name} ({own.value['patients']:.0f} patients, {own.value['events']:.0f} events), "
            f"{results.ranking[0]} has a C-index of {interval(*own.loc['c_index', ['value', 'lower', 'upper']])}."
        )
    return sentences


def findings(results: Results) -> list[str]:
    """What follows the score."""
    return [omics_sentence(results), *external_sentences(results)] if results.has("summary") else []


def horizon_sentences(results: Results) -> list[str]:
    wanted = results.study.evaluate.horizon
    if not (wanted and results.has("calibration")) or wanted == results.horizon:
        return []
    return [
        f"The horizon is {results.horizon:g} {results.unit}: not every split follows patients beyond {wanted:g}."
    ]
