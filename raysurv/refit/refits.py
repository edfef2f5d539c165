"""What a refit is, how refits are shared among workers, and what a worker does with its share."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from raysurv.fitting.fit import Fit
from raysurv.fitting.fitted import FittedModel
from raysurv.fitting.packs import Packer
from raysurv.fitting.runner import Runner
from raysurv.models.base import Inputs, Model
from raysurv.splits.folds import label
from raysurv.storage.folder import Folder


@dataclass(frozen=True)
class Refit:
    arm: str
    inputs: Inputs
    fit: Fit

    @property
    def name(self) -> str:
        """Its files' path under RUN/models, less the suffix."""
        return f"{self.arm}/{label(self.fit.fold.split)}"

    @property
    def stages(self) -> list[Fit]:
        recipe = self.fit.recipe
        return [Fit(self.fit.fold, recipe.first(depth + 1)) for depth in range(len(recipe.stages))]

    @property
    def gpu(self) -> bool:
        return any(stage.gpu for stage in self.fit.recipe.stages)

    def succeeded(self, models: Folder) -> bool:
        return models.exists(f"{self.name}.json")

    def ended(self, models: Folder) -> bool:
        return self.succeeded(models) or models.exists(f"{self.name}.diverged")


def share_out(refits: Sequence[Refit], workers: int, packer: Packer) -> list[list[Refit]]:
    """About equal work for each worker. Refits that begin with the same stage go to the same one."""
    families = defaultdict(list)
    for refit in refits:
        families[refit.stages[0].key].append(refit)
    work = {
        key: packer.work({fit for refit in family for fit in refit.stages})
        for key, family in families.items()
    }
    shares: list[list[Refit]] = [[] for _ in range(min(workers, len(families)))]
    loads = [0.0] * len(shares)
    for key in sorted(families, key=lambda key: -work[key]):
        lightest = loads.index(min(loads))
        shares[lightest] += families[key]
        loads[lightest] += work[key]
    return shares


def refit_together(refits: Sequence[Refit], runner: Runner, packer: Packer, models: Folder) -> None:
    """Stage by stage, each checkpointed in the cache; then saves the models."""
    for depth in range(max(len(refit.stages) for refit in refits)):
        fits = dict.fromkeys(fit for refit in refits for fit in refit.stages[depth : depth + 1])
        for pack in packer.packs(fit for fit in fits if not runner.cache.has(fit)):
            runner.run(pack)
    for refit in refits:
        _save(refit, runner, models)


def _save(refit: Refit, runner: Runner, models: Folder) -> None:
    fit, model = refit.fit, refit.fit.stage
    assert isinstance(model, Model)
    outcome, rows = runner.outcome(fit), runner.workspace.cohort.take(fit.fold.train)
    encoder = runner.outcome(fit.parent).weights if fit.parent and model.frozen else {}
    features, prepared, _ = runner.features(fit.fold, fit.recipe.features)
    fitted = FittedModel(model, refit.inputs, features, encoder, outcome.weights, {})
    if outcome.curve.diverged or not np.isfinite(risk := fitted.risk(rows, runner.workspace.device)).all():
        models.write(f"{refit.name}.diverged", b"")
    else:
        training = {"risk": risk, "time": rows.time, "event": rows.event}
        training |= {"epochs": np.array(outcome.curve.epochs, int), "losses": np.array(outcome.curve.losses)}
        if (chances := fitted.chances(prepared)).size:
            training["chances"] = chances
        training |= {} if rows.strata is None else {"strata": rows.strata}
        replace(fitted, training=training).save(models, refit.name)
