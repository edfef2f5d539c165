"""Checks as much of a study as can be checked away from the cluster."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd

from raysurv.cohort.cohort import Cohort, Layer
from raysurv.errors import UserError, some
from raysurv.explain.planning import arms_named
from raysurv.plan import make_plan
from raysurv.run import explanation_of
from raysurv.search.arms import make_arms
from raysurv.storage.locations import is_uri, shown, within
from raysurv.study.files import file_names
from raysurv.study.schema import CohortSpec, Study
from raysurv.submit.reach import answering
from raysurv.tables.source import Source


def require_no_secret(location: str, where: str) -> None:
    """Ray keeps a job's command and files for all users of the cluster, and the run folder keeps its study."""
    if shown(location) != location or re.search(r"://.*[?&]sig=", location):
        raise UserError(
            f"{where} holds a password or a signature, which the job's record would show. Take it out, and give "
            "the cluster's nodes access by a role or by their environment."
        )


def check_settings(study: Study) -> None:
    """All that needs no data."""
    require_no_secret(study.cohort.root, "cohort.root")
    for name in file_names(study):
        require_no_secret(name, shown(name).partition("?")[0])
    arms = make_arms(study, _ample_cohort(study.cohort))
    if study.explain:
        arms_named(study.explain, {arm.name: arm.defaults for arm in arms})


def check_data(study: Study) -> str:
    """Checks as `raysurv run` will, if every file can be read from here. Returns a line that says what was done."""
    root, names = study.cohort.root, file_names(study)
    distant = _out_of_reach(root, names)
    for name in names:
        if name not in distant:
            Source.find(root, name)
    if distant:
        return unchecked(f"{some(distant)} cannot be reached from here")
    plan = make_plan(study)
    explanation_of(plan)
    notes = "".join(f"\nNote: {note}" for note in plan.reading.notes)
    return f"Checked the study and its data: {len(plan.cohort)} samples, {len(plan.arms)} arms.{notes}"


def unchecked(reason: str) -> str:
    return (
        f"Checked the study's keys, models and spaces, but not its data or splits: {reason}. "
        "The job checks them before it trains."
    )


def _out_of_reach(root: str, names: list[str]) -> list[str]:
    """A file that is absent from a folder or store that answers is not out of reach, but a mistake."""
    uris = {name: location for name in names if is_uri(location := within(root, name))}
    reached = answering(list(uris.values()))

    def in_reach(name: str) -> bool:
        if name in uris:
            return uris[name] in reached
        return os.path.exists(Path(name).parent if Path(name).is_absolute() else root)

    return [name for name in names if not in_reach(name)]


def _ample_cohort(spec: CohortSpec) -> Cohort:
    """No rows, but every layer has all that a model may ask of the files which the study names."""
    names, none = np.arange(20_000).astype(str), np.zeros(0, int)
    layers = dict.fromkeys(spec.omics, Layer(names, np.zeros((0, len(names)), np.float32), none))
    return Cohort(
        none, none, none, none, pd.DataFrame(), layers,
        gene_sets={"all": tuple(names.tolist())} if spec.gene_sets else {},
        islands={names[0]: "island"} if spec.annotation else {},
    )  # fmt: skip
