"""Times a fit of every network beside its plain PyTorch twin from tests/plain, on one core.

usage: networks.py DATA [--device cuda] [STAGE...]

Both sides get the kidney cohort's features of one inner fold, the stage's default parameters and the same starting
weights, and train for its default epochs, up to 150.
The twin has torch's fused optimiser and a running-sum Cox loss.
raysurv is timed alone, as in a refit, and in the first pack that a default search forms, where it also scores
validation rows.
"""

import argparse
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from raysurv.fitting.fit import Fit
from raysurv.fitting.packs import CPU_CACHE
from raysurv.fitting.runner import prepare_process
from raysurv.models.neural import NeuralStage
from raysurv.models.registry import MODELS
from raysurv.nn.cox import risk_order
from raysurv.nn.loop import Pack
from raysurv.nn.rows import Rows
from raysurv.plan import make_plan
from raysurv.search.samplers import brackets
from raysurv.study.schema import Study

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

MOST_EPOCHS = 150


def running_cox(risk, time, event):
    """Breslow's loss for rows in risk order, without regard to ties, as pycox has it."""
    event = torch.as_tensor(event, device=risk.device)
    return ((risk.logcumsumexp(0) - risk) * event).sum() / event.sum().clamp(min=1)


def seconds(work, device):
    """The better of two, so that neither side pays for a first call."""
    clock, times = time.perf_counter if device == "cuda" else time.process_time, []
    for _ in range(2):
        began = clock()
        work()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(clock() - began)
    return min(times)


def plain_fit(stage, member, weights, device, cox=running_cox):
    """Returns the trained twin."""
    import plain

    rows = member.train
    order = risk_order(rows.time, rows.event)
    ordered = Rows(
        {}, rows.time[order], rows.event[order], {name: has[order] for name, has in rows.present.items()}
    )
    blocks = {name: torch.tensor(block.T[order], device=device) for name, block in rows.blocks.items()}
    twin = plain.TWINS[type(stage).__name__](weights, stage, rows.layout).to(device)
    twin.cox = cox
    plain.train(twin, stage, blocks, ordered, member.seed, fused=True)
    return twin


def first_fits(plan, arm):
    """For each stage of the arm, the fits that a default search begins with."""
    folds, spec = plan.splits.training[0].inner, plan.study.search
    depth = len(arm.recipe(arm.typical).stages)
    for stages, space, trials in (
        (depth - 1, arm.pretrain_space, spec.pretrain_trials),
        (depth, arm.space, spec.trials),
    ):
        recipes = [
            arm.recipe(arm.typical | config).first(stages)
            for config in next(brackets("sobol", space, trials, 0))
        ]
        if stages:
            yield [Fit(fold, recipe) for recipe in recipes for fold in folds]


def main():
    from inline import Inline

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda path: Path(path).resolve())
    parser.add_argument("stages", nargs="*")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    device = arguments.device
    prepare_process()
    cohort = {
        "root": str(arguments.data / "cohorts/tcga-kirc"),
        "clinical": "clinical.csv",
        "time_unit": "months",
        "covariates": ["age", "sex", "race", "stage", "grade"],
        "omics": {"genes": "mrna.parquet", "mirna": "mirna.parquet"},
        "gene_sets": str(arguments.data / "annotation/ReactomePathways.gmt"),
    }
    models = [name for name, kind in MODELS.items() if issubclass(kind, NeuralStage)]
    plan = make_plan(Study.model_validate({"cohort": cohort, "models": models, "search": {"max_epochs": 2}}))
    print("| stage | plain PyTorch, ms a step | alone | in a pack | members |\n|---|---|---|---|---|")
    with TemporaryDirectory() as folder:
        run, seen = Inline(plan, folder, CPU_CACHE if device == "cpu" else 2e10, device=device), set()
        for fits in (fits for arm in plan.arms[: len(models)] for fits in first_fits(plan, arm)):
            kind = type(fits[0].stage)
            if kind not in seen and kind.__name__ in (arguments.stages or [kind.__name__]):
                compare(run, max(run.packer.packs(fits), key=len), device)
            seen.add(kind)


def compare(run, pack, device):
    made = {
        (fit.fold, fit.parent): run.runner._member(fit)
        for fit in {(f.fold, f.parent): f for f in pack}.values()
    }
    members, steps = [made[fit.fold, fit.parent] for fit in pack], run.packer.footprint(pack[0]).steps
    epochs = min(type(pack[0].stage)().epochs, MOST_EPOCHS)
    stages = [replace(fit.stage, epochs=epochs) for fit in pack]
    stage, alone = stages[0], replace(members[0], valid=None)
    weights = stage.fit([replace(stage, lr=1e-12)], Pack([alone], 0, 1))[0].weights
    peer = seconds(lambda: plain_fit(stage, alone, weights, device), device)
    single = seconds(lambda: stage.fit([stage], Pack([alone], 0, epochs, device=device)), device)
    packed = seconds(
        lambda: stage.fit(stages, Pack(members, 0, epochs, want_weights=False, device=device)), device
    )
    name = getattr(stage, "name", type(stage).__name__)
    ratios = f"{peer / single:.1f}× | {peer * len(pack) / packed:.1f}×"
    print(f"| `{name}` | {1000 * peer / epochs / steps:.2f} | {ratios} | {len(pack)} |", flush=True)


if __name__ == "__main__":
    main()
