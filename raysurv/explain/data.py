"""An explanation's tasks on Ray Data: one pipeline for the study, with an actor on each worker."""

import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import ray.data
from ray.exceptions import RayError, RayTaskError

from raysurv.cluster.pool import Lane, Pool
from raysurv.cluster.setbacks import Setbacks
from raysurv.cluster.shipping import Mark, Shared
from raysurv.cohort.cohort import Cohort
from raysurv.errors import UserError
from raysurv.explain.tasks import Inputs, Task, Worker
from raysurv.fitting.fit import too_large
from raysurv.fitting.runner import prepare_process

_START = 300  # seconds for the actors to start, after which the nodes are counted again


class _Actor:
    def __init__(
        self, cohort: Shared[Cohort], rest: Shared[tuple[Inputs, Sequence[Task]]], mark: Mark, device: str
    ) -> None:
        prepare_process()
        inputs, self.tasks = rest.get()
        whole = replace(cohort.get(), gene_sets=inputs.cohort.gene_sets)
        self.worker, self.unchecked = Worker(replace(inputs, cohort=whole), device), [mark]

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, list]:
        """Results go to the run folder; only a task's number, and any refusal, come back."""
        (number,) = batch["item"].tolist()
        try:
            while self.unchecked:
                self.unchecked.pop().require()
            self.worker.run(self.tasks[number])
        except UserError as error:
            return {"number": [number], "refusal": [str(error)]}
        return {"number": [number], "refusal": [""]}


def run_tasks(
    tasks: Sequence[Task], networks: Collection[str], inputs: Inputs, pool: Pool, done: Callable[[Task], None]
) -> None:
    """networks: the arms whose tasks go to GPUs, if there are any.

    When a worker or its node dies, the tasks that are left start again. Ray Data itself would retry for ever.
    """
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.target_min_block_size, context.wait_for_min_actors_s = 0, _START
    for lane in filter(None, (pool.gpu, pool.cpu)):
        left = dict.fromkeys(task for task in tasks if pool.lane(task.subject in networks) == lane)
        setbacks = Setbacks(len(left))
        while left:
            try:
                for task in _finished(list(left), inputs, lane, pool):
                    del left[task]
                    done(task)
            except RayError as error:
                if isinstance(error, RayTaskError):
                    raise
                for task in [
                    task for task in left if (inputs.run / "explain" / task.folder).exists(inputs.file(task))
                ]:
                    del left[task]
                    done(task)
                if setbacks.too_many(len(left)):
                    raise too_large(
                        "Workers keep dying while they explain, most often for lack of memory"
                    ) from error


def _finished(tasks: Sequence[Task], inputs: Inputs, lane: Lane, pool: Pool) -> Iterator[Task]:
    now = min(pool.free(lane), len(tasks))
    most = min(pool.asked.workers or len(tasks), len(tasks)) if pool.can_grow else now
    # The nodes have the layers already.
    rest = Shared((replace(inputs, cohort=replace(inputs.cohort, layers={})), tasks))
    numbers = ray.data.from_items(list(range(len(tasks))), override_num_blocks=len(tasks))
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # max_restarts has no other way in
    finished = numbers.map_batches(
        _Actor,
        batch_size=1,
        fn_constructor_args=(pool.cohort, rest, pool.mark, lane.device),
        compute=ray.data.ActorPoolStrategy(min_size=now, max_size=most, max_tasks_in_flight_per_actor=2),
        num_cpus=lane.resources["CPU"],
        num_gpus=lane.gpu,
        max_restarts=0,
    )
    # Not `iter_rows`, whose threads outlive an error, and end the process if they call a Ray that is gone.
    bundles, _, executor = finished._execute_to_iterator()
    assert executor
    try:
        for block in (ray.get(reference) for bundle in bundles for reference in bundle.block_refs):
            for row in block.to_pylist():
                if row["refusal"]:
                    raise UserError(row["refusal"])
                yield tasks[row["number"]]
    finally:
        executor.shutdown(force=True)
