"""The refits on Ray Train: one trainer for the study, with the refits shared among its workers."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any
from uuid import uuid4

import ray.train
from ray.train.backend import BackendConfig
from ray.train.torch import TorchTrainer
from ray.train.v2._internal.exceptions import WorkerHealthCheckFailedError
from ray.train.v2.api.config import FailureConfig

from raysurv.cluster.pool import Lane, Pool
from raysurv.cluster.setbacks import Setbacks
from raysurv.cluster.shipping import Mark, Shared
from raysurv.cohort.cohort import Cohort
from raysurv.errors import UserError
from raysurv.fitting.packs import Packer
from raysurv.refit.refits import Refit, refit_together, share_out
from raysurv.refit.scaling import FreeWorkers


class _Trainer(TorchTrainer):
    """Without the helper actors that refits do not need, each of which takes a second or more to start."""

    controller: Any = None
    train_run_context: Any
    scaling_config: Any
    unneeded: tuple[str, ...] = ()

    def forgo_process_group(self) -> None:
        """Workers share no gradients, and torch's process group would listen on every interface."""
        self.backend_config = BackendConfig()
        self.train_run_context = replace(self.train_run_context, backend_config=self.backend_config)

    def _create_default_callbacks(self) -> list:
        callbacks = super()._create_default_callbacks()  # type: ignore[misc]
        return [c for c in callbacks if type(c).__name__ not in ("DatasetsCallback", *self.unneeded)]

    def _initialize_and_run_controller(self, **parts: Any) -> Any:
        parts["scaling_policy"] = FreeWorkers(self.scaling_config)
        return super()._initialize_and_run_controller(**parts)  # type: ignore[misc]

    def _register_sigint_handler(self, controller: Any) -> None:
        """Train's own handler of Ctrl-C would exit with status 0."""
        self.controller = controller


def _work(cohort: Shared[Cohort], mark: Mark, shares: list[list[Refit]], lane: Lane, seed: int) -> None:
    runner = lane.runner(cohort, mark, seed)
    packer = Packer(runner.workspace.cohort, lane.capacity)
    share = shares[ray.train.get_context().get_world_rank()]
    for together in [share] if lane.gpu else [[refit] for refit in share]:
        refit_together(together, runner, packer, mark.folder / "models")
    ray.train.report({"refits": len(share)})  # a barrier, so only once: the workers' loads differ


def run_refits(refits: Sequence[Refit], pool: Pool, seed: int, watch: Callable[[int], None]) -> None:
    """Networks first, if they have GPUs. `watch` is told a few times a second how many workers there are.

    When a worker or its node dies, what is left is shared among the workers that there are then.
    """
    models = pool.mark.folder / "models"
    for lane in filter(None, (pool.gpu, pool.cpu)):
        left = [refit for refit in refits if pool.lane(refit.gpu) == lane]
        setbacks = Setbacks(len(left))
        while left:
            shares = share_out(left, pool.free(lane), Packer(pool.cohort.get(), lane.capacity))
            try:
                _train(shares, lane, pool, seed, watch)
                break
            except ray.train.TrainingFailedError as error:
                for cause in getattr(error, "worker_failures", {}).values():
                    if not isinstance(cause, WorkerHealthCheckFailedError):
                        raise cause if isinstance(cause, UserError) else error from None
                left = [refit for refit in left if not refit.ended(models)]
                if setbacks.too_many(len(left)):
                    raise left[0].fit.kills_workers() from error


def _train(
    shares: list[list[Refit]], lane: Lane, pool: Pool, seed: int, watch: Callable[[int], None]
) -> None:
    ended, job = Event(), (pool.cohort, pool.mark, shares, lane, seed)

    def keep_watch() -> None:
        while not ended.wait(0.25):
            watch(len(shares))
        watch(0)

    # Stages are saved to the run folder, so Train's own files are never read.
    with TemporaryDirectory(prefix="raysurv-") as scratch, ThreadPoolExecutor(1) as thread:
        trainer = _Trainer(
            lambda: _work(*job),  # unlike a config, it is not opened by the controller, which is spared torch
            scaling_config=ray.train.ScalingConfig(
                num_workers=len(shares), use_gpu=bool(lane.gpu), resources_per_worker=lane.resources
            ),
            run_config=ray.train.RunConfig(
                name=f"train-{uuid4().hex}",
                storage_path=scratch,
                failure_config=FailureConfig(max_failures=0, controller_failure_limit=0),
            ),
        )
        trainer.forgo_process_group()
        if pool.own:  # the whole of Ray ends with this command
            trainer.unneeded = ("PlacementGroupCleanerCallback",)
        watching = thread.submit(keep_watch)
        try:
            trainer.fit()
        except KeyboardInterrupt:
            if trainer.controller:
                ray.kill(trainer.controller)
            raise
        finally:
            ended.set()
        watching.result()
