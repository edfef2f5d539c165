"""Each arm's mean scores with intervals, and the paired differences between arms."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd

from raysurv.evaluate.metrics import OF_TIME_PREDICTORS, TITLES
from raysurv.models.baselines.clinical_cox import ClinicalCox
from raysurv.search.arms import BEST
from raysurv.stats.intervals import Estimate, holm, over_patients, over_splits, wilcoxon_p

WHOLE = -1  # in place of a block's number, for a score on all of a split's test rows
WITH_OMICS = "best with omics"
_BLOCKS, _MOST_PAIRED = 20, 20
_GAINS = ("c_index", "c_index_within_strata", "uno_c", "auc", "brier_skill")


@dataclass(frozen=True)
class Overlap:
    """correlation: what two splits' scores are taken to have. same_patients: whether they mostly share test rows."""

    correlation: float
    same_patients: bool

    @classmethod
    def of(cls, splits: pd.DataFrame) -> Self:
        """Nadeau and Bengio take the test rows' share, which is also how much random test sets overlap."""
        tested, count = splits.sample_id[splits.role == "test"].value_counts(), splits.split.nunique()
        shared = (tested * (tested - 1)).sum() / (tested.sum() * (count - 1)) if count > 1 else 1.0
        return cls(max(tested.sum() / len(splits), shared), bool(shared > 0.6))

    def estimate(self, scores: pd.DataFrame) -> Estimate:
        """scores: a row for each split, with the column `WHOLE` and, for the same patients, one for each block."""
        scores = scores.dropna(subset=[WHOLE])
        if scores.empty:
            return Estimate(np.nan)
        if self.same_patients:
            return over_patients(scores[WHOLE].to_numpy(), scores.drop(columns=WHOLE).to_numpy())
        return over_splits(scores[WHOLE].to_numpy(), self.correlation)


def blocks_of(group: np.ndarray, event: np.ndarray) -> np.ndarray:
    """Each row's block for the jackknife. Groups stay whole, and blocks get equal shares of the events."""
    _, own = np.unique(group, return_inverse=True)
    events = np.bincount(own, event)
    order = np.lexsort((np.random.default_rng(0).permutation(len(events)), events))
    return (order.argsort() % _BLOCKS)[own]


def _by_split(scores: pd.DataFrame) -> pd.DataFrame:
    averaged = scores[scores.metric.isin(TITLES)]
    return averaged.set_index(["metric", "model", "split", "block"]).value.unstack("block").sort_index()


def summary_table(scores: pd.DataFrame, overlap: Overlap) -> pd.DataFrame:
    """scores: model, split, block, metric and value."""
    rows = []
    for (metric, model), own in _by_split(scores).groupby(["metric", "model"]):
        found = overlap.estimate(own)
        low, high = _limits(metric)
        ends = np.clip([found.lower, found.upper], low, high)
        rows.append((model, metric, found.mean, *ends, own[WHOLE].std(), own[WHOLE].count()))
    return pd.DataFrame(rows, columns=["model", "metric", "mean", "lower", "upper", "sd", "splits"])


def _limits(metric: str) -> tuple[float, float]:
    if metric in ("brier_skill", "calibration_gap"):
        return -np.inf, 1
    return 0, np.inf if metric in OF_TIME_PREDICTORS else 1


def comparisons_table(scores: pd.DataFrame, overlap: Overlap, with_omics: pd.DataFrame) -> pd.DataFrame:
    """Gains over clinical_cox, and in C between all other pairs. with_omics: the `split` and `model` of that rule."""
    picked = scores.merge(with_omics[["model", "split"]]).assign(model=WITH_OMICS)
    wide = _by_split(pd.concat([scores, picked]))
    models = [*scores.model.unique(), *picked.model.unique()]
    arms = [name for name in models if name not in (BEST, WITH_OMICS, ClinicalCox.name)]
    families = [("c_index", list(combinations(arms, 2)))] if len(arms) <= _MOST_PAIRED else []
    if ClinicalCox.name in models:
        families += [(metric, [(arm, ClinicalCox.name) for arm in arms]) for metric in _GAINS]
        rules = [rule for rule in (BEST, WITH_OMICS) if rule in models]
        families += [(metric, [(rule, ClinicalCox.name)]) for metric in _GAINS for rule in rules]
    measured = set(scores.metric)
    tables = [_family(wide.loc[m], pairs, overlap).assign(metric=m) for m, pairs in families if m in measured]
    columns = ["model", "against", "metric", "gain", "lower", "upper", "splits"]
    columns += [test + part for test in ("p", "t_test_p", "wilcoxon_p") for part in ("", "_holm")]
    tables = [table for table in tables if len(table)]
    return pd.concat(tables, ignore_index=True)[columns] if tables else pd.DataFrame(columns=columns)


def _family(wide: pd.DataFrame, pairs: Iterable[tuple[str, str]], overlap: Overlap) -> pd.DataFrame:
    """Comparisons whose p-values are corrected together."""
    rows, by_model = [], {model: own.droplevel("model") for model, own in wide.groupby("model")}
    for model, against in pairs:
        if {model, against} <= by_model.keys():
            differences = (by_model[model] - by_model[against]).dropna(subset=[WHOLE])
            if len(plain := differences[WHOLE].to_numpy()):
                papers = {"t_test_p": over_splits(plain, 0).p_value, "wilcoxon_p": wilcoxon_p(plain)}
                names = {"model": model, "against": against, "splits": len(plain)}
                rows.append(names | asdict(overlap.estimate(differences)) | papers)
    table = pd.DataFrame(rows).rename(columns={"mean": "gain", "p_value": "p"})
    for test in ("p", "t_test_p", "wilcoxon_p") if rows else ():
        table[f"{test}_holm"] = holm(table[test].to_numpy())
    return table
