"""The run's tables of importance, stability, key factors, univariate tests and enrichment."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from itertools import product
from typing import get_args

import numpy as np
import pandas as pd

from raysurv.explain.chain import key_factors
from raysurv.explain.enrichment import GeneSets
from raysurv.explain.profiles import over_splits, permutation_profile, shap_profile
from raysurv.explain.results import read_result, stored, unit_values
from raysurv.explain.stability import stability
from raysurv.explain.tasks import SHAP, Task, Worker
from raysurv.explain.univariate import Scaled, wald_table
from raysurv.keys import seed_for
from raysurv.search.arms import BEST
from raysurv.splits.folds import ALL_ROWS
from raysurv.storage.arrays import Arrays
from raysurv.study.schema import Background

_SHOWN = 20  # units of each result in shap_values


class Tables:
    """From all results in the run folder. genes: each site's genes. choices: the run's table of that name."""

    def __init__(self, worker: Worker, choices: pd.DataFrame, genes: Mapping[str, list[str]]) -> None:
        self.worker, self.cohort, self.run, self.genes = worker, worker.cohort, worker.inputs.run, genes
        self.arms = {
            str(model): dict(zip(own.split, own.arm, strict=True))
            for model, own in choices.groupby("model", sort=False)
        }
        self.seed = seed_for(worker.inputs.seed, "tables")
        self.parts: dict[str, list[pd.DataFrame]] = defaultdict(list)

    def build(self) -> dict[str, pd.DataFrame]:
        results = list(stored(self.run))
        have = {(result.method, result.background) for result in results}
        kinds = [
            kind for kind in product((*SHAP, "permutation"), (*get_args(Background), "")) if kind in have
        ]
        for model in sorted(self.arms, key=lambda model: model != BEST):
            for method, background in kinds:
                self._importance(model, method, background)
        self._univariate()
        for result in results:
            if result.method == "chain":
                self._chain(result)
        return {name: pd.concat(parts, ignore_index=True) for name, parts in self.parts.items()}

    def _add(self, name: str, table: pd.DataFrame, **keys: object) -> None:
        self.parts[name].append(table.assign(**keys)[[*keys, *table.columns]])

    def _importance(self, model: str, method: str, background: str) -> None:
        arms = {split: arm for split, arm in self.arms[model].items() if split != ALL_ROWS}
        of_arms = {
            arm: read_result(self.run, Task(method, arm, background=background)) for arm in {*arms.values()}
        }
        if not arms or any(split not in of_arms[arm] for split, arm in arms.items()):
            return
        results = {split: of_arms[arm][split] for split, arm in arms.items()}
        profile_of = shap_profile if method in SHAP else permutation_profile
        profiles = {
            s: profile_of(own, self.worker.surface(arms[s], s), self.cohort) for s, own in results.items()
        }
        keys, mean = {"model": model, "method": method, "background": background}, over_splits(profiles)
        grouped = any(own.get("grouped", np.zeros(1)).any() for own in results.values())
        self._add("importance", mean.assign(grouped=grouped), **keys)
        if method in SHAP:
            self._add("shap_values", _largest(results), **keys)
        units = self._units(self.arms[model].get(ALL_ROWS), mean)
        if method in SHAP and len(profiles) > 1 and units:
            self._stability(profiles, units, keys)
        for layer, unit in units.items():
            kinds = self._kinds(self.arms[model].get(ALL_ROWS), layer)
            self._enrich(layer, self._weights(mean, layer), unit, keys, kinds)

    def _units(self, arm: str | None, mean: pd.DataFrame) -> dict[str, np.ndarray]:
        """Each feature's input in the model on all rows, such as its cluster. One that it drops is its own unit."""
        sources = self.worker.surface(arm, ALL_ROWS).sources if arm else {}
        units, used, first = {}, set(mean.layer[mean.level == "feature"]), -1
        for name, layer in self.cohort.layers.items():
            if name in used:
                source = sources.get(name, np.full(len(layer.names), -1))
                units[name] = np.where(source < 0, first - np.arange(len(source)), source)
                first = first - len(source)
        return units

    def _kinds(self, arm: str | None, layer: str) -> np.ndarray | None:
        """A pathway layer favours a gene for the number of pathways that it is in, whatever the outcome."""
        surface = self.worker.surface(arm, ALL_ROWS) if arm else None
        if not (surface and surface.pathways and surface.pathways.block == layer):
            return None
        source = surface.sources[layer]
        memberships = np.zeros(len(source))
        memberships[source >= 0] = np.bincount(surface.pathways.edges[1])[
            source[source >= 0].argsort().argsort()
        ]
        return np.round(2 * np.log2(1 + memberships))

    def _weights(self, profile: pd.DataFrame, layer: str) -> np.ndarray:
        own = profile[(profile.level == "feature") & (profile.layer == layer)].set_index("feature").importance
        return own.reindex(self.cohort.layers[layer].names, fill_value=0.0).to_numpy()

    def _stability(
        self, profiles: dict[int, pd.DataFrame], units: dict[str, np.ndarray], keys: dict[str, str]
    ) -> None:
        weights = [
            np.concatenate([self._weights(profile, layer) for layer in units])
            for profile in profiles.values()
        ]
        by_unit = pd.DataFrame(np.transpose(weights)).groupby(np.concatenate(list(units.values()))).mean()
        if len(by_unit := by_unit[(by_unit.index >= 0) | by_unit.any(axis=1)]) > 1:
            found = stability(by_unit.to_numpy().T, self.seed)
            self._add("stability", pd.DataFrame([found], columns=["stability", "chance"]), **keys)

    @cached_property
    def _gene_sets(self) -> dict[str, GeneSets]:
        found = {}
        for name, layer in self.cohort.layers.items() if self.cohort.gene_sets else ():
            names = layer.names.tolist()
            if not self.genes.keys().isdisjoint(names):
                names = ["+".join(sorted(set(self.genes.get(site, ())) - {""})) for site in names]
            scaled, draws = Scaled.of(self.cohort, name), self.worker.spec.permutations
            if len(sets := GeneSets(scaled, np.array(names), self.cohort.gene_sets, draws, self.seed)):
                found[name] = sets
        return found

    def _enrich(
        self,
        layer: str,
        weights: np.ndarray,
        units: np.ndarray,
        keys: dict[str, str],
        kinds: np.ndarray | None = None,
    ) -> None:
        if layer in self._gene_sets:
            self._add(
                "enrichment",
                self._gene_sets[layer].test(weights, units, self.worker.spec.top, kinds),
                **keys,
                layer=layer,
            )

    def _wald(self, method: str, layer: str) -> pd.DataFrame | None:
        found = read_result(self.run, Task(method, layer)).get(ALL_ROWS)
        names = pd.DataFrame({"layer": layer, "feature": self.cohort.layers[layer].names})
        return None if found is None else pd.concat([names, wald_table(**found)], axis=1)

    def _univariate(self) -> None:
        for layer in self.cohort.layers:
            if (table := self._wald("univariate", layer)) is not None:
                self._add("univariate", table.sort_values("p_value", kind="stable"))
                keys = {"model": "univariate", "method": "univariate", "background": ""}
                self._enrich(layer, table.z.abs().fillna(0).to_numpy(), np.arange(len(table)), keys)

    def _chain(self, result: Task) -> None:
        links = pd.DataFrame(read_result(self.run, result)[ALL_ROWS])[
            ["target", "layer", "feature", "importance", "direction", "rank"]
        ]
        self._add("chain", links.sort_values(["target", "layer", "rank"]), model=result.subject)
        self._add("key_factors", key_factors(links).merge(self._halves, "left"), model=result.subject)

    @cached_property
    def _halves(self) -> pd.DataFrame:
        return pd.concat([self._wald("halves", layer) for layer in self.cohort.layers]).drop(columns="z")


def _largest(results: dict[int, Arrays]) -> pd.DataFrame:
    """Every patient's value for the largest units. Clusters differ between splits, so of those only the first's."""
    if any(result["made"].any() for result in results.values()):
        results = dict(list(results.items())[:1])
    names = {
        split: pd.MultiIndex.from_arrays([own["layer"], own["feature"]]) for split, own in results.items()
    }
    sizes = pd.concat(
        [pd.Series(np.abs(own["values"]).mean(0), names[split]) for split, own in results.items()]
    )
    top, parts = sizes.groupby(level=[0, 1]).sum().nlargest(_SHOWN).index, []
    for split, own in results.items():
        kept, patients = np.flatnonzero(names[split].isin(top)), len(own["ids"])
        columns = {"split": split, "sample_id": own["ids"].repeat(len(kept))}
        columns |= {key: np.tile(own[key][kept], patients) for key in ("layer", "feature")}
        parts.append(
            pd.DataFrame(
                columns | {"shap": own["values"][:, kept].ravel(), "value": unit_values(own)[:, kept].ravel()}
            )
        )
    return pd.concat(parts)
