"""Reads who had the event, and when."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from raysurv.errors import UserError, some
from raysurv.study.schema import Event
from raysurv.tables.records import Column

_OBSERVED = {"dead", "deceased", "died", "death", "event", "recurred", "relapsed", "progressed"}
_CENSORED = {"alive", "living", "censored", "no event"}
_FLAGS = dict.fromkeys(["1", "true", "t", "yes", "y"], 1.0) | dict.fromkeys(
    ["0", "false", "f", "no", "n"], 0.0
)
_REVERSED_NAME = re.compile(r"cens|cnsr|alive|living|surviv(ed|or)|^survival$|free$", re.IGNORECASE)


def read_outcome(times: Sequence[Column], event: Column, spec: Event) -> tuple[np.ndarray, np.ndarray]:
    """Times and events (1 or 0), NaN where unknown.

    Of several time columns, an event takes the first, and a censoring the latest of the others.
    One column for both holds "time,event", as LinkedOmics writes it.
    """
    if times[0].name == event.name and times[0].records is event.records:
        parts = np.array([cell.partition(",") for cell in event.cells], dtype=object).reshape(-1, 3)
        event.refuse(
            (parts[:, 1] == "") & event.levels().notna().to_numpy(),
            'but as time and event it should be like "396,1"',
        )
        times, event = [replace(event, cells=parts[:, 0])], replace(event, cells=parts[:, 2])
    events = _mapped(event, spec) if spec.observed or spec.censored else _recognised(event)
    first, *others = (column.numbers() for column in times)
    return np.where(events == 1, first, np.fmax.reduce(others or [first])), events


def _mapped(column: Column, spec: Event) -> np.ndarray:
    observed, censored = column.is_among(spec.observed), column.is_among(spec.censored)
    column.refuse(observed & censored, "which cohort.event lists as both observed and censored. Keep one")
    unlisted = ~observed & ~censored & column.levels().notna().to_numpy()
    column.refuse(unlisted, "which cohort.event lists as neither observed nor censored. Add it to one")
    return np.where(observed, 1.0, np.where(censored, 0.0, np.nan))


def _recognised(column: Column) -> np.ndarray:
    levels = column.levels().str.replace(r"^(\d)[.,]0+$", r"\1", regex=True)
    seen = sorted(levels.dropna().unique())
    template = f"Set cohort.event to {{column: {column.name}, observed: [%s], censored: [%s]}}"
    where = f'{column.records.name}: column "{column.name}"'
    if seen == ["1", "2"]:
        raise UserError(
            f"{where} is coded 1 and 2, and either may be the event. {template % (2, 1)} if it is 2."
        )
    if _REVERSED_NAME.search(column.name) and (flags := [value for value in seen if value in _FLAGS]):
        no, yes = (some(value for value in flags if _FLAGS[value] == side) for side in (0, 1))
        raise UserError(
            f"{where} is named like a censoring flag, so {yes or 1} may mean that there was no event. "
            f"{template % (no, yes)} if so, and the other way round if not."
        )
    meaning = {value: _meaning(value) for value in seen}
    events = levels.map(meaning).to_numpy(float)
    unknown = np.isnan(events) & levels.notna().to_numpy()
    listed = (some(dict.fromkeys(column.cells[rows]), 6) for rows in (events == 1, (events == 0) | unknown))
    column.refuse(
        unknown, f"which is neither an event nor a censoring. {template % tuple(listed)}, or as it fits"
    )
    return events


def _meaning(value: str) -> float:
    """cBioPortal writes a flag and a word, as in "1:DECEASED". They must not contradict each other."""
    flag, _, word = (part.strip() for part in value.partition(":"))
    said = {1.0 for part in (flag, word) if part in _OBSERVED} | {
        0.0 for part in (flag, word) if part in _CENSORED
    }
    said |= {_FLAGS[flag]} if flag in _FLAGS else set()
    return said.pop() if len(said) == 1 else np.nan
