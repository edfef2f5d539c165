"""Runs searches and refits in this process. Only the scheduling differs from a run on Ray."""

from dataclasses import replace

from pyarrow import fs

from raysurv.fitting.cache import Cache, Finished
from raysurv.fitting.fit import Fit
from raysurv.fitting.fitted import FittedModel
from raysurv.fitting.packs import CPU_CACHE, Packer
from raysurv.fitting.runner import Runner, Workspace
from raysurv.refit.refits import Refit, refit_together
from raysurv.search.dispatch import Dispatcher, Packing
from raysurv.search.selection import Search
from raysurv.storage.folder import Folder


class Inline:
    def __init__(self, plan, path, capacity=CPU_CACHE, across_splits=False, device="cpu"):
        self.plan, self.folder = plan, Folder(fs.LocalFileSystem(), str(path))
        self.cache, self.packer = Cache(self.folder / "cache"), Packer(plan.cohort, capacity)
        self.runner = Runner(Workspace(plan.cohort, self.cache, plan.study.seed, device))
        self.across_splits, self.packs = across_splits, []

    def search(self, splits=None, workers=1, most_packs=None):
        """Selections by (arm, split). With several `workers`, the pack that started last finishes first."""
        study, results, selections = self.plan.study, Finished(self.cache), {}

        def one(arm, training):
            search = Search(
                arm, training, study.search, study.seed, results, self.cache.release, lambda *_: None
            )
            selections[arm.name, training.split] = yield from search.run()

        wanted = [t for t in self.plan.splits.training if splits is None or t.split in splits]
        dispatcher = Dispatcher(
            [one(arm, t) for arm in self.plan.arms for t in wanted],
            results,
            Packing(self.packer, 4, self.across_splits),
        )
        running = []
        while not dispatcher.finished and len(self.packs) != most_packs:
            while len(running) < workers and (pack := dispatcher.next_pack()):
                running.append(pack)
            self.packs.append(pack := running.pop())
            dispatcher.finish(self.cache.record(pack, self.runner.run(pack)))
        return selections

    def refit(self, name, split, selection):
        arm = next(arm for arm in self.plan.arms if arm.name == name)
        training = next(t for t in self.plan.splits.training if t.split == split)
        recipe = replace(arm.recipe(selection.config), stops=tuple(selection.epochs))
        refit = Refit(name, arm.inputs, Fit(training.whole, recipe))
        refit_together([refit], self.runner, self.packer, self.folder / "models")
        return FittedModel.load(self.folder / "models", refit.name)
