"""`auto`: a Cox model that starts from the covariates, and takes from omics only what the evidence supports.

1. Each covariate and each layer's principal components get a ridge penalty of their own, from the marginal
   likelihood (`linear`).
2. Single features, curves and interactions join if they are probable despite their number (`terms`).
3. A few features of each layer may carry more than the ridge allows them (`linear`).
4. Small networks learn the rest. Their out-of-fold risk joins as one more column if it helps (`networks`).

Nothing is picked on a validation C, so there is nothing to search.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from raysurv.features.filters import MostVariable
from raysurv.features.scalers import LogIfRaw, Ranks
from raysurv.features.step import Step
from raysurv.models.auto.linear import Effect, bend, clinical_effects, feature_effects, layer_effects
from raysurv.models.auto.networks import fit_networks, mean_risk
from raysurv.models.auto.terms import Term, columns_of, with_terms
from raysurv.models.auto.variables import Variables, read
from raysurv.models.base import Footprint
from raysurv.models.estimated import Estimated
from raysurv.models.preparation import OmicsModel
from raysurv.nn.rows import CLINICAL, Layout, Rows
from raysurv.nn.stack import Weights
from raysurv.parameters import Count
from raysurv.stats.cox import CoxRegression
from raysurv.stats.evidence import Group, Posterior

_NETWORK = "network/"


@dataclass(frozen=True, kw_only=True)
class Auto(Estimated, OmicsModel):
    """The default: covariates first, then as much of each layer and of non-linear effects as the data support."""

    name: ClassVar[str] = "auto"

    max_features: Count = 20_000
    terms: bool = True
    networks: bool = True

    def robust_steps(self) -> tuple[Step, ...]:
        return LogIfRaw(), MostVariable(self.most_features()), Ranks()

    def footprint(self, layout: Layout, rows: int) -> Footprint:
        """A fit takes about a second, so it is given a pack to itself, and workers share the folds."""
        cells = rows * sum(layout.widths.values())
        return Footprint(memory=2e7 + 12 * cells, work=2e10 + 1e8 * rows + 2e4 * cells)

    def estimate(self, train: Rows, seed: int) -> Weights:
        effects = clinical_effects(train) + layer_effects(train, seed)
        weights: Weights = {"centre": np.zeros(1), "parts": np.array([], str), "deviations": np.zeros(0)}
        if not (effects and train.event.any()):
            return weights
        cox = CoxRegression(train.time, train.event, train.strata)
        posterior = Posterior.of(cox, [effect.group for effect in effects])
        variables = Variables(train, effects)
        posterior, terms = with_terms(variables, posterior) if self.terms else (posterior, [])
        if tails := feature_effects(train, effects, posterior):
            groups = [*posterior.groups]  # always those of the effects, then of the terms, then the networks'
            groups[len(effects) : len(effects)] = [effect.group for effect in tails]
            posterior, effects = Posterior.given_scales(cox, groups), effects + tails

        used = np.unique([0, *(i for term in terms for i in term.products[:, :2].ravel())])
        inputs = np.union1d(used, np.flatnonzero(variables.core))
        x = variables.values[inputs[1:]]
        if self.networks and (found := fit_networks(x, posterior.risk, train, seed)):
            learnt, held_out = found
            blend = posterior.joined_by([Group(held_out[None], usual=1.0)])
            if (share := blend.groups[-1].fitted)[0] > 0:
                weights |= {_NETWORK + name: array for name, array in learnt.items()} | {"blend": share}
                posterior, used = blend, inputs

        groups = posterior.groups
        weights |= _linear_weights(effects, groups, train) | _summary(effects, terms, groups)
        if len(used) > 1:
            weights |= variables.saved(used) | _term_weights(terms, groups[len(effects) :], used)
        return weights | {"centre": self.risk(weights, train, "cpu").mean(keepdims=True)}

    def risk(self, weights: Weights, rows: Rows, device: str) -> np.ndarray:
        """The log hazard ratio to the average training patient."""
        risk = np.zeros(len(rows)) - weights["centre"]
        for name in rows.layout.omics:
            if f"slopes/{name}" in weights:
                risk += weights[f"slopes/{name}"] @ rows.blocks[name]
        if "range" in weights:
            x = rows.blocks[CLINICAL].clip(*weights["range"])
            risk += weights[f"slopes/{CLINICAL}"] @ x + weights[f"bends/{CLINICAL}"] @ bend(x)
        if "products" in weights:
            (values, present), products = read(weights, rows), weights["products"]
            own = values[products[:, :2]], present[products[:, :2]]
            risk += weights["product_slopes"] @ columns_of(products, weights["product_centres"], *own)
            if learnt := _network_weights(weights):
                risk += weights["blend"] * mean_risk(learnt, values[1:], device)
        return risk

    def describe(self, weights: Weights) -> str:
        """One sentence on what this fit is made of."""
        named = zip(weights["parts"], weights["deviations"], strict=True)
        parts = [f"{name} ({deviation:.2f})" for name, deviation in named]
        if not parts:
            return "The same risk for every patient, as no input varies or no event was observed."
        listed = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
        shown = "each shown" if len(parts) > 1 else "shown"
        return f"A Cox model of {listed}, {shown} with the standard deviation of its log hazard ratio."


def _network_weights(weights: Weights) -> Weights:
    return {name.removeprefix(_NETWORK): x for name, x in weights.items() if name.startswith(_NETWORK)}


def _linear_weights(effects: Sequence[Effect], groups: Sequence[Group], train: Rows) -> Weights:
    """One slope for each feature, and a bend for each covariate, which is held within its training range."""
    weights: Weights = {}
    if effects[0].block == CLINICAL:
        x = train.blocks[CLINICAL]
        weights = {"range": np.stack([x.min(1), x.max(1)])[:, :, None], f"bends/{CLINICAL}": 0 * x[:, 0]}
    for effect, group in zip(effects, groups, strict=False):
        name = f"{'bends' if effect.bent else 'slopes'}/{effect.block}"
        weights[name] = (weights.get(name, 0) + group.fitted @ effect.basis).astype(np.float32)
    return weights


def _term_weights(terms: Sequence[Term], groups: Sequence[Group], used: np.ndarray) -> Weights:
    """Products name their variables by their place among those `used`."""
    products = np.vstack([np.zeros((0, 3), int), *(term.products for term in terms)])
    return {
        "products": np.column_stack([np.searchsorted(used, products[:, :2]), products[:, 2]]),
        "product_centres": np.hstack([np.zeros(0), *(term.centres for term in terms)]),
        "product_slopes": np.hstack([np.zeros(0), *(group.fitted for group in groups[: len(terms)])]),
    }


def _summary(effects: Sequence[Effect], terms: Sequence[Term], groups: Sequence[Group]) -> Weights:
    """The parts by name, and how much each one's risk varies among the training rows."""
    covariates = len({effect.name for effect in effects if effect.block == CLINICAL})
    names = [
        _counted(covariates, "covariate") if e.block == CLINICAL else f"the {e.name} layer" for e in effects
    ]
    nouns = [term.noun for term in terms]
    names += [_counted(sum(len(t.products) for t in terms if t.noun == noun), noun) for noun in nouns]
    risks: dict[str, np.ndarray] = {}
    for name, group in zip([*names, "an average of small neural networks"], groups, strict=False):
        risks[name] = risks.get(name, 0) + group.risk
    return {"parts": np.array(list(risks)), "deviations": np.array([risk.std() for risk in risks.values()])}


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count > 1)}"
