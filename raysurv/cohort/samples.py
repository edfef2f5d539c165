"""Which rows belong to one patient, and which of a patient's samples is kept."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from raysurv.cohort.ids import NOT_TUMOUR, barcode
from raysurv.tables.records import Column

_WORDS = (
    (r"(?<![a-z])normal|(non|para|peri).?(tumou?r|cancer)|adjacent|healthy|^control|^n$", NOT_TUMOUR),
    ("metasta", 3),
    ("recurr", 2),
    ("primary|tumou?r|^t$", 0),
)


def linked(ids: Sequence[str], columns: Sequence[Column | None]) -> np.ndarray:
    """A number for each set of rows that a barcode's patient, or a value of any of `columns`, ties together."""
    labels = [pd.Series([code.patient if (code := barcode(text)) else text for text in ids])]
    labels += [column.levels() for column in columns if column]
    rows, others = [], []
    for label in labels:
        first = pd.Series(np.arange(len(ids))).groupby(label).transform("first").dropna()
        rows.append(first.index)
        others.append(first.to_numpy(int))
    edges = np.concatenate(rows), np.concatenate(others)
    return connected_components(coo_array((np.ones(len(edges[0])), edges), (len(ids),) * 2), directed=False)[
        1
    ]


def sample_ranks(ids: Sequence[str], sample_type: Column | None) -> np.ndarray:
    """Each row's rank as a sample, by its barcode or else its sample type; NaN if neither tells."""
    types = sample_type.levels().fillna("") if sample_type else [""] * len(ids)

    def rank(text: str, kind: str) -> float:
        if (code := barcode(text)) and code.kind:
            return code.rank
        return next((rank for words, rank in _WORDS if re.search(words, kind)), np.nan)

    return np.array(list(map(rank, ids, types)), dtype=float)


def further_samples(patient: np.ndarray, rank: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The kept rows of known rank that are not their patient's best; of equals, the first is the best."""
    rows = pd.DataFrame({"patient": patient, "rank": rank})[kept].dropna().sort_values("rank", kind="stable")
    return np.isin(np.arange(len(patient)), rows.index[rows.patient.duplicated()])
