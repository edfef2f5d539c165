"""The Cox model with a ridge penalty, which is what lets it take more features than patients."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import ClassVar, Self

import numpy as np
import torch

from raysurv import limits
from raysurv.models.baselines.shared import Shared
from raysurv.models.estimated import Linear
from raysurv.models.preparation import OmicsModel
from raysurv.nn.cox import Ties
from raysurv.nn.row_space import coordinates
from raysurv.nn.rows import CLINICAL, Rows
from raysurv.nn.stack import Weights
from raysurv.parameters import Rate
from raysurv.stats.cox import CoxRegression
from raysurv.study.space import Choice, Space


@dataclass(frozen=True, kw_only=True)
class CoxPh(Linear, Shared, OmicsModel):
    """A ridge Cox model, with a light penalty of their own on the covariates."""

    name: ClassVar[str] = "coxph"
    space: ClassVar[Space] = {"l2": Choice(10.0, 30.0, 100.0, 300.0, 1e3, 3e3, 1e4, 3e4)}

    l2: Rate = 1e3
    clinical_l2: Rate = 5.0
    ties: Ties = "efron"

    @classmethod
    def estimate_all(cls, settings: Sequence[Self], train: Rows, seed: int) -> Iterable[Weights]:
        """A ridge solution lies in the span of the rows, so wide omics is fitted in a basis of that span."""
        from scipy.linalg import solve_triangular

        x = train.joined().astype(np.float64)
        omics, clinical = np.hsplit(x, [x.shape[1] - len(train.blocks.get(CLINICAL, ()))])
        limits.require_at_most("patients and features both", min(omics.shape), cls.name, "Lower max_features")
        spanned = coordinates(torch.from_numpy(omics)).numpy() if omics.shape[1] > len(x) else None
        columns = (x if spanned is None else np.hstack([spanned, clinical])).T
        counts = len(columns) - clinical.shape[1], clinical.shape[1]
        for ties, models in groupby(settings, lambda model: model.ties):
            penalties = (np.repeat([float(model.l2), model.clinical_l2], counts) for model in models)
            for fitted in CoxRegression(train.time, train.event, train.strata, ties).ridges(
                columns, penalties
            ):
                own, plain = np.split(fitted, counts[:1])
                if spanned is not None:
                    own = solve_triangular(spanned, own, "T", lower=True) @ omics
                yield {"coefficients": np.concatenate([own, plain])}
