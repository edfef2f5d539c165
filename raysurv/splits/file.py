"""Outer splits that the user supplies."""

import numpy as np
import pandas as pd

from raysurv.cohort.cohort import Cohort
from raysurv.cohort.source import Source
from raysurv.cohort.tables import column, read_table
from raysurv.errors import UserError


def read_splits(root: str, name: str, cohort: Cohort) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """(training rows, test rows) by split. Splits that are not whole numbers are numbered from 0."""
    table = read_table(Source.find(root, name))
    split, ids, role = (column(table, key, name, "splits.file") for key in ("split", "sample_id", "role"))
    role, row = role.str.lower(), pd.Index(cohort.ids).get_indexer(ids)
    for wrong, values, rule in (
        (split.isna(), split, "Name a split in every row"),
        (~role.isin(["train", "test"]), role, "Write train or test"),
        (row < 0, ids, "Use the ids of the cohort's samples"),
    ):
        if wrong.any():
            raise UserError(f'{name}: column "{values.name}" holds "{values[wrong].iloc[0]}". {rule}.')
    numbers = split.astype(int) if split.str.fullmatch(r"\d{1,9}").all() else pd.factorize(split)[0]
    splits = {}
    for number in np.unique(numbers).tolist():
        train, test = (np.unique(row[(numbers == number) & (role == side)]) for side in ("train", "test"))
        both = test[np.isin(cohort.group[test], cohort.group[train])]
        if len(both):
            raise UserError(
                f'{name}: in split {split[numbers == number].iloc[0]}, "{cohort.ids[both[0]]}" is a test sample, '
                "but its patient or group is among the training samples too. Put them on one side."
            )
        splits[number] = train, test
    if not splits:
        raise UserError(f"{name}: there are no rows. List each split's samples.")
    return splits
