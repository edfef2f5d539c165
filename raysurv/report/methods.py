"""The cohort with all that was left out of it, and a methods paragraph written from the study."""

from collections.abc import Iterator

from raysurv.errors import some
from raysurv.evaluate.uncertainty import Overlap
from raysurv.report.parts import Grid, Items, Part
from raysurv.results.gather import BEST, CLINICAL_COX, Results
from raysurv.study.schema import SearchSpec, SplitsSpec

_SAMPLERS = {
    "grid": "a grid",
    "random": "random draws",
    "sobol": "Sobol draws",
    "tpe": "a tree-structured Parzen estimator",
}
_SCHEDULERS = {
    "none": "",
    "halving": " with successive halving",
    "asha": " with asynchronous successive halving",
}
_EXPLAINERS = {"kernel_shap": "KernelSHAP", "deep_shap": "DeepSHAP", "tree_shap": "TreeSHAP"}


def cohort(results: Results) -> Iterator[Part]:
    record = results.record
    yield (
        Items([line.removeprefix("Cohort: ") for line in record["cohort"]])
        if "cohort" in record
        else _patients(results)
    )
    if notes := record.get("notes"):
        yield "What was left out, or looked odd:"
        yield Items(notes)
    elif "notes" in record:
        yield "Nothing was left out in reading the files. Each model then filters the features for itself."
    if results.has("arms"):
        arms = results["arms"].set_axis(["arm", "model", "omics", "covariates"], axis=1)
        yield Grid(
            "Each arm's inputs", arms.assign(covariates=arms.covariates.map({True: "yes", False: "no"})), True
        )
    if results.has("choices", "arms", "splits") and results.record["finished"]:
        sets = results["splits"].split.nunique() + 1
        counts = (
            results["choices"].model.value_counts().reindex(results["trials"].model.unique(), fill_value=0)
        )
        if lost := [f"{arm} in {sets - count} of {sets}" for arm, count in counts.items() if count < sets]:
            yield f"Training diverged, and gave no model, for {some(lost, 20)} training sets."


def _patients(results: Results) -> str:
    if not results.has("outcomes"):
        return "The run does not hold a summary of its cohort."
    rows = results["outcomes"]
    samples = f" in {len(rows)} samples" * (len(rows) != rows.patient.nunique())
    return (
        f"The cohort had {rows.patient.nunique()} patients{samples}, with {rows.event.sum()} events and a median "
        f"observed time of {rows.time.median():.4g} {results.unit}."
    )


def methods(results: Results) -> Iterator[Part]:
    study, packages = results.study, results.record["packages"]
    spec = study.cohort
    inputs = [f"the omics data ({some(spec.omics, 20)})"] * bool(spec.omics)
    inputs += [f"the clinical covariates ({some(spec.covariates, 30)})"] * bool(spec.covariates)
    models = [
        (entry.name or entry.model) + f" (compared over {' and '.join(entry.compare)})" * bool(entry.compare)
        for entry in study.models
        if entry.model != CLINICAL_COX
    ]
    models += ["a ridge Cox model on the covariates alone (clinical_cox)"] * bool(spec.covariates)
    sentences = [
        _patients(results) * results.has("outcomes"),
        f"Inputs were {' and '.join(inputs)}. The models were {some(models, 40)}.",
        f"Models were stratified by {spec.strata}." * bool(spec.strata),
        f"Layers were first limited to the features shared with {some(study.external, 10)}."
        * bool(study.external),
        _splitting(study.splits, results),
        "All filtering, imputation, scaling and feature reduction was fitted on the training patients of each split.",
        _searching(study.search, study.splits) * results.has("trials"),
        _rounds(results),
        "The reported model (best) is, in each split, the arm with the highest inner validation C."
        * (BEST in results.ranking),
        *_scoring(results),
        f"The analysis used raysurv {packages['raysurv']} with PyTorch {packages['torch']}, Ray {packages['ray']} and "
        f"scikit-survival {packages['scikit-survival']}, and the seed {study.seed}.",
    ]
    yield " ".join(filter(None, sentences))


def _splitting(spec: SplitsSpec, results: Results) -> str:
    if spec.file:
        count = f"{results['splits'].split.nunique()} " if results.has("splits") else ""
        return f"Performance was estimated on the {count}training and test splits of {spec.file}."
    scheme = f"{spec.outer}-fold cross-validation" + f" repeated {spec.repeats} times" * (spec.repeats > 1)
    if spec.holdout:
        scheme = f"{spec.repeats} random hold-out{'s' * (spec.repeats > 1)} of {spec.holdout:.0%}"
        scheme += f" (the most balanced of {spec.shuffles})" * (spec.balance is not None)
    together = " and ".join(["patient", *filter(None, (results.study.cohort.match, spec.group))])
    return f"Performance was estimated by {scheme}, stratified by event and grouped by {together}."


def _searching(search: SearchSpec, splits: SplitsSpec) -> str:
    inner = f"{splits.inner}-fold inner cross-validation"
    if splits.inner_holdout:
        inner = f"{splits.inner} inner hold-out{'s' * (splits.inner > 1)} of {splits.inner_holdout:.0%}"
    tried = _SAMPLERS[search.sampler] + f" of up to {search.trials} configurations" * (
        search.sampler != "grid"
    )
    return (
        f"Within each training set, hyperparameters were chosen by {inner}, from {tried}"
        f"{_SCHEDULERS[search.scheduler]}, and the chosen configuration was refitted on the whole set."
    )


def _rounds(results: Results) -> str:
    spec, cut = results.study.search, results.record.get("cut_short")
    earlier = [str(trials) for trials in results.record.get("earlier_trials", ()) if trials < spec.goal]
    sentences = [
        f"The search was first run with {' and then '.join(earlier)} configurations, and extended."
    ] * bool(earlier)
    if cut:
        sentences.append(
            f"A limit of {cut['minutes']:g} minutes ended the search early, after at least {cut['trials']} "
            "configurations for each unfinished arm and training set."
        )
    return " ".join(sentences)


def _scoring(results: Results) -> Iterator[str]:
    if not results.has("summary"):
        return
    yield (
        "Discrimination was measured on held-out patients by Harrell's C and, up to "
        f"{results.horizon:g} {results.unit}, by Uno's C and the time-dependent AUC, and accuracy by the integrated "
        "Brier score, with censoring weights from the training patients. Survival curves assumed proportional "
        "hazards, with Breslow's baseline from the training patients; where inner validation supported only a lower "
        "slope for the risk, that was used, with a baseline matched to their Kaplan-Meier curve"
        + (" (DeepHit gives its own)." if (results["arms"].kind == "deephit").any() else ".")
    )
    yield (
        "95% intervals and paired comparisons used a grouped jackknife over the test patients"
        if Overlap.of(results["splits"]).same_patients
        else "95% intervals and paired comparisons used Nadeau and Bengio's corrected resampled t statistic"
    ) + ", with Holm's correction over arms."
    yield (
        "Risk groups were cut at the median risk of the training patients, and compared by the log-rank test with "
        "each held-out patient counted once (and, as a correction for pooling over splits, with its statistic halved)."
    )
    if results.has("importance"):
        names = (_EXPLAINERS.get(name, name) for name in results["importance"].method.unique())
        yield f"Feature importance was estimated by {some(names, 10)}."
    for name, own in results.study.external.items():
        scaled = ", after mapping each feature's quantiles onto those of training" * own.rescale
        yield f"The models fitted on all patients were applied to {name}{scaled}."
