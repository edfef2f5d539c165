"""Reading, feature steps and metrics."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn import cluster, cross_decomposition, decomposition, feature_selection, preprocessing
from sksurv import compare, metrics, nonparametric
from sksurv.util import Surv

from cases import Case, against
from raysurv.cohort.read import CohortReader
from raysurv.evaluate.curves import Forecast
from raysurv.evaluate.metrics import Outcomes, scores
from raysurv.evaluate.scoring import score_rows
from raysurv.evaluate.uncertainty import blocks_of
from raysurv.features.filters import MostVariable
from raysurv.features.islands import IslandMeans
from raysurv.features.pathways import InPathways
from raysurv.features.scalers import LogIfRaw, MinMax, Ranks, Standard
from raysurv.features.step import Block
from raysurv.models.baselines.coxph import CoxPh
from raysurv.nn.concordance import c_index
from raysurv.stats.survival import kaplan_meier, log_rank
from raysurv.study.schema import Study

_READERS = {
    "tsv": ("pandas.read_csv", partial(pd.read_csv, sep="\t", index_col=0)),
    "parquet": ("pandas.read_parquet", pd.read_parquet),
}
_ON_ALL = {
    "log": (LogIfRaw(), None),
    "islands": (IslandMeans(), None),
    "filter": (MostVariable(5000), feature_selection.VarianceThreshold(1.0)),
    "pathways": (InPathways(15, 300), None),
}
_SCALERS = {
    "standard": (Standard(clip=3), preprocessing.RobustScaler()),
    "minmax": (MinMax(), preprocessing.MinMaxScaler(clip=True)),
    "rank": (Ranks(), preprocessing.QuantileTransformer(n_quantiles=64, output_distribution="normal")),
}
_REDUCERS = {
    "univariate": None,
    "lasso": None,
    "forest": None,
    "ward": cluster.FeatureAgglomeration(128),
    "eigengenes": None,
    "pca": decomposition.PCA(32),
    "svd": decomposition.TruncatedSVD(32),
    "kernel_pca": decomposition.KernelPCA(32, kernel="rbf"),
    "mds": None,
    "nmf": None,
    "pls": cross_decomposition.PLSRegression(4, scale=False),
    "autoencoder": None,
}


def read(suffix, inputs):
    """raysurv reads and checks the whole cohort, and the peer only parses its large layer."""
    inputs.write(suffix)
    spec, (name, peer) = Study.model_validate(inputs.study(["coxph"], suffix)).cohort, _READERS[suffix]
    spec = spec.model_copy(update={"gene_sets": None})
    return Case(
        lambda: CohortReader(spec).cohort(), against(name, partial(peer, inputs.folder / f"genes.{suffix}"))
    )


def through(steps, block, cohort):
    for step in steps:
        block = step.apply(step.fit(block, cohort), block)
    return block


def step(before, own, peer, inputs):
    """Fitted on all patients and applied to them, after the steps `before` it."""
    cohort, layer = inputs.cohort, inputs.cohort.layers["genes"]
    block = through(before, Block("genes", layer.values, layer.names, rows=layer.row), cohort)
    theirs = peer and against(
        f"scikit-learn's {type(peer).__name__}", lambda: peer.fit_transform(block.matrix, cohort.time)
    )
    return Case(lambda: through([own], block, cohort), theirs, note=f"{len(block.names):,} features")


def reducer(name, peer, inputs):
    model = CoxPh(reduce=name)
    return step(model.robust_steps(), model._reduction()[0], peer, inputs)


def metric(name, inputs):
    """On all patients, as in an external validation. Age is the risk."""
    cohort = inputs.cohort
    time = cohort.time
    event = cohort.event
    risk = (cohort.covariates.age.to_numpy() - 60) / 30 + cohort.group % 97 / 97
    forecast = Forecast(risk, risk > 0.5, lambda times: np.exp(-times / 1500 * np.exp(risk - 0.5)[:, None]))
    test, horizon = Outcomes(time, event), 2000
    y, times = Surv.from_arrays(event, time), np.linspace(time[event].min(), horizon, 50)

    def every_score():
        metrics.concordance_index_censored(event, time, risk)
        metrics.concordance_index_ipcw(y, y, risk, horizon)
        metrics.cumulative_dynamic_auc(y, y, risk, times)
        metrics.integrated_brier_score(y, y, forecast.survival(times[None]), times)

    ours, theirs, repeats = {
        "c_index": (
            lambda: c_index(risk, time, event),
            lambda: metrics.concordance_index_censored(event, time, risk),
            1,
        ),
        "uno_c": (
            lambda: c_index(risk, time, event, weights=risk**2),
            lambda: metrics.concordance_index_ipcw(y, y, risk, horizon),
            1,
        ),
        "log_rank": (
            lambda: log_rank(time, event, forecast.high),
            lambda: compare.compare_survival(y, forecast.high),
            1,
        ),
        "kaplan_meier": (
            lambda: kaplan_meier(time, event),
            lambda: nonparametric.kaplan_meier_estimator(event, time, conf_type="log-log"),
            1,
        ),
        "scores": (lambda: scores(forecast, test, test, horizon), every_score, 1),
        "jackknife": (
            lambda: score_rows(forecast, test, test, horizon, blocks_of(cohort.group, event)),
            every_score,
            21,
        ),
    }[name]
    ours()  # a first call takes longer than the work
    return Case(ours, against("scikit-survival" + ", 1 of 21 sets of rows" * (repeats > 1), theirs, repeats))


CASES = {f"read/{suffix}": partial(read, suffix) for suffix in _READERS}
CASES |= {f"step/{name}": partial(step, [], *pair) for name, pair in _ON_ALL.items()}
CASES |= {f"step/{name}": partial(step, [MostVariable(5000)], *pair) for name, pair in _SCALERS.items()}
CASES |= {f"step/{name}": partial(reducer, name, peer) for name, peer in _REDUCERS.items()}
CASES |= {
    f"metric/{name}": partial(metric, name)
    for name in ("c_index", "uno_c", "log_rank", "kaplan_meier", "scores", "jackknife")
}
