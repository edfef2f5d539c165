"""Which gene sets a profile of importance points to.

Shuffling the profile shows whether a set stands out from the other genes. That alone would raise false alarms:
a set's genes move together, so chance lifts them all at once. A set must therefore also pass a test that shuffles
the outcome and leaves the genes as they are. Its p-value is the larger of the two.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.stats import false_discovery_control

from raysurv.explain.gene_scores import GeneScores, Statistic, among_top, running_sum
from raysurv.explain.univariate import Scaled
from raysurv.stats.cox import CoxRegression

SMALLEST, LARGEST = 5, 500  # measured genes in a set
_ENOUGH = 20  # shuffles that reach a set's statistic, after which its p-value is known well enough
_CELLS = 1_000_000


def _shuffles(kinds: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, places): orders in which every place gets one of its own kind."""
    orders = np.argsort(kinds + rng.random((count, len(kinds))), axis=1)
    return orders.take(kinds.argsort(kind="stable").argsort(), axis=1) if np.ptp(kinds) else orders


def _narrowed(sets: csr_array) -> tuple[np.ndarray, csr_array]:
    """The columns that some set has, and the sets on those alone."""
    used, places = np.unique(sets.indices, return_inverse=True)
    return used, csr_array((sets.data, places, sets.indptr), (sets.shape[0], len(used)))


@dataclass(frozen=True)
class GeneSets:
    """One layer's measured genes, which are the universe, and the sets among them.

    genes: each feature's gene, or "" for a site without one. sets: each set's features.
    """

    scaled: Scaled
    genes: np.ndarray
    sets: Mapping[str, Sequence[str]]
    permutations: int
    seed: int

    @cached_property
    def _universe(self) -> tuple[np.ndarray, csr_array]:
        """The genes' names, and (genes, features) that averages each gene's features."""
        features = np.flatnonzero(self.genes != "")
        names, gene = np.unique(self.genes[features], return_inverse=True)
        return names, csr_array(
            (1 / np.bincount(gene)[gene], (gene, features)), (len(names), len(self.genes))
        )

    @cached_property
    def _members(self) -> tuple[list[str], csr_array]:
        names = self._universe[0]
        gene_of = dict(zip(self.scaled.block.names.tolist(), self.genes, strict=True))
        found = {name: sorted({gene_of.get(f, "") for f in own} - {""}) for name, own in self.sets.items()}
        kept = {
            name: np.searchsorted(names, own)
            for name, own in found.items()
            if SMALLEST <= len(own) <= LARGEST
        }
        columns = np.concatenate([np.zeros(0, int), *kept.values()])
        starts = np.cumsum([0, *map(len, kept.values())])
        return list(kept), csr_array((np.ones(len(columns)), columns, starts), (len(kept), len(names)))

    def __len__(self) -> int:
        return len(self._members[0])

    @cached_property
    def outcome_p(self) -> np.ndarray:
        """For each set, how often a shuffled outcome gives its features as large a sum of squared Cox scores."""
        patients, rng = self.scaled.patients, np.random.default_rng(self.seed)
        residuals = (
            CoxRegression(patients.time, patients.event, patients.strata).residuals().astype(np.float32)
        )
        weights = (self._members[1] @ self._universe[1]).tocsc()
        used = np.flatnonzero(np.diff(weights.indptr))
        x, weights = np.empty((len(used), len(patients)), np.float32), weights[:, used].tocsr()
        for part in np.array_split(np.arange(len(used)), min(1 + x.size // _CELLS, len(used))):
            x[part] = self.scaled.scores(used[part]).T
        strata = np.zeros(len(patients)) if patients.strata is None else patients.strata

        def draw(count: int, live: np.ndarray) -> np.ndarray:
            shuffled, (needed, own) = residuals[_shuffles(strata, count, rng)], _narrowed(weights[live])
            return (own @ np.square(x[needed] @ shuffled.T)).T

        return self._p_values(weights @ np.square(x @ residuals), draw, len(used))

    def test(
        self, profile: np.ndarray, units: np.ndarray, top: int, kinds: np.ndarray | None = None
    ) -> pd.DataFrame:
        """profile: each feature's importance. units: features of one unit, such as a cluster, are shuffled as one.

        kinds: a whole number for each feature. Weights are shuffled only among units of one kind.
        """
        genes, averaging = self._universe
        names, sets = self._members
        rng = np.random.default_rng(self.seed)
        _, first, unit = np.unique(units, return_index=True, return_inverse=True)
        kind = np.zeros(len(first)) if kinds is None else kinds[first]
        weights = np.bincount(unit, profile.clip(min=0)) / np.bincount(unit)

        of_units = csr_array(
            (averaging.data, unit[averaging.indices], averaging.indptr), (len(genes), len(first))
        )

        scores = GeneScores(weights, kind, of_units)
        tables, (observed,) = [], scores.observed
        members = [
            own[np.argsort(-observed[own], kind="stable")]
            for own in np.split(sets.indices, sets.indptr[1:-1])
        ]
        leading = [";".join(genes[own[observed[own] > 0][:10]]) for own in members]
        for test, statistic in (("ks", running_sum), ("overrepresentation", among_top(top))):

            def draw(count: int, live: np.ndarray, statistic: Statistic = statistic) -> np.ndarray:
                needed, own = _narrowed(sets[live])
                return statistic(*scores.shuffled(needed, count, rng), own)

            (value,) = statistic(scores.observed, scores.rising, sets)
            cells = sets.nnz if scores.one_each else max(len(unit), sets.nnz)
            profile_p = self._p_values(value, draw, cells, self.outcome_p)
            p = np.maximum(profile_p, self.outcome_p)
            columns = {
                "test": test,
                "gene_set": names,
                "size": np.diff(sets.indptr),
                "statistic": value,
                "p_value": p,
            }
            columns |= {
                "q_value": false_discovery_control(p),
                "profile_p": profile_p,
                "outcome_p": self.outcome_p,
            }
            tables.append(
                pd.DataFrame(columns | {"leading": leading}).sort_values(
                    ["p_value", "statistic"], ascending=[True, False]
                )
            )
        return pd.concat(tables, ignore_index=True)

    def _p_values(
        self,
        observed: np.ndarray,
        draw: Callable[[int, np.ndarray], np.ndarray],
        cells: int,
        floor: np.ndarray | float = 0.0,
    ) -> np.ndarray:
        """Besag and Clifford's sequential p-values. A set also stops once its p-value is well under its `floor`."""
        reached, draws = np.zeros((2, len(observed)))
        live = np.arange(len(observed))
        while len(live):
            done = int(draws[live[0]])
            count = min(max(_ENOUGH, done), max(_ENOUGH, _CELLS // cells), self.permutations - done)
            reached[live] += (draw(count, live) >= observed[live] * (1 - 1e-6)).sum(0)
            draws[live] += count
            unsettled = (
                (reached < _ENOUGH)
                & (draws < self.permutations)
                & ((draws < 100) | (floor * draws < 5 * (reached + 1)))
            )
            live = live[unsettled[live]]
        return (reached + 1) / (draws + 1)
