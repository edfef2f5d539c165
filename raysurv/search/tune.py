"""The search on Ray Tune. A trial is one pack at one rung."""

from collections.abc import Callable
from typing import Any

from ray import tune
from ray.tune.search import Searcher

from raysurv.cluster import ImportPath, Placement, Shared
from raysurv.errors import UserError
from raysurv.fitting.fit import Fit
from raysurv.fitting.runner import Runner, Workspace, prepare_process
from raysurv.search.dispatch import Dispatcher


class _Parcel:
    """Carries a pack in a trial's config, which Tune would otherwise copy, flatten and print."""

    def __init__(self, fits: list[Fit]) -> None:
        self.path, self.fits = ImportPath(), fits

    def __deepcopy__(self, memo: dict) -> "_Parcel":
        return self

    def __repr__(self) -> str:
        return "pack"


class _PackTrial(tune.Trainable):
    def setup(self, config: dict, shared: Shared[Workspace]) -> None:  # type: ignore[override]
        prepare_process()
        self.runner = Runner(shared.get())

    def reset_config(self, new_config: dict) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        fits = self.config["pack"].fits
        try:
            return {"done": True, "record": self.runner.cache.record(fits, self.runner.run(fits))}
        except UserError as error:
            return {"done": True, "refused": str(error)}


class _PackSearcher(Searcher):
    """Promotion is the dispatcher's business: Tune's own schedulers see only whole trials."""

    def __init__(
        self, dispatcher: Dispatcher, workspace: Workspace, done: Callable[[list[Fit]], None]
    ) -> None:
        super().__init__()
        self.dispatcher, self.cache, self.done = dispatcher, workspace.cache, done
        self.running: dict[str, _Parcel] = {}
        self.refused: str | None = None
        self.failed = False

    def __getstate__(self) -> dict:
        return {}  # Tune pickles its searcher to restore it; raysurv resumes from the run folder instead

    def suggest(self, trial_id: str) -> Any:
        if self.refused or self.failed or self.dispatcher.finished:
            return Searcher.FINISHED
        fits = self.dispatcher.next_pack()
        return fits and {"pack": self.running.setdefault(trial_id, _Parcel(fits))}

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        parcel = self.running.pop(trial_id)
        if error or not result:
            self.failed = True
        elif "refused" in result:
            self.refused = result["refused"]
        else:
            self.done(parcel.fits)
            self.dispatcher.finish(self.cache.results(result["record"]))
        parcel.fits = []  # Tune keeps every trial's config to the end


def run_packs(
    dispatcher: Dispatcher, shared: Shared[Workspace], placement: Placement, done: Callable[[list[Fit]], None]
) -> None:
    """Runs until every search has ended. `done` is told of each finished pack."""
    workspace = shared.get()
    searcher = _PackSearcher(dispatcher, workspace, done)
    trainable = tune.with_parameters(_PackTrial, shared=shared)
    trials = tune.Tuner(
        tune.with_resources(trainable, placement.resources),
        tune_config=tune.TuneConfig(
            search_alg=searcher,
            num_samples=-1,
            max_concurrent_trials=placement.workers,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="tune",
            storage_path=workspace.cache.folder.path,
            storage_filesystem=workspace.cache.folder.filesystem,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            failure_config=tune.FailureConfig(max_failures=2),
            verbose=0,
        ),
    ).fit()
    if searcher.refused:
        raise UserError(searcher.refused)
    if not dispatcher.finished:
        raise trials.errors[0] if trials.errors else KeyboardInterrupt
