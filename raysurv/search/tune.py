"""The search on Ray Tune. A trial is a pack at one rung, or several packs if they are short."""

import gc
from collections import Counter
from collections.abc import Callable
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any

from ray import tune
from ray.exceptions import RayError
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from raysurv.cluster.pool import Lane, Pool, waiting
from raysurv.cluster.shipping import ImportPath
from raysurv.errors import UserError
from raysurv.fitting.fit import Fit, Result
from raysurv.fitting.packs import halves
from raysurv.search.pack_trial import PackTrial, Parcel, request_for
from raysurv.search.rounds import Rounds

_TRIAL_WORK = 0.1  # seconds for each worker: Tune spends up to a third of that on starting a trial
_MOST_TRIALS = 5000  # of one experiment, as Tune keeps them all in memory
_KEEP_IDLE = 30  # seconds that a kind of worker is kept without work, since starting one takes several
_MOST_DEATHS = 4


class _PackSearcher(Searcher):
    """Promotion is the dispatcher's business: Tune's own schedulers see only whole trials."""

    def __init__(self, rounds: Rounds, pool: Pool, done: Callable[[list[Fit], int], None]) -> None:
        super().__init__()
        self.rounds, self.dispatcher, self.pool, self.done = rounds, rounds.dispatcher, pool, done
        self.lanes = list(filter(None, (pool.gpu, pool.cpu)))
        self.running: dict[str, Parcel] = {}
        self.asked: Counter[Lane] = Counter()
        self.deaths: Counter[str] = Counter()
        self.failure: Exception | None = None
        self.trials = self.busy = self.stillborn = self.most_asked = 0

    def __getstate__(self) -> dict:
        return {}  # Tune pickles its searcher to restore it; raysurv resumes from the run folder instead

    def suggest(self, trial_id: str) -> Any:
        self.require_no_failure()
        if self.trials >= _MOST_TRIALS or self.rounds.finished:
            return Searcher.FINISHED
        for lane in self.lanes:
            if self.asked[lane] < self.pool.wanted(lane) and (packs := self._packs(lane)):
                self.running[trial_id] = Parcel(ImportPath(), lane, packs, [])
                self.asked[lane] += 1
                self.trials, self.most_asked = self.trials + 1, max(self.most_asked, len(self.running))
                return {"parcel": self.running[trial_id]}
        return None

    def _packs(self, lane: Lane) -> list[list[Fit]]:
        """One pack, and more while they are short and every other worker has one waiting."""
        gpu, workers = bool(lane.gpu), max(self.pool.slots(lane), 1)
        packing, packs, work = self.dispatcher.packing(gpu), [], 0.0
        packing.ahead = 3 * workers
        while pack := self.dispatcher.next_pack(gpu, idle=self.pool.wanted(lane) - self.asked[lane]):
            packs.append(pack)
            work += packing.packer.work(pack)
            if gpu or work > _TRIAL_WORK * workers or len(packing.packs) < workers:
                break
        return packs

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        parcel = self.running.pop(trial_id)
        self.asked[parcel.lane] -= 1
        try:
            self._recover(parcel) if error or not result else self._accept(parcel, result["parcel"])
        except Exception as failure:  # Tune would take it for the trial's, and go on
            self.failure = self.failure or failure
        parcel.packs = []  # Tune keeps every trial's config and result to the end

    def require_no_failure(self) -> None:
        if self.failure:
            raise self.failure

    def _accept(self, parcel: Parcel, answer: Parcel) -> None:
        if answer.error:
            raise answer.error
        for pack, results in zip(parcel.packs, answer.results, strict=True):
            self._finish(pack, results)
        self.stillborn, answer.results = 0, []

    def _finish(self, pack: list[Fit], results: dict[str, Result]) -> None:
        self.done(pack, self.busy)
        self.dispatcher.finish(results)

    def _recover(self, parcel: Parcel) -> None:
        """After a worker's death. A pack that it happens to twice may be the cause, by its memory, and is halved."""
        left = []
        for pack in parcel.packs:
            if results := self.rounds.cache.recorded(pack):
                self._finish(pack, results)
            else:
                left.append(pack)
        if not parcel.started:  # the worker never came up, or had died while idle
            self.stillborn += 1
            if self.stillborn > _MOST_DEATHS * (self.most_asked + 1):
                raise UserError("Ray's workers die as they start. Their logs on the nodes say why.")
        elif left:
            pack, key = left[0], left[0][0].key
            self.deaths[key] += 1
            if self.deaths[key] > 1 and len(pack) > 1:
                left[:1], self.deaths[key] = halves(pack), 1
            elif self.deaths[key] >= _MOST_DEATHS:
                raise pack[0].kills_workers()
        self.dispatcher.packing(bool(parcel.lane.gpu)).packs.extendleft(reversed(left))


class _Keeper(FIFOScheduler):
    """Is called at each of Tune's steps. Keeps idle workers for the next rung, and ends a wait that is too long."""

    def __init__(self, searcher: _PackSearcher) -> None:
        super().__init__()
        self.searcher, self.pool = searcher, searcher.pool
        self.controller: Any = None
        self.kept: Counter[Lane] = Counter()
        self.needed, self.served = (dict.fromkeys(searcher.lanes, monotonic()) for _ in range(2))
        self.told: set[Lane] = set()

    def __getstate__(self) -> dict:
        return {}

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        self.controller = controller = tune_controller._tune_controller
        now, searcher = monotonic(), self.searcher
        searcher.busy = len(controller._running_trials)
        for lane in searcher.lanes:
            if searcher.asked[lane]:
                self.needed[lane] = now
            keep = self.pool.slots(lane) if now - self.needed[lane] < _KEEP_IDLE else 0
            controller._actor_cache.increase_max(request_for(lane), keep - self.kept[lane])
            self.kept[lane] = keep
            if not searcher.asked[lane] or any(_lane(trial) == lane for trial in controller._running_trials):
                self.served[lane] = now
                self.told.discard(lane)
            elif now - self.served[lane] > 60 * self.pool.asked.wait:
                raise self.pool.waited_too_long(lane)
            elif now - self.served[lane] > _KEEP_IDLE and lane not in self.told:
                self.told.add(lane)
                self.pool.say(waiting(lane, self.pool.asked))
        return next(iter(controller._pending_trials), None)


class _Starts(tune.Callback):
    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        trial.config["parcel"].started = True


def _lane(trial: Trial) -> Lane:
    return trial.config["parcel"].lane


def run_packs(rounds: Rounds, pool: Pool, done: Callable[[list[Fit], int], None]) -> None:
    """Runs until the rounds have ended. `done` is told of each finished pack, and of how many workers are busy."""
    searcher = _PackSearcher(rounds, pool, done)
    trainable = tune.with_parameters(PackTrial, cohort=pool.cohort, mark=pool.mark, seed=rounds.study.seed)
    while not rounds.finished:
        searcher.trials, keeper = 0, _Keeper(searcher)
        with TemporaryDirectory(prefix="raysurv-") as scratch:  # Tune's own files are never read
            try:
                tune.run(
                    trainable,
                    search_alg=searcher,
                    scheduler=keeper,
                    callbacks=[_Starts()],
                    num_samples=-1,
                    reuse_actors=True,
                    storage_path=scratch,
                    trial_dirname_creator=lambda trial: trial.trial_id,
                    raise_on_failed_trial=False,
                    verbose=0,
                )
            except RuntimeError as error:
                # Tune gives up when Ray ends a worker for its node's lack of memory.
                if not isinstance(error.__cause__, RayError):
                    raise
                for trial_id in list(searcher.running):
                    searcher.on_trial_complete(trial_id, error=True)
            finally:
                if keeper.controller:  # Tune leaves its workers running after Ctrl-C
                    keeper.controller._actor_manager.cleanup()
        searcher.require_no_failure()
        gc.collect()
