"""Each model's search and refit in one outer split, without Ray.

The feature steps are done before, for both sides. A peer only trains: raysurv also validates, saves and loads.
"""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
from inline import Inline
from networks import plain_fit
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis

from cases import Case, Peer
from raysurv.fitting.fit import Fit
from raysurv.models.estimated import survival_outcome
from raysurv.models.neural import NeuralStage
from raysurv.models.registry import MODELS
from raysurv.nn.loop import Pack
from raysurv.search.trials import Selection

_TREES = {"rsf": 5, "random_forest": 20}
_LIBRARY = {  # the other baselines are one call of their library, and `auto` has no peer
    "clinical_cox": lambda model: CoxPHSurvivalAnalysis(model.l2, ties="efron"),
    "coxph": lambda model: CoxPHSurvivalAnalysis(model.l2, ties="efron"),
    "coxnet": lambda model: CoxnetSurvivalAnalysis(alphas=[model.alpha], l1_ratio=model.l1_ratio, tol=1e-6),
    "rsf": lambda model: RandomSurvivalForest(model.trees, min_samples_leaf=model.min_leaf, low_memory=True),
}


def prepared(inputs, name, space=None):
    """The run, with the model's arm and the first split's training set."""
    plan = inputs.plan(
        {"model": name, "space": (space or {}) | ({"trees": _TREES[name]} if name in _TREES else {})}
    )
    return Inline(replace(plan, arms=plan.arms[:1]), inputs.scratch()), plan.arms[0], plan.splits.training[0]


def typical_refit(run, arm):
    return run.refit(arm.name, 0, Selection(arm.typical, list(arm.recipe(arm.typical).stops), 0, []))


def search(name, inputs):
    run, arm, training = prepared(inputs, name)
    for fold in training.inner:
        run.runner.features(fold, arm.recipe(arm.typical).features)
    return _case(name, run, lambda: run.search([0]), lambda: [fit for pack in run.packs for fit in pack])


def refit(name, inputs):
    run, arm, training = prepared(inputs, name)
    recipe = arm.recipe(arm.typical)
    run.runner.features(training.whole, recipe.features)
    fits = [Fit(training.whole, recipe.first(depth + 1)) for depth in range(len(recipe.stages))]
    return _case(name, run, partial(typical_refit, run, arm), lambda: fits)


def _case(name, run, work, fits):
    """One fit of each kind of stage stands for the others, epoch for epoch."""
    samples = []

    def operations():
        kinds = defaultdict(list)
        for fit in fits():
            kinds[type(fit.stage)].append(fit)
        for own in kinds.values():
            fit = sorted(own, key=lambda fit: run.packer.footprint(fit).work)[len(own) // 2]
            stage, member = replace(fit.stage, epochs=1), replace(run.runner._member(fit), valid=None)
            weights = stage.fit([replace(stage, lr=1e-12)], Pack([member], 0, 1))[0].weights
            samples.append((stage, member, weights, sum(fit.stop - fit.start for fit in own)))
        return sum(
            6 * sum(x.size for x in w.values()) * len(member.train) * epochs
            for _, member, w, epochs in samples
        )

    def twins():
        parts = []
        for stage, member, weights, epochs in samples:
            timed = replace(stage, epochs=min(epochs, int(np.clip(3000 // len(member.train), 1, 6))))
            parts.append((partial(plain_fit, timed, member, weights, "cpu"), epochs / timed.epochs))
        return Peer("plain PyTorch, the median fit of each stage", parts)

    def library():
        fit = fits()[len(fits()) // 2]
        rows = run.runner._member(fit).train
        estimate = partial(_LIBRARY[name](fit.stage).fit, rows.joined(), survival_outcome(rows))
        return Peer(f"scikit-survival, 1 of {len(fits())} fits", [(estimate, len(fits()))])

    if issubclass(MODELS[name], NeuralStage):
        return Case(work, twins, operations)
    return Case(
        work, library if name in _LIBRARY else None, note=f"{_TREES[name]} trees" if name in _TREES else ""
    )


CASES = {f"{kind.__name__}/{name}": partial(kind, name) for kind in (search, refit) for name in MODELS}
