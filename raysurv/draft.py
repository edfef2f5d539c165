"""`raysurv init`: drafts a commented study from the user's files."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from raysurv.checks.leaks import leak
from raysurv.cohort import vocabulary
from raysurv.cohort.clinical import Clinical
from raysurv.cohort.covariates import read_covariate
from raysurv.cohort.read import CohortReader
from raysurv.errors import UserError, some
from raysurv.study.schema import CohortSpec
from raysurv.tables.cells import bare
from raysurv.tables.records import Column, Records
from raysurv.tables.source import Source

# One covariate is drafted for each of these: the usable column of that kind with the fewest gaps.
_BASELINE = (
    r"^(demographic|diagnosis|patient)?age(y(ea)?rs|at(index|diagnosis|initial).*)?$",
    r"(^|demographic)(sex|gender)$",
    r"^(?!.*(metastasis|lymph|cancertumor|other|[tnm]stage$|stage[tnm]$|staging)).*stage",
    r"grade$",
)


@dataclass(frozen=True)
class Files:
    """As the user gave them: relative to the working folder, absolute, or URIs."""

    clinical: Sequence[str]
    omics: dict[str, str]
    gene_sets: str | None = None


def draft_study(files: Files, folder: Path, id: str | None, time: Sequence[str], event: str | None) -> str:
    """The text of a study to be saved in `folder`. Columns that are not given are guessed from their names."""
    known = [*vocabulary.ID, *vocabulary.OUTCOME_COLUMNS]
    expected = [*known, *filter(None, [id, event, *time])]
    tables = [Records(Source.find(".", name), expected) for name in files.clinical]
    for name in filter(None, [*files.omics.values(), files.gene_sets]):
        Source.find(".", name)
    time, event = _outcome_columns(tables, time, event)
    id = id or _id_column(tables)
    unit, sure = _time_unit(tables, time[0])
    spec = CohortSpec.model_validate(
        {"clinical": files.clinical, "id": id, "time": time, "time_unit": unit, "event": event}
    )
    covariates, others = _covariates(spec, tables)

    def path(name: str) -> str:
        return (
            name
            if "://" in name or os.path.isabs(name)
            else os.path.relpath(Path(name).resolve(), folder.resolve())
        )

    omics = {name: path(file) for name, file in files.omics.items()}
    gene_sets = _yaml(path(files.gene_sets)) if files.gene_sets else None
    lines = [
        "# Drafted by `raysurv init`. Read it through, then run `raysurv check` on it. docs/study.md has every key.",
        "seed: 0",
        "cohort:",
        "  # Paths start from this file's folder.",
        f"  clinical: {_yaml(list(map(path, files.clinical)))}",
        f"  id: {_yaml(id)}  # the ids that the omics files use",
        f"  time: {_yaml(time)}" + "  # of the event, and of the last follow-up" * (len(time) > 1),
        f"  time_unit: {unit}"
        + "  # GUESSED from the size of the times: days, weeks, months or years?" * (not sure),
        f"  event: {_yaml(event)}  # for other codings: {{column: NAME, observed: [2], censored: [1]}}",
        "  # Only what is known when follow-up starts may be a covariate.",
        f"  covariates: {json.dumps(covariates, ensure_ascii=False)}",
        *([f"  # Other usable columns: {some(map(_yaml, others), 25)}"] if others else []),
        f"  omics: {json.dumps(omics, ensure_ascii=False)}"
        + "  # such as {mrna: expression.tsv}" * (not omics),
        f"  gene_sets: {gene_sets}"
        if gene_sets
        else "  # gene_sets: pathways.gmt  # for autosurv's pathway layer",
        "  # where: {COLUMN: [VALUE]}  # a sub-cohort",
        "  # batch: COLUMN  # `check` tests whether a site or batch predicts the outcome",
        "splits: {outer: 5, inner: 3}  # outer splits score; inner folds choose",
        "models:  # with covariates, clinical_cox is always added",
        f"  {'# ' * (not omics and not covariates)}- model: auto  # `raysurv models` lists the others",
        f"  # - model: {'autosurv' if omics and gene_sets else 'deepsurv'}",
        "search: {sampler: sobol, trials: 64, scheduler: halving}  # for other models; auto needs no search",
    ]
    return "\n".join(lines) + "\n"


def _yaml(value: str | Sequence[str]) -> str:
    """JSON is YAML, and keeps any name as text."""
    return json.dumps(value[0] if len(value) == 1 else value, ensure_ascii=False)


def _find(tables: Sequence[Records], names: Sequence[str]) -> Column | None:
    found = (table.find(name) for name in names for table in tables)
    return next((column for column in found if column and column.levels().notna().any()), None)


def _outcome_columns(
    tables: Sequence[Records], time: Sequence[str], event: str | None
) -> tuple[list[str], str]:
    given, usual = [*time, *filter(None, [event])], set(map(bare, vocabulary.OVERALL_SURVIVAL))
    if not (time and event) and not usual.issuperset(map(bare, given)):
        raise UserError(
            f'Give both --time and --event: "{given[0]}" may belong to another endpoint than the usual one.'
        )
    columns = [_find(tables, time or vocabulary.TIME)]
    if not any(columns):
        columns = [_find(tables, vocabulary.TIME_OF_DEATH), _find(tables, vocabulary.TIME_OF_FOLLOW_UP)]
    times = list(time) or [column.name for column in columns if column and all(columns)]
    flags = (_find(tables, [name]) for name in vocabulary.EVENT)
    flag = next((found for found in flags if found and found.levels().nunique() <= 6), None)
    if not flag and columns[0] and columns[0].levels().dropna().str.fullmatch(r"[\d.]+,[01]|na,na").all():
        flag = columns[0]
    event = event or (flag.name if flag else None)
    if not times or not event:
        raise UserError(
            f"{some(table.name for table in tables)}: no column is plainly the {'event' if times else 'time'}. "
            "Name it with --time and --event, or add its table with another --clinical. The columns are "
            f"{some((name for table in tables for name in table.header), 30)}."
        )
    return times, event


def _id_column(tables: Sequence[Records]) -> str:
    """The first with a usual name that tells most rows apart."""
    distinct = {
        found.name: len(set(found.cells)) for name in vocabulary.ID if (found := _find(tables, [name]))
    }
    usable = (name for name, count in distinct.items() if 2 * count > max(distinct.values()))
    return next(usable, tables[0].header[0] or "sample_id")


def _time_unit(tables: Sequence[Records], time: str) -> tuple[str, bool]:
    """The unit, and whether the table states it."""
    stated = _find(tables, [f"{time.rpartition('.')[0]}.unit", f"{time}_unit"])
    if found := re.search(
        "day|week|month|year", f"{time} {stated.levels().mode()[0] if stated else ''}".lower()
    ):
        return f"{found[0]}s", True
    column = _find(tables, [time])
    longest = column.levels().str.extract(r"^(\d+)")[0].astype(float).max() if column else np.nan
    return "days" if longest > 500 else "years" if longest < 30 else "months", False


def _covariates(spec: CohortSpec, tables: Sequence[Records]) -> tuple[list[str], list[str]]:
    """The baseline covariates, and the other columns that are readable, mostly filled and no leak."""
    clinical = Clinical(spec, [])
    kept, (time, event), filled = np.ones(len(clinical.ids), bool), np.zeros((2, len(clinical.ids))), {}
    # `check` will ask about an ambiguous outcome; until then, only names show leaks.
    with suppress(UserError):
        reader = CohortReader(spec)
        kept, time, event = reader.kept, reader.time[reader.kept], reader.event[reader.kept]
    for name in list(dict.fromkeys(name for table in tables for name in table.header if name))[:1000]:
        try:
            values = read_covariate(clinical.column(name, "cohort.covariates").take(kept))
        except UserError:
            continue
        usable = values.nunique() > 1 and values.notna().mean() >= 0.5 and name not in spec.id
        if usable and not leak(name, values, time, event == 1, [*spec.time, spec.event.column]):
            filled[name] = values.count()
    kinds = ([name for name in filled if re.search(pattern, bare(name))] for pattern in _BASELINE)
    chosen = [max(names, key=lambda name: filled[name]) for names in kinds if names]
    return chosen, [name for name in filled if name not in chosen]
