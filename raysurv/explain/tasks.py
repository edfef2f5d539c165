"""The blocks of work that an explanation is cut into, and the code that does one."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from raysurv.cohort.cohort import Cohort
from raysurv.explain.chain import chain
from raysurv.explain.controls import Controls
from raysurv.explain.enrichment import LARGEST, SMALLEST
from raysurv.explain.permutation import permutation_importance
from raysurv.explain.shapley import Explainer
from raysurv.explain.surface import Surface
from raysurv.explain.units import Units
from raysurv.explain.univariate import Scaled, univariate_cox
from raysurv.fitting.fitted import FittedModel
from raysurv.keys import digest, seed_for
from raysurv.nn.kernels import quick_products
from raysurv.nn.rows import CLINICAL
from raysurv.splits.folds import ALL_ROWS, label
from raysurv.storage.arrays import Arrays
from raysurv.storage.folder import Folder
from raysurv.study.schema import ExplainSpec

SHAP = ("kernel_shap", "deep_shap", "tree_shap")


@dataclass(frozen=True)
class Task:
    """One of `parts` blocks of patients, or of features. subject: an arm, or for univariate tests a layer."""

    method: str
    subject: str
    split: int = ALL_ROWS
    background: str = ""
    part: int = 0
    parts: int = 1

    def own(self, count: int) -> np.ndarray:
        return np.array_split(np.arange(count), self.parts)[self.part]

    @property
    def folder(self) -> str:
        """Under RUN/explain. It holds one result in all its splits."""
        return f"{self.method}/{self.subject}/{self.background or 'none'}"


@dataclass(frozen=True)
class Inputs:
    """What every worker is given once. splits: the training rows and the test rows of each."""

    cohort: Cohort
    controls: Controls | None
    splits: dict[int, tuple[np.ndarray, np.ndarray]]
    run: Folder
    spec: ExplainSpec
    seed: int

    @cached_property
    def _settings(self) -> dict[str, str]:
        spec, sets = self.spec, self.cohort.gene_sets if "pathway" in self.spec.by else None
        return {
            "kernel_shap": digest(spec.centres, spec.coalitions),
            "permutation": digest(spec.replace, sorted(spec.by), spec.repeats, sets),
            "univariate": digest(spec.adjust),
        }

    def file(self, task: Task) -> str:
        """Named by the settings that the result depends on, so that work is reused unless they change."""
        settings = self._settings.get(task.method, "fixed")[:8]
        return f"{label(task.split)}.{task.part:04d}-of-{task.parts}.{settings}.safetensors"


class Worker:
    def __init__(self, inputs: Inputs, device: str = "cpu") -> None:
        self.inputs, self.cohort, self.spec, self.device = inputs, inputs.cohort, inputs.spec, device
        self.surface, self.explainer = lru_cache(2)(self._surface), lru_cache(1)(self._explainer)
        self.scaled = lru_cache(1)(lambda layer: Scaled.of(self.cohort, layer))

    def run(self, task: Task) -> None:
        (self.inputs.run / "explain" / task.folder).write_arrays(self.inputs.file(task), self._result(task))

    def _result(self, task: Task) -> Arrays:
        seed = seed_for(self.inputs.seed, "explain", task.split)
        if task.method in ("univariate", "halves"):
            columns, halves = task.own(len(self.cohort.layers[task.subject].names)), task.method == "halves"
            return univariate_cox(
                self.scaled(task.subject), columns, adjust=self.spec.adjust and not halves, halves=halves
            )
        surface = self.surface(task.subject, task.split)
        if task.method == "chain":
            return _arrays(chain(surface, self.cohort, seed))
        test = self.cohort.take(self.inputs.splits[task.split][1])
        if task.method in SHAP:
            explainer = self.explainer(task.subject, task.split, task.background)
            return explainer.explain(task.method, test.take(task.own(len(test))), seed_for(seed, task.part))
        sets = self.sets(surface)
        own = sets.iloc[task.own(len(sets))]
        repeats = self.spec.repeats if self.spec.replace == "shuffle" else None
        with quick_products(np.inf):
            found = permutation_importance(surface, test, own.places.tolist(), repeats=repeats, seed=seed)
        return found | _arrays(own.drop(columns="places"))

    def sets(self, surface: Surface) -> pd.DataFrame:
        """The `places` of the columns that permutation changes together, by level, layer and feature."""
        units, found = Units.named(surface.columns), []
        if "feature" in self.spec.by:
            places = pd.Series(units.of_column).groupby(units.of_column).indices
            found += [("feature", *names, places[i]) for i, names in enumerate(units.table.itertuples(False))]
        for layer, source in surface.sources.items():
            if "pathway" in self.spec.by:
                held = {
                    name: source[genes][source[genes] >= 0] for name, genes in self._pathways[layer].items()
                }
                found += [
                    ("pathway", layer, name, np.unique(own))
                    for name, own in held.items()
                    if len(own) >= SMALLEST
                ]
            if "layer" in self.spec.by:
                found.append(("layer", layer, layer, np.unique(source[source >= 0])))
        if "layer" in self.spec.by and len(clinical := np.flatnonzero(surface.columns.layer == CLINICAL)):
            found.append(("layer", CLINICAL, CLINICAL, clinical))
        return pd.DataFrame(found, columns=["level", "layer", "feature", "places"])

    @cached_property
    def _pathways(self) -> dict[str, dict[str, list[int]]]:
        """For each layer, the places of each gene set's features."""
        found = {}
        for name, layer in self.cohort.layers.items():
            place = {feature: i for i, feature in enumerate(layer.names.tolist())}
            sets = {
                key: [place[f] for f in genes if f in place] for key, genes in self.cohort.gene_sets.items()
            }
            found[name] = {key: own for key, own in sets.items() if SMALLEST <= len(own) <= LARGEST}
        return found

    def _surface(self, arm: str, split: int) -> Surface:
        return Surface(
            FittedModel.load(self.inputs.run / "models", f"{arm}/{label(split)}"), self.cohort, self.device
        )

    def _explainer(self, arm: str, split: int, background: str) -> Explainer:
        surface = self.surface(arm, split)
        train, test = self.inputs.splits[split]
        controls = self.inputs.controls
        group = training = self.cohort.take(train)
        if background == "low_risk":
            risk = surface.fitted.risk(training)
            group = training.take(np.flatnonzero(risk <= np.median(risk)))
        elif background != "training":
            assert controls
            group = controls.matched_to(test) if background == "matched" else controls.cohort
        return Explainer(surface, training, group, self.spec, seed_for(self.inputs.seed, "background", split))


def _arrays(table: pd.DataFrame) -> Arrays:
    return {
        str(name): x.to_numpy(None if pd.api.types.is_numeric_dtype(x) else str) for name, x in table.items()
    }
