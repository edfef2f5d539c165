"""Writes report.html, figures/ and results.xlsx."""

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from raysurv.errors import UserError
from raysurv.report import explanations, leaderboard, methods, survival, training
from raysurv.report.parts import Picture, styled
from raysurv.results import verdict
from raysurv.results.gather import Results
from raysurv.store.run_folder import RunFolder
from raysurv.store.sheets import workbook

_SECTIONS = {
    "Leaderboard": leaderboard.leaderboard,
    "External validation": survival.external,
    "Risk groups": survival.risk_groups,
    "Calibration and proportional hazards": survival.calibration,
    "Architecture map": leaderboard.architecture_map,
    "Hyperparameters": training.search,
    "Training curves": training.curves,
    "Embeddings": training.embeddings,
    "Important features": explanations.importance,
    "Enrichment": explanations.enrichment,
    "Cohort": methods.cohort,
    "Methods": methods.methods,
}
_FIRST_SHEETS = (
    "summary",
    "comparisons",
    "risk_groups",
    "external_scores",
    "scores",
    "choices",
    "predictions",
)
_MOST_ROWS = 20_000  # of a sheet
_KEPT_FIRST = {
    "importance": ("importance", False),
    "enrichment": ("p_value", True),
    "univariate": ("p_value", True),
}


def build_report(run: RunFolder) -> Results:
    results = Results.of(run)
    with styled():
        sections = {name: parts for name, section in _SECTIONS.items() if (parts := list(section(results)))}
    pages = Environment(
        loader=PackageLoader("raysurv.report", "."), autoescape=True, undefined=StrictUndefined
    )
    page = pages.get_template("page.html").render(
        name=results.name,
        gaps=results.gaps,
        score=verdict.score_sentence(results),
        answers=verdict.findings(results),
        choices=verdict.choice_sentences(results),
        sections=sections,
    )
    pictures = [part for parts in sections.values() for part in parts if isinstance(part, Picture)]
    files = {f"figures/{picture.name}.svg": picture.svg.encode() for picture in pictures}
    files |= {"results.xlsx": workbook(_sheets(results)), "report.html": page.encode()}
    try:
        run.remove_figures()
    except OSError as error:
        raise UserError(
            f"{run.folder.path}: cannot write the report ({error}). Copy the run to your own folder."
        ) from None
    for name, data in files.items():
        run.folder.write(name, data)
    return results


def _sheets(results: Results) -> dict[str, pd.DataFrame]:
    """A table too long for a sheet keeps its first rows; if it has an order of merit, those of each arm and method."""
    sheets, contents = {}, []
    for name in dict.fromkeys([*(name for name in _FIRST_SHEETS if name in results.tables), *results.tables]):
        table = results[name]
        if len(table) > _MOST_ROWS and name in _KEPT_FIRST:
            column, rising = _KEPT_FIRST[name]
            table = table.sort_values(column, ascending=rising, kind="stable")
            keys = [key for key in ("model", "method", "background", "level", "test") if key in table] or [
                "layer"
            ]
            table = table.iloc[table.groupby(keys, dropna=False).cumcount().argsort(kind="stable")]
        sheets[name] = table[:_MOST_ROWS]
        cut = f"Cut short: tables/{name}.parquet has all {len(table)} rows." * (len(table) > _MOST_ROWS)
        contents.append((name, len(sheets[name]), cut))
    contents += [("", None, gap) for gap in results.gaps]  # type: ignore[misc]
    return {"contents": pd.DataFrame(contents, columns=["sheet", "rows", "note"])} | sheets
