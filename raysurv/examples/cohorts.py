"""The example cohorts' data. Each function returns its files by name."""

import numpy as np
import pandas as pd

Files = dict[str, pd.DataFrame | str]


def breast() -> Files:
    from sksurv.datasets import load_breast_cancer

    table, outcome = load_breast_cancer()
    ids = _ids("patient", len(table))
    clinical = pd.DataFrame({"time": outcome["t.tdm"], "event": outcome["e.tdm"].astype(int)}, ids)
    covariates = table[["age", "size", "er", "grade"]].set_index(ids)
    covariates["grade"] = covariates["grade"].astype(str).replace("unkown", np.nan)  # spelt so in the source
    genes = table.filter(regex="^X").rename(columns=lambda name: name.removeprefix("X")).set_index(ids)
    return {"clinical.csv": clinical.join(covariates), "mrna.csv": genes}


def multiomics() -> Files:
    """Twenty pathways of twenty genes each follow a factor of their own. The first factor is a risk."""
    rng, patients, pathways, each = np.random.default_rng(0), 300, 20, 20
    ids, factors = _ids("patient", patients), rng.standard_normal((patients, pathways))
    genes = [f"GENE{i:03d}" for i in range(1, pathways * each + 1)]
    mrna = 8 + factors.repeat(each, axis=1) + rng.normal(0, 0.7, (patients, len(genes)))
    mirna = rng.normal(5, 0.7, (patients, 40))
    mirna[:, :5] -= factors[:, :1]
    age, stage = rng.normal(62, 10, patients).round(), rng.integers(0, 3, patients)
    clinical = _outcomes(rng, 1.2 * factors[:, 0] + 0.03 * (age - 62) + 0.4 * stage, ids)
    sets = {f"PATHWAY_{k + 1:02d}": genes[k * each : (k + 1) * each] for k in range(pathways)}
    return {
        "clinical.csv": clinical.assign(age=age, stage=np.array(["I", "II", "III"])[stage]),
        "mrna.csv": pd.DataFrame(mrna, ids, genes).round(3),
        "mirna.csv": pd.DataFrame(mirna, ids, [f"miR-{i}" for i in range(1, 41)]).round(3).iloc[:270],
        "pathways.gmt": "".join(
            "\t".join([name, "simulated", *members]) + "\n" for name, members in sets.items()
        ),
    }


def methylation() -> Files:
    """Thirty regions of twenty CpG sites. The first region is a risk, and lower in controls."""
    rng, pairs, regions, each = np.random.default_rng(0), 240, 30, 20
    ids = _ids("case", pairs).append(_ids("control", pairs))
    factors = rng.standard_normal((2 * pairs, regions))
    factors[pairs:, 0] -= 1
    sites = regions * each
    logits = (
        rng.normal(0, 1, sites) + 0.6 * factors.repeat(each, axis=1) + rng.normal(0, 0.4, (2 * pairs, sites))
    )
    age = rng.normal(55, 7, pairs).round()
    clinical = _outcomes(rng, 1.5 * factors[:pairs, 0] + 0.02 * (age - 55), ids[:pairs]).reindex(ids)
    clinical = clinical.astype({"event": "Int64"}).assign(
        group=np.repeat(["case", "control"], pairs),
        pair=np.tile(np.arange(1, pairs + 1), 2),
        age=np.tile(age, 2),
    )
    betas = pd.DataFrame(1 / (1 + np.exp(-logits)), ids, [f"cg{i:05d}" for i in range(1, sites + 1)])
    return {"clinical.csv": clinical, "methylation.csv": betas.round(4)}


def _ids(prefix: str, count: int) -> pd.Index:
    return pd.Index([f"{prefix}-{i:03d}" for i in range(1, count + 1)], name="sample_id")


def _outcomes(rng: np.random.Generator, risk: np.ndarray, ids: pd.Index) -> pd.DataFrame:
    """Exponential survival in months, with follow-up ending at a uniform time."""
    survival, follow_up = rng.exponential(50 * np.exp(risk.mean() - risk)), rng.uniform(12, 120, len(risk))
    time = np.minimum(survival, follow_up).round(2)
    return pd.DataFrame({"time": time, "event": (survival <= follow_up).astype(int)}, ids)
