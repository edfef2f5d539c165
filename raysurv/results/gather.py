"""Whatever a run folder can tell today, whether the run is finished, unfinished or old."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pandas as pd

from raysurv.errors import UserError, some
from raysurv.results.parameters import parameter_table
from raysurv.splits.folds import ALL_ROWS
from raysurv.store.run_folder import RunFolder
from raysurv.study.schema import Study

BEST, CLINICAL_COX = "best", "clinical_cox"  # spelt out, as reading tables should not import torch


@dataclass(frozen=True)
class Results:
    """gaps: what this run lacks, in sentences."""

    name: str
    study: Study
    record: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    gaps: list[str]

    @classmethod
    def of(cls, run: RunFolder) -> Self:
        record = run.record
        tables, gaps = {name: run.table(name) for name in run.table_names()}, list[str]()
        if not record["finished"]:
            tables, gaps = _so_far(run, tables)
        elif "summary" not in tables:
            from raysurv.results.version_1 import completed

            tables, gaps = completed(run, tables)
        if "trials" in tables and "parameters" not in tables:
            tables["parameters"] = parameter_table(tables["trials"])
        return cls(run.folder.path.rpartition("/")[2], run.study, record, tables, gaps)

    def has(self, *names: str) -> bool:
        return all(name in self.tables and len(self.tables[name]) for name in names)

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self.tables[name]

    @property
    def unit(self) -> str:
        return self.study.cohort.time_unit

    @property
    def horizon(self) -> float:
        return float(self["calibration"].horizon.iloc[0])

    @cached_property
    def ranking(self) -> list[str]:
        """`best`, then the arms by mean C."""
        if not self.has("scores"):
            return []
        means = self["scores"].query("metric == 'c_index'").groupby("model").value.mean()
        return sorted(means.sort_values(ascending=False, kind="stable").index, key=lambda name: name != BEST)

    def featured(self, most: int, without: Collection[str] = ()) -> list[str]:
        """The top of the ranking, always with clinical_cox."""
        others = [name for name in self.ranking if name != CLINICAL_COX and name not in without]
        kept = {CLINICAL_COX, *others[: most - (CLINICAL_COX in self.ranking)]}
        return [name for name in self.ranking if name in kept]

    def picks(self, *, final: bool) -> list[str]:
        """The arm that `best` chose on all rows, or else those in the outer splits."""
        if not self.has("choices"):
            return []
        choices = self["choices"]
        return choices.arm[(choices.model == BEST) & ((choices.split == ALL_ROWS) == final)].tolist()

    def leading(self, table: pd.DataFrame, most: int) -> list[str]:
        """Of a table's arms, the one that `predict` uses, then the others by rank."""
        present = list(table.model.unique())
        ordered = dict.fromkeys([*self.picks(final=True), *self.ranking, *present])
        always = set(self.picks(final=False))
        repeats = len(always) == 1 and always <= {*present}  # `best` would be that one arm over again
        return [arm for arm in ordered if arm in present and not (repeats and arm == BEST)][:most]

    def metric(self, name: str) -> pd.DataFrame:
        """The rows of `summary`, by model."""
        return self["summary"][self["summary"].metric == name].set_index("model")

    def gains(self, metric: str = "c_index") -> pd.DataFrame:
        """The comparisons with clinical_cox, by model."""
        table = self["comparisons"]
        return table[(table.metric == metric) & (table.against == CLINICAL_COX)].set_index("model")


def _so_far(run: RunFolder, stored: dict[str, pd.DataFrame]) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """Nothing is written: the run may still be going."""
    from raysurv.evaluate.tables import trials_table
    from raysurv.plan import make_plan
    from raysurv.results.make import cohort_tables, model_tables
    from raysurv.results.searches import finished_searches, search_curves

    models, searches = run.folder / "models", finished_searches(run)
    tables = stored | {"trials": trials_table(searches), "curves": search_curves(run)}
    arms = [name for name in models.names() if name not in ("inputs.json", "profile.safetensors")]
    saved = sum(name.endswith(".json") for arm in arms for name in (models / arm).names())
    planned = f" of {run.record['models']}" if "models" in run.record else ""
    gaps = [
        f"This run has not finished: {len(searches)} searches have ended, and {saved}{planned} models are fitted. "
        "What follows is provisional. The same `raysurv run` resumes it."
    ]
    if saved:
        try:
            plan = make_plan(run.study)
            if changed := [
                n for n, own in plan.input_hashes().items() if run.record["input_hashes"].get(n) != own
            ]:
                raise UserError(f"The content of {some(changed)} has changed.")
            tables |= cohort_tables(plan) | model_tables(plan, run)
        except UserError as error:
            gaps.append(f"Scoring its models needs the cohort's files, as they were. {error}")
    return tables, gaps
