"""An explanation's tasks on Ray Data: one pipeline for the study, with an actor on each worker."""

import warnings
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import ray.data
from ray.exceptions import RayActorError

from raysurv.cluster import Placement, Shared
from raysurv.errors import UserError
from raysurv.explain.tasks import Inputs, Task, Worker
from raysurv.fitting.runner import prepare_process


class _Actor:
    def __init__(self, shared: Shared[tuple[Inputs, Sequence[Task]]], device: str) -> None:
        prepare_process()
        inputs, self.tasks = shared.get()
        self.worker = Worker(inputs, device)

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, list]:
        """Results go to the run folder; only a task's number, and any refusal, come back."""
        (number,) = batch["item"].tolist()
        try:
            self.worker.run(self.tasks[number])
        except UserError as error:
            return {"number": [number], "refusal": [str(error)]}
        return {"number": [number], "refusal": [""]}


def run_tasks(
    tasks: Sequence[Task], inputs: Inputs, placement: Placement, done: Callable[[Task], None]
) -> None:
    """If a worker dies, the tasks that are left are tried twice more. Ray Data itself would retry for ever."""
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.target_min_block_size = 0
    left = dict.fromkeys(tasks)
    for retries in (2, 1, 0):
        try:
            for task in _finished(list(left), inputs, placement):
                del left[task]
                done(task)
            return
        except RayActorError:
            if not retries:
                raise


def _finished(tasks: Sequence[Task], inputs: Inputs, placement: Placement) -> Iterator[Task]:
    numbers = ray.data.from_items(list(range(len(tasks))), override_num_blocks=len(tasks))
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # max_restarts has no other way in
    finished = numbers.map_batches(
        _Actor,
        batch_size=1,
        fn_constructor_args=(Shared((inputs, tasks)), placement.device),
        compute=ray.data.ActorPoolStrategy(
            size=min(placement.workers, len(tasks)), max_tasks_in_flight_per_actor=2
        ),
        num_cpus=1,
        num_gpus=placement.resources.get("GPU", 0),
        max_restarts=0,
    )
    for row in finished.iter_rows():
        if row["refusal"]:
            raise UserError(row["refusal"])
        yield tasks[row["number"]]
