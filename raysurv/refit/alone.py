"""One arm's search and refit on a whole cohort, in this process and without Ray."""

from dataclasses import replace
from math import nan
from tempfile import TemporaryDirectory

import numpy as np

from raysurv.cohort.cohort import Cohort
from raysurv.errors import UserError
from raysurv.fitting.cache import Cache
from raysurv.fitting.fit import Fit, Result
from raysurv.fitting.fitted import FittedModel
from raysurv.fitting.packs import Packer
from raysurv.fitting.runner import Runner, Workspace
from raysurv.keys import seed_for
from raysurv.refit.refits import Refit, refit_together
from raysurv.search.arms import Arm
from raysurv.search.dispatch import Dispatcher, Packing
from raysurv.search.selection import Asking, Search
from raysurv.search.trials import Selection
from raysurv.splits.folds import ALL_ROWS, Fold, TrainingSet
from raysurv.splits.shuffles import Shuffled
from raysurv.storage.folder import Folder
from raysurv.study.schema import Study


def fit_alone(arm: Arm, cohort: Cohort, study: Study, inner: int) -> tuple[FittedModel, Selection]:
    """With no `inner` folds, the arm's typical configuration is trained for all its epochs."""
    everyone = np.arange(len(cohort))
    whole = Fold(ALL_ROWS, everyone, None, seed_for(study.seed, ALL_ROWS))
    with TemporaryDirectory(prefix="raysurv-") as path:
        folder, packer = Folder.at(path), Packer(cohort)
        runner = Runner(Workspace(cohort, Cache(folder / "cache"), study.seed, "cpu"))
        chosen = Selection(arm.typical, list(arm.recipe(arm.typical).stops), nan, [])
        if inner:
            pairs = Shuffled(cohort, everyone, seed_for(study.seed, ALL_ROWS, "inner")).deal(inner)
            folds = (Fold(ALL_ROWS, *pair, seed_for(study.seed, ALL_ROWS, i)) for i, pair in enumerate(pairs))
            chosen = _search(arm, TrainingSet(tuple(folds), whole), study, runner, packer)
        if chosen.config is not None:
            recipe = replace(arm.recipe(chosen.config), stops=tuple(chosen.epochs))
            refit = Refit(arm.name, arm.inputs, Fit(whole, recipe))
            refit_together([refit], runner, packer, folder)
            if refit.succeeded(folder):
                return FittedModel.load(folder, refit.name), chosen
    raise UserError(f"{arm.name} diverged: its loss was no longer a finite number. Lower lr.")


def _search(arm: Arm, training: TrainingSet, study: Study, runner: Runner, packer: Packer) -> Selection:
    results: dict[str, Result] = {}
    ended: list[Selection] = []

    def search() -> Asking[None]:
        own = Search(arm, training, study.search, study.seed, results, runner.cache.release, lambda *_: None)
        ended.append((yield from own.run()))

    dispatcher = Dispatcher([search()], results, Packing(packer, ahead=1))
    while pack := dispatcher.next_pack():
        dispatcher.finish({fit.key: result for fit, result in zip(pack, runner.run(pack), strict=True)})
    return ended[0]
