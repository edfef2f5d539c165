"""A study's searches, in rounds. Each round takes every search to a number of trials, as a new bracket.

There is one round, unless `trials` was raised or time is limited. A search is saved after each.
"""

from collections import deque
from collections.abc import Callable, Sequence
from math import inf
from time import monotonic

from raysurv.fitting.cache import Cache, Finished
from raysurv.fitting.fit import Fit
from raysurv.nn.loop import Curve
from raysurv.search.arms import Arm
from raysurv.search.dispatch import Dispatcher, Packing
from raysurv.search.samplers import count
from raysurv.search.selection import Asking, Search
from raysurv.search.trials import Selection, Trial
from raysurv.splits.folds import TrainingSet
from raysurv.store.run_folder import RunFolder, search_file
from raysurv.study.schema import Study

Pair = tuple[Arm, TrainingSet]

_GROWTH = 4  # from one round to the next, under a time limit


class Rounds:
    """pairs: the searches. show: as for `Search`, with the arm and split first. The clock starts here."""

    def __init__(
        self,
        study: Study,
        pairs: Sequence[Pair],
        run: RunFolder,
        show: Callable[[Arm, int, Trial, Curve], None],
    ) -> None:
        self.study, self.pairs, self.run, self.show = study, pairs, run, show
        self.cache, spec, minutes = Cache(run.folder / "cache"), study.search, study.resources.minutes
        self.deadline = monotonic() + 60 * minutes if minutes else inf
        if run.record.get("cut_short"):  # the time ran out before the run was interrupted
            self.deadline = -inf
        sizes = {*run.record.get("earlier_trials", ()), spec.goal}
        self.tried = {
            (arm.name, training.split): self._tried(search_file(arm.name, training.split), min(sizes))
            for arm, training in pairs
        }
        if minutes:
            most = max((count(spec.sampler, arm.space, spec.trials) for arm, _ in pairs), default=0)
            sizes |= {_GROWTH**i for i in range(most.bit_length()) if _GROWTH**i < most}
        self.sizes = deque(sorted(sizes))

    @property
    def unfinished(self) -> list[Pair]:
        spec = self.study.search
        return [
            (arm, training)
            for arm, training in self.pairs
            if self.tried[arm.name, training.split] < count(spec.sampler, arm.space, spec.trials)
        ]

    def begin(self, cpu: Packing, gpu: Packing | None, skipped: Callable[[list[Fit]], None]) -> None:
        self.results = Finished(self.cache)
        self.dispatcher = Dispatcher([], self.results, cpu, gpu, skipped)

    @property
    def finished(self) -> bool:
        """Begins the next round if one has ended. Time runs out only once every search has something to show."""
        while not (monotonic() > self.deadline and all(self.tried.values())):
            if not self.dispatcher.finished:
                return False
            if not self.sizes:
                break
            size = self.sizes.popleft()
            for arm, training in self.unfinished:
                if self.tried[arm.name, training.split] < size:
                    self.dispatcher.packing(arm.defaults.gpu).searches.append(
                        self._search(arm, training, size)
                    )
        return True

    def _tried(self, file: str, default: int) -> int:
        return self.run.folder.read_json(file).get("tried", default) if self.run.folder.exists(file) else 0

    def _search(self, arm: Arm, training: TrainingSet, size: int) -> Asking[None]:
        study, folder, key = self.study, self.run.folder, (arm.name, training.split)
        earlier = Selection.from_json(folder.read_json(search_file(*key))) if self.tried[key] else None
        chosen = yield from Search(
            arm,
            training,
            study.search,
            study.seed,
            self.results,
            self.cache.release,
            lambda trial, curve: self.show(arm, training.split, trial, curve),
        ).run(size, earlier)
        if not earlier or (earlier.config, earlier.epochs) != (chosen.config, chosen.epochs):
            self.run.remove_model(*key)
        folder.write_json(
            search_file(*key), vars(chosen) | {"trials": list(map(vars, chosen.trials)), "tried": size}
        )
        self.tried[key] = size
