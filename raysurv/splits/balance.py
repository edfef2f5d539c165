"""How much the parts of a split differ in their patients."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from raysurv.cohort.cohort import Cohort


class Imbalance:
    """The parts' spread in event rate, in mean and spread of time, and in each of `columns`, in standard units.

    A column with levels counts as much as one of numbers, however many levels it has.
    """

    def __init__(self, cohort: Cohort, columns: pd.DataFrame) -> None:
        traits = [
            pd.Series(x) for x in (cohort.event * 1.0, cohort.time, np.abs(cohort.time - cohort.time.mean()))
        ]
        traits += [
            x if pd.api.types.is_numeric_dtype(x) else pd.get_dummies(x, dtype=float)
            for _, x in columns.items()
        ]
        centred = [pd.DataFrame(x - x.mean()).fillna(0).to_numpy() for x in traits]
        self.traits = np.hstack([x / (np.sqrt(x.var(0).sum()) or 1) for x in centred])

    def of(self, parts: Sequence[np.ndarray]) -> float:
        if not all(map(len, parts)):
            return np.inf
        return float(np.var([self.traits[rows].mean(0) for rows in parts], axis=0).sum())
