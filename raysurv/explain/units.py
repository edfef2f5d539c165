"""The players among which a risk is shared out: a surface's features, or groups of them if they are too many."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from raysurv.explain.surface import Surface
from raysurv.nn.rows import CLINICAL

MOST_FEATURES, _GROUPS = 2_000, 500


@dataclass(frozen=True)
class Units:
    """of_column: the unit of each of the surface's columns. table: each unit's layer and name."""

    of_column: np.ndarray
    table: pd.DataFrame

    def __len__(self) -> int:
        return len(self.table)

    @classmethod
    def named(cls, columns: pd.DataFrame) -> Self:
        """A unit for each name, so that a covariate's levels go together."""
        of_column = columns.groupby(["layer", "feature"], sort=False).ngroup().to_numpy()
        return cls(of_column, columns.drop_duplicates().reset_index(drop=True))

    @classmethod
    def grouped(cls, surface: Surface, training: np.ndarray) -> Self:
        """A gene of the pathway layer joins its smallest pathway, and other features their k-means cluster.

        training: (columns, rows).
        """
        from sklearn.cluster import KMeans

        columns, pathways = surface.columns.copy(), surface.pathways
        for layer, places in columns[columns.layer != CLINICAL].groupby("layer").groups.items():
            if pathways and pathways.block == layer:
                pathway, gene = pathways.edges
                order = np.argsort(-np.bincount(pathway)[pathway], kind="stable")
                smallest = pd.Series(pathway[order], gene[order]).groupby(level=0).last()
                columns.loc[places, "feature"] = pathway_names(surface)[smallest]
            elif (count := 1 + _GROUPS * len(places) // len(columns)) < len(
                values := np.unique(training[places], axis=0)
            ):
                clusters = KMeans(count, init=values[:: len(values) // count][:count], max_iter=20).fit(
                    values
                )
                columns.loc[places, "feature"] = [
                    f"group {label}" for label in clusters.predict(training[places])
                ]
        return cls.named(columns)

    def summed(self, values: np.ndarray) -> np.ndarray:
        """(..., columns) as (..., units)."""
        order = self.of_column.argsort(kind="stable")
        return np.add.reduceat(
            values[..., order], np.searchsorted(self.of_column[order], np.arange(len(self))), -1
        )


def pathway_names(surface: Surface) -> np.ndarray:
    assert surface.pathways
    features, layer = surface.fitted.features, surface.pathways.block
    return features.state[f"{layer}/{len(dict(features.plan.layers)[layer])}/names"]
