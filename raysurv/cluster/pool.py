"""The workers that a run may use: which kinds there are, how many of each just now, and the wait for them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from time import monotonic, sleep
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError, TaskUnschedulableError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raysurv.cluster.autoscaler import Scaling, scaling
from raysurv.cluster.shipping import Mark, Shared
from raysurv.cohort.cohort import Cohort
from raysurv.errors import UserError
from raysurv.fitting.cache import Cache
from raysurv.fitting.packs import CPU_CACHE
from raysurv.fitting.runner import Runner, Workspace, prepare_process
from raysurv.study.schema import Resources

_GPU_SHARE = 0.25  # of a worker's part of the card, for one pack: footprints are estimates
_ANSWER = 15  # seconds in which an autoscaler that can meet a request begins to: it looks every five


@dataclass(frozen=True)
class Lane:
    """One kind of worker. gpu: its share of a card. capacity: the bytes that one pack may use."""

    device: str = "cpu"
    gpu: float = 0
    capacity: float = CPU_CACHE

    @property
    def resources(self) -> dict[str, float]:
        """A GPU's worker asks for no CPU, so that baselines can never keep it waiting. `slots` leaves it one."""
        return {"CPU": 0, "GPU": self.gpu} if self.gpu else {"CPU": 1, "GPU": 0}

    def runner(self, cohort: Shared[Cohort], mark: Mark, seed: int) -> Runner:
        """On such a worker."""
        prepare_process()
        mark.require()
        return Runner(Workspace(cohort.get(), Cache(mark.folder / "cache"), seed, self.device))

    def __str__(self) -> str:
        return "GPU" if self.gpu else "CPU"


class Pool:
    """Networks go to the lane `gpu`, if there is one, and all else to `cpu`. own: whether this command started Ray."""

    def __init__(
        self, asked: Resources, mark: Mark, cohort: Cohort, say: Callable[[str], None], *, own: bool
    ) -> None:
        self.own = own
        self.asked, self.mark, self.cohort, self.say = asked, mark, Shared(cohort), say
        self.cpu = Lane()
        self.gpu: Lane | None = None
        self._nodes = lru_cache(1)(lambda second: [node for node in ray.nodes() if node["Alive"]])
        self._scaling = lru_cache(1)(lambda period: scaling())

    @property
    def nodes(self) -> list[dict[str, Any]]:
        return self._nodes(int(monotonic()))

    @property
    def can_grow(self) -> bool:
        return not self.own and self._scaling(int(monotonic() / _ANSWER)) is not Scaling.ABSENT

    def lane(self, gpu: bool) -> Lane:
        return self.gpu if gpu and self.gpu else self.cpu

    def slots(self, lane: Lane) -> int:
        """How many such workers the nodes that are up can hold, up to `resources.workers`."""
        share = lane.gpu or (self.gpu.gpu if self.gpu else 0)
        cpus = [int(node["Resources"].get("CPU", 0)) for node in self.nodes]
        cards = [int(node["Resources"].get("GPU", 0)) for node in self.nodes]
        feeders = sum(
            min(n * int(1 / share), max(n, own)) for n, own in zip(cards, cpus, strict=True) if share
        )
        count = feeders if lane.gpu else max(sum(cpus) - feeders, min(sum(cpus), 1))
        return min(count, self.asked.workers or count)

    def wanted(self, lane: Lane) -> int:
        """How many to ask Ray for. An autoscaler adds nodes only for requests that wait."""
        count = 2 * self.slots(lane) + 1 if self.can_grow else max(self.slots(lane), 1)
        return min(count, self.asked.workers or count)

    def free(self, lane: Lane) -> int:
        """How many could start together now. Waits until one can."""

        def count() -> int:
            return min(int(ray.available_resources().get(str(lane), 0) / (lane.gpu or 1)), self.slots(lane))

        began = monotonic()
        while count() < self.slots(lane) and monotonic() - began < 2:  # the last phase's workers are leaving
            sleep(0.02)
        if not count():
            self._run_on(lane, int, patient=True)
        return max(count(), 1)

    def waited_too_long(self, lane: Lane) -> UserError:
        return UserError(
            f"No {lane} of the cluster came free in {self.asked.wait:g} minutes. Add a node or raise resources.wait"
            f"{', or set resources.device to cpu' if lane.gpu else ''}. The same command resumes the run."
        )

    def require_shared_folder(self) -> None:
        """Of the nodes that are up. Workers check it again, for nodes that join later."""
        own, look = ray.get_runtime_context().get_node_id(), ray.remote(num_cpus=0)(_require)
        others = [
            n["NodeID"] for n in self.nodes if n["NodeID"] != own and {"CPU", "GPU"} & n["Resources"].keys()
        ]
        for answer in [
            look.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=True)).remote(
                self.mark
            )
            for node in others
        ]:
            try:
                ray.get(answer, timeout=60 * self.asked.wait)
            except RayTaskError as error:
                if isinstance(error.cause, UserError):
                    raise error.cause from None
                raise UserError(
                    f"A node cannot run raysurv ({str(error.cause).strip().splitlines()[-1]}). Install it on every "
                    "node, or use `raysurv submit`, which ships it."
                ) from None
            except RayError:
                continue  # it has just gone

    def find_cpus(self) -> None:
        if not self.slots(self.cpu) and self._run_on(self.cpu, int) is None:
            raise UserError(
                "The Ray cluster offers no CPU. Add a worker node, or start the head with --num-cpus."
            )

    def find_gpus(self) -> None:
        """Under `auto`, the CPUs serve where no GPU can be had."""
        lane = Lane("cuda", self.asked.gpu)
        try:
            if (card := self._run_on(lane, usable_card)) is not None and not card:
                raise UserError(
                    "The cluster has a GPU, but torch there cannot use it. Install a CUDA build of torch on its "
                    "nodes, or set resources.device to cpu."
                )
        except UserError as error:
            if self.asked.device == "cuda":
                raise
            return self.say(f"Note: networks train on CPUs. {str(error).partition('. ')[0]}.")
        if card:
            self.gpu = replace(lane, device=card[0], capacity=_GPU_SHARE * lane.gpu * card[1])
        elif self.asked.device == "cuda":
            raise UserError(
                "resources.device is cuda, but Ray has no GPU and can start none. Set it to cpu or auto."
            )

    def _run_on(self, lane: Lane, job: Callable[[], Any], *, patient: bool = False) -> Any:
        """What `job` returns on such a worker; None, unless `patient`, if there is none and none is coming."""
        # Before a run is refused, the nodes of a cluster that is only just starting get time to join.
        vital = not self.own and (not lane.gpu or self.asked.device == "cuda")
        if not (patient or vital or self.slots(lane) or self.can_grow):
            return None
        task = ray.remote(num_cpus=lane.resources["CPU"], num_gpus=lane.gpu, max_retries=-1)(lambda: job())
        answer = task.remote()
        began = hoped = monotonic()
        told = answered = False
        try:
            while monotonic() - began < 60 * self.asked.wait:
                if answered := bool(ray.wait([answer], timeout=0.5)[0]):
                    return ray.get(answer)
                if patient or self.slots(lane) or (now := scaling()) is Scaling.LAUNCHING:
                    hoped = monotonic()
                elif monotonic() - hoped > _ANSWER or (now is Scaling.ABSENT and not vital):
                    return None
                if not told and hoped - began > _ANSWER:
                    self.say(waiting(lane, self.asked))
                    told = True
        except TaskUnschedulableError:
            if not patient:
                return None
        finally:
            if not answered:  # cancelling a task that has just ended can crash Ray
                ray.cancel(answer)
        raise self.waited_too_long(lane)


def waiting(lane: Lane, asked: Resources) -> str:
    return f"Waiting for a {lane} of the cluster, for up to {asked.wait:g} minutes (resources.wait)."


def usable_card() -> tuple[str, int] | tuple[()]:
    """On a worker that holds a GPU: torch's name for it and its bytes, or nothing if torch cannot use it."""
    import torch

    return ("cuda", torch.cuda.mem_get_info()[1]) if torch.cuda.is_available() else ()


def _require(mark: Mark) -> None:
    mark.require()
