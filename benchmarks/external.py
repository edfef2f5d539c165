"""External validation on two pairs of real cohorts, beside a plain rank + PCA + Cox model.

python benchmarks/external.py DATA [MODEL ...]     DATA holds cohorts/; the models default to coxph and coxnet
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from scipy.stats import norm
from sklearn.decomposition import PCA
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

import raysurv

PAIRS = {"breast-gse4335": "breast-nki", "tcga-ov": "ovarian-gse51088"}


def read(folder):
    clinical = pd.read_csv(folder / "clinical.csv", index_col="sample_id")
    genes = pd.read_parquet(folder / "mrna.parquet")
    genes = genes.set_index("sample_id") if "sample_id" in genes else genes
    return genes.loc[clinical.index], Surv.from_arrays(clinical.event == 1, clinical.time)


def plain(training, new):
    """Each cohort's shared genes as normal scores, ten principal components, and a lightly penalised Cox model."""
    (x, y), (new_x, new_y) = read(training), read(new)
    shared = x.columns.intersection(new_x.columns)
    x, new_x = (norm.ppf((t[shared].rank() / (t[shared].count() + 1)).fillna(0.5)) for t in (x, new_x))
    pca = PCA(10, svd_solver="full").fit(x)
    return CoxPHSurvivalAnalysis(alpha=1).fit(pca.transform(x), y).score(pca.transform(new_x), new_y)


def files(folder):
    return {
        "clinical": folder / "clinical.csv",
        "omics": {"mrna": folder / "mrna.parquet"},
        "time_unit": "months",
    }


def main(data, models):
    for training, new in PAIRS.items():
        first, second = data / "cohorts" / training, data / "cohorts" / new
        study = {
            "cohort": files(first),
            "external": {new: files(second) | {"rescale": True}},
            "models": models,
            "search": {"trials": 16},
        }
        with TemporaryDirectory() as out:
            run = raysurv.run_study(study, out, quiet=True, report=False)
            scores, chosen = run.table("external_scores"), run.model().arm
        print(f"\n{training} -> {new}; best is {chosen}. Plain rank + PCA + Cox: {plain(first, second):.3f}")
        print(scores.query("metric == 'c_index'").round(3).to_string(index=False))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:] or ["coxph", "coxnet"])
