"""AUTOSurv's chain: the latents that part high risk from low, then the features and pathways behind each."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from raysurv.cohort.cohort import Cohort
from raysurv.explain.deep import deep_shap
from raysurv.explain.networks import batch_of
from raysurv.explain.shapley import SAMPLED
from raysurv.explain.surface import Surface
from raysurv.explain.units import Units, pathway_names
from raysurv.nn.combined import OnPath
from raysurv.nn.rows import CLINICAL
from raysurv.stats.correlation import correlation

LATENTS, KEY_RANKS, PATHWAY = 6, 10, "pathway"


def chain(surface: Surface, cohort: Cohort, seed: int) -> pd.DataFrame:
    """DeepSHAP of high-risk patients against low-risk ones, for a model that was trained on `cohort`.

    Each row gives the `importance`, `direction` and `rank` of a feature for a `target`: the risk, or a latent.
    """
    assert surface.network
    risk, rng = surface.fitted.training["risk"], np.random.default_rng(seed)
    order = np.argsort(risk, kind="stable")
    low, high = (
        surface.inputs(cohort.take(rng.permutation(half)[:SAMPLED]))[0] for half in np.array_split(order, 2)
    )
    whole, columns = surface.network.head, surface.columns
    head: Any = whole.inner if isinstance(whole, OnPath) else whole
    encoders = (surface.network.encoder if surface.network.encoding else head).encoders
    clinical = torch.from_numpy((columns.layer == CLINICAL).to_numpy(copy=True)).to(high.device)

    def means(x: Tensor) -> Tensor:
        return torch.cat([encoder(batch_of(surface.blocks(x), {})) for encoder in encoders], 1)[0]

    def from_means(x: Tensor) -> Tensor:
        sizes = [encoder.latent[0] for encoder in encoders] + [int(clinical.sum())] * (
            CLINICAL in surface.layout.widths
        )
        parts = x[None].split(sizes, 1)
        offset = whole.path @ parts[-1][0] if isinstance(whole, OnPath) else 0
        return head.through(parts).mean(0, keepdim=True) + offset

    def explained(
        function: Callable[[Tensor], Tensor],
        of: Callable[[Tensor], Tensor],
        names: pd.DataFrame,
        targets: list[str],
    ) -> Iterator[pd.DataFrame]:
        units = Units.named(names)
        values = deep_shap(function, of(high), of(low))
        for target, own in zip(targets, np.moveaxis(values, 2, 0), strict=True):
            signs = units.summed(correlation(of(high).T.cpu().numpy(), own))
            single = np.bincount(units.of_column) == 1
            found = {
                "importance": np.abs(units.summed(own)).mean(0),
                "direction": np.where(single, signs, np.nan),
            }
            yield units.table.assign(target=target, **found)

    latents = pd.DataFrame({"layer": "latent", "feature": [f"latent {i}" for i in range(len(means(high)))]})
    inputs = pd.concat([latents, columns[columns.layer == CLINICAL]])
    (first,) = explained(from_means, lambda x: torch.cat([means(x), x[clinical]]), inputs, ["risk"])
    top = first.importance[: len(latents)].nlargest(LATENTS).index.tolist()
    names = latents.feature[top].tolist()
    tables = [first, *explained(lambda x: means(x)[top], lambda x: x, columns, names)]
    if surface.pathways:
        genes = next(encoder for encoder in encoders if encoder.genes in encoder.blocks)
        part = genes.mean.parts[genes.blocks.index(genes.genes)]
        offset = genes.latent[0] * [*encoders].index(genes)
        own = [latent for latent in top if 0 <= latent - offset < genes.latent[0]]
        tables += (
            explained(
                lambda x: part(x[None])[0, [latent - offset for latent in own]],
                lambda x: genes.hidden(batch_of(surface.blocks(x), {}))[genes.blocks.index(genes.genes)][0],
                pd.DataFrame({"layer": PATHWAY, "feature": pathway_names(surface)}),
                latents.feature[own].tolist(),
            )
            if own
            else []
        )
    table = pd.concat(tables, ignore_index=True).query(
        "target == 'risk' or (layer != @CLINICAL and importance > 0)"
    )
    among = table.layer.where(table.target != "risk", "")
    return table.assign(
        rank=table.groupby([table.target, among]).importance.rank("first", ascending=False).astype(int)
    )


def key_factors(links: pd.DataFrame) -> pd.DataFrame:
    """The features and pathways that are in the top ten of their layer for more than one latent."""
    top = links[(links.target != "risk") & (links["rank"] <= KEY_RANKS)]
    counted = top.groupby(["layer", "feature"], as_index=False).importance.agg(
        latents="size", importance="sum"
    )
    return counted[counted.latents > 1].sort_values(["latents", "importance"], ascending=False)
