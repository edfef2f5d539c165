"""The refits on Ray Train: one trainer for the study, with the refits shared among its workers."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any
from uuid import uuid4

import ray.train
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer
from ray.train.v2._internal.exceptions import WorkerHealthCheckFailedError
from ray.train.v2.api.config import FailureConfig

from raysurv.cluster.pool import Lane, Pool
from raysurv.cluster.shipping import Shared
from raysurv.errors import UserError
from raysurv.fitting.cache import Cache
from raysurv.fitting.packs import Packer
from raysurv.fitting.runner import Runner, Workspace, prepare_process
from raysurv.refit.refits import Refit, refit_together, share_out

_MOST_FAILURES = 4  # in a row, with no refit finished between them


class _NoProcessGroup(TorchConfig):
    """Workers share no gradients, and torch's process group would listen on every interface."""

    @property
    def backend_cls(self) -> type[Backend]:
        return Backend


class _Trainer(TorchTrainer):
    controller: Any = None

    def _create_default_callbacks(self) -> list:
        """Without the actor that hands out Ray Data shards, which takes a second to start and would get none."""
        callbacks = super()._create_default_callbacks()  # type: ignore[misc]
        return [c for c in callbacks if type(c).__name__ != "DatasetsCallback"]

    def _register_sigint_handler(self, controller: Any) -> None:
        """Train's own handler of Ctrl-C would exit with status 0."""
        self.controller = controller


def _work(config: dict) -> None:
    prepare_process()
    lane, mark, cohort = config["lane"], config["mark"], config["cohort"].get()
    mark.require()
    runner = Runner(Workspace(cohort, Cache(mark.folder / "cache"), config["seed"], lane.device))
    share = config["shares"].get()[ray.train.get_context().get_world_rank()]
    for together in [share] if lane.gpu else [[refit] for refit in share]:
        refit_together(together, runner, Packer(cohort, lane.capacity), mark.folder / "models")
    ray.train.report({"refits": len(share)})  # a barrier, so only once: the workers' loads differ


def run_refits(refits: Sequence[Refit], pool: Pool, seed: int, watch: Callable[[int], None]) -> None:
    """Networks first, if they have GPUs. `watch` is told a few times a second how many workers there are.

    When a worker or its node dies, what is left is shared among the workers that there are then.
    """
    models = pool.mark.folder / "models"
    for lane in filter(None, (pool.gpu, pool.cpu)):
        left, failures = [refit for refit in refits if pool.lane(refit.gpu) == lane], 0
        while left:
            shares = share_out(left, pool.free(lane), Packer(pool.cohort.get(), lane.capacity))
            try:
                _train(shares, lane, pool, seed, watch)
                break
            except ray.train.TrainingFailedError as error:
                for cause in getattr(error, "worker_failures", {}).values():
                    if not isinstance(cause, WorkerHealthCheckFailedError):
                        raise cause if isinstance(cause, UserError) else error from None
                before, left = len(left), [refit for refit in left if not refit.ended(models)]
                if (failures := 1 + failures * (len(left) == before)) == _MOST_FAILURES:
                    raise left[0].fit.kills_workers() from error


def _train(
    shares: list[list[Refit]], lane: Lane, pool: Pool, seed: int, watch: Callable[[int], None]
) -> None:
    ended = Event()

    def keep_watch() -> None:
        while not ended.wait(0.25):
            watch(len(shares))
        watch(0)

    # Stages are saved to the run folder, so Train's own files are never read.
    with TemporaryDirectory(prefix="raysurv-") as scratch, ThreadPoolExecutor(1) as thread:
        trainer = _Trainer(
            _work,
            train_loop_config={
                "cohort": pool.cohort,
                "mark": pool.mark,
                "shares": Shared(shares),
                "lane": lane,
                "seed": seed,
            },
            torch_config=_NoProcessGroup(),
            scaling_config=ray.train.ScalingConfig(
                num_workers=len(shares), use_gpu=bool(lane.gpu), resources_per_worker=lane.resources
            ),
            run_config=ray.train.RunConfig(
                name=f"train-{uuid4().hex}",
                storage_path=scratch,
                failure_config=FailureConfig(max_failures=0, controller_failure_limit=0),
            ),
        )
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
