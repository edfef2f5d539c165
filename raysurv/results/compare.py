"""Arms across cohorts. The unit is one arm's mean on one cohort, as the splits within it are not independent."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from os.path import commonpath
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from raysurv.errors import UserError, nearest, some
from raysurv.results.gather import BEST, CLINICAL_COX, Results
from raysurv.stats.intervals import Estimate, holm, over_splits, wilcoxon_p
from raysurv.storage.folder import Folder
from raysurv.storage.locations import Location, shown
from raysurv.store.run_folder import open_run_folder
from raysurv.tables.records import Records
from raysurv.tables.source import Source

HEADINGS = {
    "means": "Each arm's mean in each run, with its 95% interval",
    "within_run": "Paired differences over the splits (p: corrected t; all with Holm's correction)",
    "mixed_model": "Mixed-effects model: each arm's effect, with a random intercept for each cohort",
    "anova": "Two-way ANOVA",
    "pairs": "Paired over the cohorts, with Holm's correction",
    "correlations": "Correlation with cohort statistics",
}
_MOST_PAIRED = 20


@dataclass(frozen=True)
class Comparison:
    """tables: those of `HEADINGS` that the runs allow."""

    tables: dict[str, pd.DataFrame]
    notes: list[str]


def compare_runs(
    paths: Sequence[Location], metric: str = "c_index", statistics: str | None = None
) -> Comparison:
    """statistics: a file whose first column names the runs, and whose others are numbers to correlate with."""
    runs = _open(paths)
    parts = {name: results.metric(metric)[["mean", "lower", "upper"]] for name, results in runs.items()}
    for name in (name for name, part in parts.items() if part.empty):
        raise UserError(
            f'--metric: {name} has no "{metric}". {nearest(metric, runs[name]["summary"].metric.unique())}'
        )
    means = pd.concat(parts, names=["run", "arm"]).reset_index()
    tables, notes = {"means": means}, _shared_patients(runs)
    if len(runs) == 1:
        (results,) = runs.values()
        kept = ["model", "against", "gain", "lower", "upper", "p_holm", "t_test_p_holm", "wilcoxon_p_holm"]
        if len(pairs := results["comparisons"].query("metric == @metric")):
            tables["within_run"] = pairs[kept]
        return Comparison(tables, ["Give two or more runs to compare across cohorts."])
    wide = means.pivot(index="run", columns="arm", values="mean").loc[list(runs)]
    if lacking := list(wide.columns[wide.isna().any()]):
        notes.append(f"The tests leave out the arms that some runs lack: {some(lacking, 10)}.")
    wide = wide.dropna(axis=1)
    arms = wide.drop(columns=BEST, errors="ignore")  # it repeats other arms' scores
    if arms.shape[1] > 1:
        tables |= {"mixed_model": mixed_model(arms), "anova": two_way_anova(arms), "pairs": paired(wide)}
    else:
        notes.append(
            "The runs share fewer than two arms, so no arms are tested. Give like arms the same name."
        )
    numbers = pd.DataFrame({name: _cohort_statistics(results) for name, results in runs.items()}).T
    if statistics:
        numbers = _read_statistics(statistics, list(runs)).combine_first(numbers)
    if len(runs) < 3:
        notes.append("A correlation takes three runs or more.")
    else:
        tables["correlations"] = correlations(wide, numbers)
    return Comparison({name: table for name, table in tables.items() if len(table)}, notes)


def _open(paths: Sequence[Location]) -> dict[str, Results]:
    """By the shortest ends of their paths that tell them apart."""
    whole = [PurePosixPath("/", Folder.at(path).path) for path in paths]
    if len(set(whole)) < len(whole):
        raise UserError("A run is given twice. Name each once.")
    names = [path.name for path in whole]
    if len(set(names)) < len(names):
        names = [path.relative_to(commonpath(whole)).as_posix() for path in whole]
    runs = {}
    for name, path in zip(names, paths, strict=True):
        folder = open_run_folder(path)
        if not folder.record["finished"]:
            raise UserError(f"{shown(path)} has not finished. The same `raysurv run` resumes it.")
        runs[name] = Results.of(folder)
        if not runs[name].has("summary"):
            raise UserError(f"{shown(path)}: {' '.join(runs[name].gaps)}")
    return runs


def _shared_patients(runs: dict[str, Results]) -> list[str]:
    people = {
        name: set(zip(r["outcomes"].sample_id, r["outcomes"].time, strict=True)) for name, r in runs.items()
    }
    return [
        f"{one} and {other} share {len(both)} patients, but the tests take the runs for independent cohorts."
        for one, other in combinations(people, 2)
        if (both := people[one] & people[other])
    ]


def _long(wide: pd.DataFrame) -> pd.DataFrame:
    return wide.rename_axis(index="cohort", columns="arm").stack().rename("score").reset_index()


def mixed_model(wide: pd.DataFrame) -> pd.DataFrame:
    """wide: (cohorts, arms). Effects are against clinical_cox, or else the first arm; tests are t, not normal."""
    from statsmodels.regression.mixed_linear_model import MixedLM

    long, against = _long(wide), CLINICAL_COX if CLINICAL_COX in wide else wide.columns[0]
    others = [arm for arm in wide if arm != against]
    design = np.column_stack([np.ones(len(long)), *(long.arm == arm for arm in others)])
    if np.allclose(wide.sub(wide[against], axis=0).var(), 0, atol=1e-20):  # no error is left to estimate
        return pd.DataFrame()
    with warnings.catch_warnings(action="ignore"):  # that the cohorts' variance is near zero, which it may be
        fit = MixedLM(long.score.to_numpy(), design, long.cohort.to_numpy()).fit(method="powell")
    # Every arm is on every cohort, so a difference of two has this variance even where the Hessian fails.
    variance, freedom = 2 * fit.scale / len(wide), (len(wide) - 1) * len(others)
    table = pd.DataFrame(vars(Estimate.of(effect, variance, freedom)) for effect in fit.fe_params[1:])
    table = table.rename(columns={"mean": "effect", "p_value": "p"}).assign(
        p_holm=holm(table.p_value.to_numpy())
    )
    return pd.DataFrame({"arm": others, "against": against}).join(table)


def two_way_anova(wide: pd.DataFrame) -> pd.DataFrame:
    """Arm and cohort, tested against their interaction."""
    from statsmodels.formula.api import ols
    from statsmodels.stats.anova import anova_lm

    table = anova_lm(
        ols("score ~ arm + cohort", _long(wide).astype({"arm": object, "cohort": object})).fit(), typ=2
    )
    table = table.set_axis(["sum_of_squares", "freedom", "f", "p"], axis=1).astype({"freedom": int})
    return table.rename(index={"Residual": "arm × cohort"}).rename_axis("source").reset_index()


def paired(wide: pd.DataFrame) -> pd.DataFrame:
    names = sorted(wide, key=lambda arm: arm == CLINICAL_COX)
    pairs = combinations(names, 2) if len(names) <= _MOST_PAIRED else ((arm, names[-1]) for arm in names[:-1])
    rows = []
    for arm, against in pairs:
        differences = (wide[arm] - wide[against]).to_numpy()
        rows.append((arm, against, *vars(over_splits(differences, 0)).values(), wilcoxon_p(differences)))
    table = pd.DataFrame(rows, columns=["arm", "against", "gain", "lower", "upper", "t_test_p", "wilcoxon_p"])
    return table.assign(
        **{f"{test}_holm": holm(table.pop(test).to_numpy()) for test in ("t_test_p", "wilcoxon_p")}
    )


def correlations(wide: pd.DataFrame, numbers: pd.DataFrame) -> pd.DataFrame:
    from scipy.stats import pearsonr, spearmanr

    rows = []
    for statistic, values in numbers.items():
        for arm, scores in wide.items():
            both = pd.concat([values, scores], axis=1).dropna().to_numpy(float).T
            if both.shape[1] > 2 and np.ptp(both, axis=1).all():
                rows.append((statistic, arm, both.shape[1], *pearsonr(*both), spearmanr(*both).statistic))
    table = pd.DataFrame(rows, columns=["statistic", "arm", "runs", "pearson", "p", "spearman"])
    table.insert(5, "p_holm", holm(table.p.to_numpy(float)))
    return table


def _cohort_statistics(results: Results) -> dict[str, float]:
    rows = results["outcomes"]
    return {"patients": rows.patient.nunique(), "events": rows.event.sum(), "event_rate": rows.event.mean()}


def _read_statistics(file: str, runs: list[str]) -> pd.DataFrame:
    table = Records(Source.find(".", file), ["run", "cohort"])
    names = table.at(0).cells.tolist()
    for run in (run for run in runs if names.count(run) != 1):
        raise UserError(
            f'{file}: its first column has "{run}" {names.count(run)} times. Give one row to each of {some(runs, 20)}.'
        )
    return pd.DataFrame(
        {table.header[i]: table.at(i).numbers() for i in range(1, len(table.header))}, names
    ).loc[runs]
