"""Reads cohorts from files given as text."""

import textwrap

import pandas as pd

from raysurv.plan import read
from raysurv.study.schema import Study


def read_files(folder, files, **cohort):
    """files: text or bytes by name. Keys of the study's `cohort` that are not given take plain defaults."""
    for name, content in files.items():
        text = textwrap.dedent(content).lstrip("\n").encode() if isinstance(content, str) else content
        (folder / name).write_bytes(text)
    spec = {"root": str(folder), "clinical": "clinical.csv", "time_unit": "days"} | cohort
    return read(Study.model_validate({"cohort": spec}))


def outcomes(reading):
    cohort = reading.cohort
    return dict(
        zip(cohort.ids.tolist(), zip(cohort.time.tolist(), cohort.event.tolist(), strict=True), strict=True)
    )


def layer(reading, name="mrna"):
    found = reading.cohort.layers[name]
    return pd.DataFrame(
        found.values[found.row[found.present]],
        reading.cohort.ids[found.present].tolist(),
        found.names.tolist(),
    )
