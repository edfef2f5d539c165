"""Whole commands, each in a new process, and the same from Python."""

import shutil
from functools import partial

import pandas as pd
import yaml
from finished import command as without_ray
from reading import watch
from sksurv.util import Surv

import raysurv
from cases import Case
from raysurv.estimator import SurvivalEstimator

_MODELS = [{"model": "deepsurv", "space": {"max_features": 1_009}}]


def study_file(inputs):
    inputs.write()
    study = inputs.study(_MODELS, splits={"outer": 2, "inner": 2})
    (inputs.folder / "study.yaml").write_text(yaml.safe_dump(study))
    return inputs.folder / "study.yaml"


def finished_run(inputs):
    """A copy of the run that `command/run` left, or else of one that is made now."""
    if not (inputs.folder / "run" / "report.html").exists():
        without_ray("run", study_file(inputs), "--out", inputs.folder / "run", "--overwrite")
    return shutil.copytree(inputs.folder / "run", inputs.scratch() / "run")


def command(name, inputs):
    folder, study = inputs.folder, study_file(inputs)
    words = {"check": [study], "run": [study, "--out", folder / "run"]}.get(name) or [finished_run(inputs)]
    if name == "predict":
        words += ["--model", "deepsurv", "--clinical", folder / "clinical.csv", "--out", folder / "risks.csv"]
        words += [f"--omics={layer}={folder / layer}.tsv" for layer in inputs.cohort.layers]
    words += ["--method", "permutation", "--model", "deepsurv"] * (name == "explain")
    return Case(lambda: 1000 * watch(name, *words)[2], elsewhere=True)


def frames(cohort):
    clinical = cohort.covariates.assign(time=cohort.time, event=cohort.event)
    ids = pd.Index(cohort.ids, name="sample_id")
    layers = {name: pd.DataFrame(layer.values, ids, layer.names) for name, layer in cohort.layers.items()}
    return clinical.set_axis(ids), layers


def report(inputs):
    return Case(raysurv.open_run(finished_run(inputs)).report)


def predict(inputs):
    run, tables = finished_run(inputs), frames(inputs.cohort)
    return Case(lambda: raysurv.load_model(run, "deepsurv").predict(*tables))


def estimator(inputs):
    x, y = frames(inputs.cohort)[1]["genes"], Surv.from_arrays(inputs.cohort.event, inputs.cohort.time)
    return Case(lambda: SurvivalEstimator("deepsurv", epochs=inputs.epochs, inner=0).fit(x, y).predict(x))


CASES = {
    f"command/{name}": partial(command, name) for name in ("check", "run", "explain", "report", "predict")
}
CASES |= {f"python/{case.__name__}": case for case in (report, predict, estimator)}
