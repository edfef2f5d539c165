"""A cohort in memory."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Layer:
    """values: (samples, features), float32. row: each cohort row's sample, or -1 if it lacks the layer."""

    names: np.ndarray
    values: np.ndarray
    row: np.ndarray

    @property
    def present(self) -> np.ndarray:
        return self.row >= 0

    def widened(self, names: np.ndarray) -> Self:
        """With the columns `names`, among which its own stand in their order. The others are missing."""
        values = np.full((len(self.row), len(names)), np.nan, np.float32)
        values[:, np.isin(names, self.names) if len(names) > len(self.names) else slice(None)] = self.values[
            self.row
        ]
        return type(self)(names, values, np.where(self.present, np.arange(len(values)), -1))


@dataclass(frozen=True)
class Cohort:
    """One row per sample with an outcome. Rows of one `group` are never on both sides of a split."""

    ids: np.ndarray
    time: np.ndarray
    event: np.ndarray
    group: np.ndarray
    covariates: pd.DataFrame
    layers: dict[str, Layer] = field(default_factory=dict)
    gene_sets: dict[str, tuple[str, ...]] = field(default_factory=dict)
    strata: np.ndarray | None = None
    islands: dict[str, str] = field(default_factory=dict)  # by the name of a CpG site

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            ids=self.ids[rows],
            time=self.time[rows],
            event=self.event[rows],
            group=self.group[rows],
            strata=None if self.strata is None else self.strata[rows],
            covariates=self.covariates.iloc[rows].reset_index(drop=True),
            layers={name: replace(layer, row=layer.row[rows]) for name, layer in self.layers.items()},
        )

    def gene_set_overlap(self) -> dict[str, int]:
        """For each layer, its most genes in any one gene set. Empty without gene sets."""
        names = {name: set(layer.names.tolist()) for name, layer in self.layers.items() if self.gene_sets}
        return {
            n: max(len(known.intersection(genes)) for genes in self.gene_sets.values())
            for n, known in names.items()
        }
