"""What `clinical_path` and `members` do for a network at its default parameters, on clinical + mRNA.

usage: python benchmarks/auto_options.py DATA MODEL...   (five fresh folds of each development cohort)
"""

import sys
from pathlib import Path

import pandas as pd
from auto import COHORTS, HELD_OUT, scores

from raysurv.fitting.runner import prepare_process
from raysurv.models.registry import MODELS

if __name__ == "__main__":
    prepare_process()
    data, *names = sys.argv[1:]
    entries = [
        {
            "model": name,
            "omics": ["mrna"],
            "space": {key: getattr(MODELS[name], key) for key in MODELS[name].space}
            | {"keep": "best", "epochs": 100},
            "compare": {"clinical_path": [False, True], "members": [1, 5]},
        }
        for name in names
    ]
    folders = (Path(data).resolve() / "cohorts" / f"tcga-{name}" for name in COHORTS if name not in HELD_OUT)
    table = pd.DataFrame(
        [row for folder in folders for row in scores(folder, 977, 1, lambda layers: entries)]
    )
    print(table.groupby("model")[["c_index", "ibs", "seconds"]].mean().round(3).to_string())
