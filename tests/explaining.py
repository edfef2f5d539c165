"""Trains and explains a study in this process. Only the scheduling differs from `raysurv explain`."""

import pandas as pd
from inline import Inline

from raysurv.explain.run import Explanation
from raysurv.study.schema import ExplainSpec


class Explained:
    def __init__(self, plan, path, splits=(0,), device="cpu"):
        self.plan, self.path, self.device, run = plan, path, device, Inline(plan, path)
        found = run.search(splits)
        self.folder = run.folder
        self.models = {key: run.refit(*key, selection) for key, selection in found.items()}
        self.choices = pd.DataFrame(
            [(arm, split, arm) for arm, split in found], columns=["model", "split", "arm"]
        )

    def explain(self, **settings):
        """The tables by name."""
        explanation = Explanation(self.plan, ExplainSpec(**{"permutations": 500} | settings))
        self.worker = explanation.worker(self.folder)
        self.worker.device, self.work = self.device, explanation.work(self.worker, self.choices)
        for task in self.work.seconds:
            self.worker.run(task)
        return explanation.tables(self.worker, self.choices)
