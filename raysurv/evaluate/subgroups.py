"""A network's embedding, and the PAM subgroups in it: found on training rows, and tested on held-out ones."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from raysurv.cohort.cohort import Cohort
from raysurv.fitting.fitted import FittedModel
from raysurv.models.neural import NeuralModel
from raysurv.nn.batches import Batch
from raysurv.nn.stack import Weights
from raysurv.stats.axes import principal_axes
from raysurv.stats.survival import chi_square_p, log_rank

_MOST_ROWS = 600  # PAM needs the distances between all the rows that it is given
_MOST_SUBGROUPS = 10


def embedding(fitted: FittedModel, cohort: Cohort) -> np.ndarray | None:
    """(rows, units): what enters a network's last layer, in the first of any members. None for no network."""
    if not isinstance(fitted.model, NeuralModel):
        return None

    def last_input(network: Any, batch: Batch) -> list[Tensor]:
        entering = [list(batch.blocks.values())]  # all there is to a network of one layer
        for name, layer in network.named_modules():
            if name.rpartition(".")[2] in ("output", "risk"):
                layer.register_forward_pre_hook(lambda _, given: entering.append(given[0]))
        network(batch)
        parts = [entering[-1]] if isinstance(entering[-1], Tensor) else entering[-1]
        return [torch.cat([part[:1] for part in parts], 1)]

    return fitted.model.infer(fitted.weights, fitted.rows(cohort), "cpu", last_input)[0].T.astype(np.float64)


def pam(points: np.ndarray) -> tuple[np.ndarray, float]:
    """The medoids (k, units) of the k from 2 to 10 with the highest silhouette, and that silhouette."""
    import kmedoids
    from scipy.spatial.distance import pdist, squareform

    distances = squareform(pdist(points))
    best, top = points[:1], -np.inf
    for k in range(2, min(_MOST_SUBGROUPS, len(np.unique(points, axis=0)), len(points) - 1) + 1):
        found = kmedoids.fastpam1(distances, k, init="build")
        if (silhouette := kmedoids.silhouette(distances, found.labels, n_cpu=1)[0]) > top:
            best, top = points[found.medoids], silhouette
    return best, top if len(best) > 1 else np.nan


def subgroups(
    fitted: FittedModel, training: Cohort, held_out: Cohort, pretrained: Weights
) -> tuple[pd.DataFrame, dict[str, float]] | None:
    """The held-out rows' places and subgroups, which are numbered by rising training risk, and their test.

    pretrained: the weights that fine-tuning began with, if any, to show the embedding before it too.
    """
    from scipy.spatial.distance import cdist

    sample = np.sort(np.random.default_rng(0).permutation(len(training))[:_MOST_ROWS])
    training = training.take(sample)
    known, new = embedding(fitted, training), embedding(fitted, held_out)
    if known is None or new is None:
        return None
    medoids, silhouette = pam(known)
    mean_risk = pd.Series(fitted.training["risk"][sample]).groupby(cdist(known, medoids).argmin(1)).mean()
    group = cdist(new, medoids[mean_risk.sort_values().index]).argmin(1) + 1
    table = pd.DataFrame({"sample_id": held_out.ids, "subgroup": group})
    table[["pc1", "pc2"]], table[["pc1_before", "pc2_before"]] = _plane(known, new), np.nan
    if pretrained:
        before = replace(fitted, weights=fitted.weights | pretrained)
        # Where a layer that was not pretrained lies between, this would be no state that the network was ever in.
        if all(name in pretrained or name.startswith(("risk.", "clinical.")) for name in fitted.weights):
            table[["pc1_before", "pc2_before"]] = _plane(
                embedding(before, training), embedding(before, held_out)
            )
    statistic, freedom = log_rank(held_out.time, held_out.event, group)
    test = {"subgroups": len(medoids), "silhouette": silhouette, "patients": len(held_out)}
    return table, test | {
        "chi_square": statistic,
        "freedom": freedom,
        "logrank_p": chi_square_p(statistic, freedom),
    }


def _plane(known: Any, new: Any) -> np.ndarray:
    """The new rows on the known rows' first two principal axes."""
    places = (new - known.mean(0)) @ principal_axes(known - known.mean(0), 2)
    return np.pad(places, ((0, 0), (0, 2 - places.shape[1])))
