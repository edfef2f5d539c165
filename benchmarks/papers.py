"""Runs each paper's job, with the overrides for a short run, on the public cohorts that stand for the paper's.

usage: papers.py DATA OUT [RUN...]   (a RUN is a job's name, or JOB/COHORT; the default is all)

`every-model/tcga-gbmlgg` is no paper's: it runs every model's default space on that cohort's mRNA alone.
"""

import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

from raysurv.models.registry import MODELS

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests"))

REACTOME = "cohort.gene_sets=../../annotation/ReactomePathways.gmt"
BASELINE = "[age, sex, race, path_stage, path_t, path_n, clin_stage, clin_t, clin_n, clin_m, grade, site]"
RUNS = {
    "autosurv/tcga-brca": [REACTOME],
    "autosurv/tcga-ov": [REACTOME],
    **{f"cox-nnet/tcga-{name}": [] for name in ("blca", "brca", "hnsc", "kirc", "lihc", "luad")},
    "cox-nnet/tcga-ov": ["splits.balance=[stage]"],
    "ewas/tcga-glioma-methylation": ["cohort.annotation=../../annotation/illumina27k.tsv.gz", REACTOME],
    "mdcadon/tcga-ov": [],
    "deepomicssurv/tcga-hnsc": [],
    "deepomicssurv/tcga-hnsc-clinical": [
        "cohort.omics={}",
        "explain=null",
        f"cohort.covariates={BASELINE}",
        "models=[deepomicssurv, deepsurv, deephit, cnn, rnn]",
    ],
    "every-model/tcga-gbmlgg": [
        REACTOME,
        "space={}",
        "splits={outer: 5, inner: 2}",
        "search={trials: 9, pretrain_trials: 1, max_epochs: 300}",
        f"models=[{', '.join(name for name in MODELS if name != 'clinical_cox')}]",
    ],
}


def main():
    from studies import short_run

    data, out, *wanted = sys.argv[1:]
    for name, overrides in RUNS.items():
        job, cohort = name.split("/")
        if wanted and not {name, job} & {*wanted}:
            continue
        job, run, began = job.replace("every-model", "cox-nnet"), Path(out, name), time.time()
        sets = [f"cohort.root={Path(data, 'cohorts', cohort).resolve()}", *short_run(job), *overrides]
        command = [
            "raysurv",
            "run",
            ROOT / f"jobs/{job}.yaml",
            "--out",
            run,
            *(f"--set={each}" for each in sets),
        ]
        subprocess.run([sys.executable, "-m", *command], check=True, stdout=subprocess.DEVNULL)
        scores = pd.read_parquet(run / "tables/scores.parquet").query(
            "metric in ['c_index', 'stability', 'accuracy', 'f1', 'class_auc']"
        )
        table = scores.pivot_table("value", "model", "metric", sort=False)
        print(f"{name}, {time.time() - began:.0f} s\n{table.round(3).to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
