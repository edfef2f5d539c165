"""Outer splits that the user supplies."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from raysurv import limits
from raysurv.cohort.cohort import Cohort
from raysurv.cohort.ids import match
from raysurv.errors import UserError
from raysurv.tables.records import Records
from raysurv.tables.source import Source

_COLUMNS = ("split", "sample_id", "role")


def read_splits(
    source: Source, cohort: Cohort, known: Sequence[str]
) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """(training rows, test rows) by split. Splits that are not whole numbers are numbered from 0.

    known: all ids of the clinical table. Those that the cohort left out are passed over.
    """
    table = Records(source, _COLUMNS)
    split, ids, role = (table.column(name, "splits.file") for name in _COLUMNS)
    which, distinct = pd.factorize(ids.cells)
    row = match(distinct, cohort.ids.tolist())[which]
    ids.refuse(
        (row < 0) & (match(distinct, known) < 0)[which], "which is no id of the clinical table. Correct it"
    )
    role.refuse(~role.is_among(["train", "test"]), "which is no role. Write train or test")
    split.refuse(split.cells == "", "but every row needs a split. Fill it in")
    labels, is_test = pd.Series(split.cells, dtype=str), role.is_among(["test"])
    numbers = (
        labels.astype(int) if labels.str.fullmatch(r"\d{1,9}").all() else pd.Series(pd.factorize(labels)[0])
    )
    limits.require_at_most("outer splits", numbers.nunique(), source.name, "Keep fewer")
    splits = {}
    for number, lines in sorted(numbers.groupby(numbers).indices.items()):
        listed, lines = lines[0], lines[row[lines] >= 0]
        train, test = np.unique(row[lines[~is_test[lines]]]), np.unique(row[lines[is_test[lines]]])
        if not len(train):
            raise UserError(f"{source.name}: split {labels[listed]} has no train rows. List them too.")
        for both in test[np.isin(cohort.group[test], cohort.group[train])][:1]:
            raise UserError(
                f'{source.name}: in split {labels[listed]}, "{cohort.ids[both]}" is a test sample, but its '
                "patient or group is among the training samples too. Put them on one side."
            )
        splits[int(number)] = train, test
    return splits
