"""What one of Tune's workers is given, and does."""

from dataclasses import dataclass, replace
from functools import cached_property
from traceback import format_exc
from typing import Any

from ray import tune

from raysurv.cluster.pool import Lane
from raysurv.cluster.shipping import ImportPath, Mark, Shared
from raysurv.cohort.cohort import Cohort
from raysurv.errors import UserError
from raysurv.fitting.fit import Fit, Result
from raysurv.fitting.runner import Runner


@dataclass(repr=False, eq=False)
class Parcel:
    """Carries packs in a trial's config and results back, which Tune would otherwise copy, flatten and print."""

    path: ImportPath
    lane: Lane
    packs: list[list[Fit]]
    results: list[dict[str, Result]]
    error: Exception | None = None
    started: bool = False

    def __deepcopy__(self, memo: dict) -> "Parcel":
        return self


class PackTrial(tune.Trainable):
    @classmethod
    def default_resource_request(cls, config: dict) -> tune.PlacementGroupFactory:
        return request_for(config["parcel"].lane)

    def setup(self, config: dict, cohort: Shared[Cohort], mark: Mark, seed: int) -> None:  # type: ignore[override]
        self.cohort, self.mark, self.seed = cohort, mark, seed

    @cached_property
    def runner(self) -> Runner:
        return self.config["parcel"].lane.runner(self.cohort, self.mark, self.seed)

    def reset_config(self, new_config: dict) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        """An error goes back as a result. It would only come again, unlike the death of a worker."""
        parcel = self.config["parcel"]
        answer = replace(parcel, packs=[])
        try:
            answer.results = [self.runner.cache.record(pack, self.runner.run(pack)) for pack in parcel.packs]
        except UserError as error:
            answer.error = error
        except Exception:
            answer.error = RuntimeError(f"A pack failed.\n{format_exc()}")
        return {"done": True, "parcel": answer}


def request_for(lane: Lane) -> tune.PlacementGroupFactory:
    return tune.PlacementGroupFactory([lane.resources])
