"""The refits on Ray Train: one trainer for the study, with the refits shared among its workers."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from uuid import uuid4

import ray.train
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer

from raysurv.cluster import Placement, Shared
from raysurv.errors import UserError
from raysurv.fitting.packs import Packer
from raysurv.fitting.runner import Runner, Workspace, prepare_process
from raysurv.refit.refits import Refit, refit_together, share_out
from raysurv.store.folder import Folder

_REFUSAL = "refused.txt"


class _NoProcessGroup(TorchConfig):
    """Workers share no gradients, and torch's process group would listen on every interface."""

    @property
    def backend_cls(self) -> type[Backend]:
        return Backend


class _Trainer(TorchTrainer):
    """Without the actor that hands out Ray Data shards, which takes a second to start and would get none."""

    def _create_default_callbacks(self) -> list:
        callbacks = super()._create_default_callbacks()  # type: ignore[misc]
        return [c for c in callbacks if type(c).__name__ != "DatasetsCallback"]


def _work(config: dict) -> None:
    prepare_process()
    workspace, models = config["workspace"].get(), config["models"]
    runner, packer = Runner(workspace), Packer(workspace.cohort, config["capacity"])
    share = config["shares"][ray.train.get_context().get_world_rank()]
    share = [refit for refit in share if not refit.ended(models)]  # a restarted worker carries on
    try:
        for together in [share] if share and workspace.device == "cuda" else [[refit] for refit in share]:
            refit_together(together, runner, packer, models)
    except UserError as error:
        workspace.cache.folder.write(_REFUSAL, str(error).encode())
    ray.train.report({"refits": len(share)})  # a barrier, so only once: the workers' loads differ


def run_refits(
    refits: Sequence[Refit],
    shared: Shared[Workspace],
    models: Folder,
    placement: Placement,
    packer: Packer,
    watch: Callable[[], None],
) -> None:
    """Calls `watch` a few times a second until all refits have ended."""
    shares, cache = share_out(refits, placement.workers, packer), shared.get().cache.folder
    cache.remove(_REFUSAL)
    trainer = _Trainer(
        _work,
        train_loop_config={
            "workspace": shared,
            "models": models,
            "shares": shares,
            "capacity": placement.capacity,
        },
        torch_config=_NoProcessGroup(),
        scaling_config=ray.train.ScalingConfig(
            num_workers=len(shares),
            use_gpu=placement.device == "cuda",
            resources_per_worker=placement.resources,
        ),
        run_config=ray.train.RunConfig(
            name=f"train-{uuid4().hex}",
            storage_path=cache.path,
            storage_filesystem=cache.filesystem,
            failure_config=ray.train.FailureConfig(max_failures=2),
        ),
    )
    # Off the main thread, Train leaves Ctrl-C alone; its own handler would exit with status 0.
    fitting = ThreadPoolExecutor(1).submit(trainer.fit)
    while wait([fitting], timeout=0.25).not_done:
        watch()
    fitting.result()
    watch()
    if cache.exists(_REFUSAL):
        raise UserError(cache.read(_REFUSAL).decode())
