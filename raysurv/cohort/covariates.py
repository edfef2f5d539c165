"""Decides whether a covariate is a number or a category."""

import pandas as pd

from raysurv.errors import UserError, some
from raysurv.tables.records import Column

_MOST_NUMERIC_LEVELS = 10


def read_covariate(column: Column) -> pd.Series:
    """Floats, or levels in lower case. NaN where missing.

    A measurement with one stray word must not quietly become a category with a level for every value.
    """
    levels = column.levels()
    where = f'{column.records.name}: covariate "{column.name}"'
    if levels.isna().all():
        raise UserError(f"{where} has no value for any patient. Remove it from cohort.covariates.")
    numbers = column.readable_numbers()
    if numbers.count() == levels.count() or numbers.nunique() > _MOST_NUMERIC_LEVELS:
        return pd.Series(column.numbers())
    measured = levels.dropna().str.match(r"[^a-z]{0,2}\d").mean() > 0.8  # such as "45%" or "61 years"
    if levels.nunique() > max(2 * _MOST_NUMERIC_LEVELS, 0 if measured else levels.count() / 3):
        raise UserError(
            f"{where} has {levels.nunique()} different values that are not plain numbers "
            f"({some(column.cells[levels.notna()])}). Remove units, or merge them into a few categories."
        )
    return levels
