"""How often 95% intervals hold the truth, and how often noise is called a gain. python benchmarks/intervals.py"""

import sys
from pathlib import Path

import pandas as pd

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from simulation import simulate_risk_groups, simulate_studies

rows = {}
for design in ("5 folds", "5 folds × 2", "10 hold-outs", "one test set"):
    for genes, effect in (("noise", 0.0), ("signal", 0.3)):
        found = simulate_studies(design, effect, 1000)
        rows[design, genes] = found.covered.to_dict() | {"called a gain": found.above["gain"]}
print(pd.DataFrame(rows).T.to_string(float_format="{:.1%}".format))
print("\nRisk groups of pure noise with p < 0.05:", simulate_risk_groups(1000).round(3).to_dict())
