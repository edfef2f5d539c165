"""Simulated cohorts, in memory and as files. Their shapes are prime numbers, which nothing was tuned on."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

from raysurv.cohort.cohort import Cohort, Layer
from raysurv.plan import Reading, make_plan
from raysurv.study.schema import Study

_FACTORS, _MIRNA, _IN_SETS = 23, 211, 20_010


@dataclass(frozen=True)
class Size:
    patients: int
    features: int
    trials: int


SIZES = {
    "small": Size(89, 1_129, 2),
    "usual": Size(467, 19_997, 3),
    "fits": Size(467, 19_997, 30),
    "features": Size(467, 199_999, 3),
    "patients": Size(9_973, 19_997, 3),
}


def simulate(size):
    """Genes load on one factor each, of which two are a risk, as is age. A tenth of the patients lack mirna."""
    rng, rows = np.random.default_rng(0), np.arange(size.patients)
    factors = rng.standard_normal((size.patients, _FACTORS), np.float32)
    age = rng.normal(60, 10, size.patients).round()
    survival = rng.exponential(1500 * np.exp(-0.7 * factors[:, 0] - 0.4 * factors[:, 1] - (age - 60) / 30))
    follow_up, layers = rng.uniform(30, 4000, size.patients), {}
    for name, count in (("genes", size.features), ("mirna", _MIRNA)):
        values = rng.standard_normal((size.patients, count), np.float32)
        for factor in range(_FACTORS):
            own = values[:, factor::_FACTORS]
            own += factors[:, [factor]] * rng.random(own.shape[1], np.float32)
        values *= rng.uniform(0.3, 1.3, count).astype("f")
        values[:, _IN_SETS:] *= 0.5  # so that a variance filter leaves the gene sets their genes
        values += 8
        row = rows if name == "genes" else np.where(rows % 10 == 3, -1, rows)
        names = np.array([f"{name}{i}" for i in range(count)])
        layers[name] = Layer(names, values.round(3, out=values), row)
    genes = layers["genes"].names
    sets = {
        f"set{k}": tuple(
            dict.fromkeys(rng.choice(genes[k % _FACTORS :: _FACTORS][: _IN_SETS // _FACTORS], count).tolist())
        )
        for k, count in enumerate(rng.integers(20, 150, min(size.features // 13, 1_531)))
    }
    covariates = pd.DataFrame({"age": age, "stage": rng.choice(["i", "ii", "iii", "iv"], size.patients)})
    outcome = np.minimum(survival, follow_up).round(1), survival <= follow_up
    islands = {name: f"island{i // 7}" for i, name in enumerate(genes.tolist())}
    return Cohort(
        np.array([f"p{i:05d}" for i in rows]), *outcome, rows, covariates, layers, sets, None, islands
    )


@dataclass
class Inputs:
    """folder: for the files that the cases of one size share."""

    size: Size
    folder: Path
    epochs: int
    cohort: Cohort | None = None

    def prepare(self):
        self.cohort = self.cohort or simulate(self.size)

    def scratch(self):
        return Path(mkdtemp(dir=self.folder))

    def study(self, models, suffix="tsv", **sections):
        """The keys of a study with short training."""
        files = {
            "root": str(self.folder),
            "clinical": "clinical.csv",
            "time_unit": "days",
            "gene_sets": "sets.gmt",
        }
        files |= {
            "covariates": ["age", "stage"],
            "omics": {name: f"{name}.{suffix}" for name in self.cohort.layers},
        }
        search = {
            "trials": self.size.trials,
            "pretrain_trials": 1 + self.size.trials // 10,
            "max_epochs": self.epochs,
        }
        return {"cohort": files, "models": models, "splits": {"inner": 2}, "search": search} | sections

    def plan(self, model):
        """Without any file."""
        cohort = self.cohort
        reading = Reading(cohort, cohort.group, cohort.ids.tolist(), [], cohort.covariates[[]], [], {})
        return make_plan(Study.model_validate(self.study([model])), reading)

    def write(self, suffix="tsv"):
        """Unless they are there. TSV has the features in rows, as the portals do, and Parquet in columns."""
        cohort, written = self.cohort, self.folder / f"{suffix}.written"
        if written.exists():
            return
        clinical = cohort.covariates.assign(time=cohort.time, event=cohort.event.astype(int))
        clinical.set_axis(pd.Index(cohort.ids, name="sample_id")).to_csv(self.folder / "clinical.csv")
        lines = ("\t".join([name, "", *genes]) for name, genes in cohort.gene_sets.items())
        (self.folder / "sets.gmt").write_text("\n".join(lines))
        for name, layer in cohort.layers.items():
            ids, values = cohort.ids[layer.present], layer.values[layer.present]
            if suffix == "tsv":
                table = pa.table([layer.names, *values], ["gene", *ids])
                options = csv.WriteOptions(delimiter="\t", quoting_style="none", batch_size=4096)
                csv.write_csv(table, self.folder / f"{name}.tsv", options)
            else:
                table = pa.table([ids, *np.ascontiguousarray(values.T)], ["sample_id", *layer.names])
                parquet.write_table(table, self.folder / f"{name}.parquet", use_dictionary=False)
        written.touch()
