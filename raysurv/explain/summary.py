"""What the command line says about a finished explanation."""

from collections.abc import Iterator

import pandas as pd

from raysurv.errors import some
from raysurv.explain.chain import PATHWAY
from raysurv.store.run_folder import RunFolder

_LEVEL = 0.05


def _named(row: pd.Series) -> str:
    return f"{row.model} by {row.method}" + f" against {row.background}" * bool(row.background)


def describe_explanation(run: RunFolder) -> Iterator[str]:
    """Of importance and enrichment it shows the first arm's, which is `best` if that was explained."""

    def table(name: str) -> pd.DataFrame | None:
        return run.table(name) if run.folder.exists(f"tables/{name}.parquet") else None

    if (importance := table("importance")) is not None:
        own = importance[(importance.model == importance.model.iloc[0]) & (importance.level == "feature")]
        for _, rows in own.groupby(["method", "background"], sort=False):
            signs = rows.direction[:8].map(lambda x: " (+)" if x > 0.1 else " (−)" if x < -0.1 else "")
            yield f"{_named(rows.iloc[0])}: {', '.join(rows.feature[:8] + signs)}."
        yield "(+): higher values raise the risk."
    if (stability := table("stability")) is not None:
        for _, row in stability.drop_duplicates("model").iterrows():
            yield f"Stability of {_named(row)}: {row.stability:.2f} (by chance {row.chance:.2f})."
    if (univariate := table("univariate")) is not None:
        found = univariate.feature[univariate.q_value <= _LEVEL]
        tested = univariate.q_value.count()
        yield f"Univariate Cox: {len(found)} of {tested} features have q ≤ {_LEVEL}. {some(found, 8)}"
    if (keys := table("key_factors")) is not None:
        for (model, layer), rows in keys.groupby(["model", "layer"], sort=False):
            yield f"Key {'pathways' if layer == PATHWAY else layer} of {model}: {some(rows.feature, 8)}."
    if (enrichment := table("enrichment")) is not None:
        first = enrichment.iloc[0]
        own = enrichment[
            (enrichment.model == first.model)
            & (enrichment.method == first.method)
            & (enrichment.background == first.background)
            & (enrichment.test == "ks")
        ]
        found = own.gene_set[own.q_value <= _LEVEL].unique()
        yield f"Gene sets of {_named(first)}: " + (
            f"{some(found, 8)} (q ≤ {_LEVEL})."
            if len(found)
            else f"none has q ≤ {_LEVEL}; the first is {first.gene_set} (q = {first.q_value:.2g})."
        )
