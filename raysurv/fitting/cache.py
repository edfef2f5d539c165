"""RUN/cache: fitted feature steps, weights between stages and rungs, and the record of finished packs."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from raysurv.features.step import State
from raysurv.fitting.fit import Fit, Result
from raysurv.keys import digest
from raysurv.nn.loop import Curve, Outcome
from raysurv.storage.arrays import nest, unnest
from raysurv.storage.folder import Folder

_HELD = 20_000


@dataclass(frozen=True)
class Cache:
    folder: Folder

    def feature_state(self, fold_key: str, key: tuple, fit: Callable[[], State]) -> State:
        name = f"features/{digest(fold_key, key)}.safetensors"
        if self.folder.exists(name):
            return self.folder.read_arrays(name)
        state = fit()
        self.folder.write_arrays(name, state)
        return state

    def save(self, fit: Fit, outcome: Outcome) -> None:
        curve = {name: np.array(values) for name, values in vars(outcome.curve).items()}
        arrays = nest("curve", curve) | nest("weights", outcome.weights) | nest("state", outcome.state)
        self.folder.write_arrays(_weights(fit), arrays)

    def load(self, fit: Fit) -> Outcome | None:
        try:
            arrays = self.folder.read_arrays(_weights(fit))
        except FileNotFoundError:
            return None
        curve = Curve(**{name: values.tolist() for name, values in unnest("curve", arrays).items()})
        return Outcome(curve, unnest("weights", arrays), unnest("state", arrays))

    def has(self, fit: Fit) -> bool:
        """Whether its weights are here."""
        return self.folder.exists(_weights(fit))

    def among(self, fits: Iterable[Fit]) -> list[Fit]:
        """Those refits that it has, in one request to the storage."""
        names = {f"weights/{name}" for name in (self.folder / "weights").names()}
        return [fit for fit in fits if _weights(fit) in names]

    def release(self, fit: Fit) -> None:
        self.folder.remove(_weights(fit))

    def record(self, fits: Sequence[Fit], results: Sequence[Result]) -> dict[str, Result]:
        """Marks a pack as finished, and returns its results by key."""
        found = {fit.key: result for fit, result in zip(fits, results, strict=True)}
        entries = {key: {"curve": vars(own.curve), "seconds": own.seconds} for key, own in found.items()}
        self.folder.write_json(_record(found), entries)
        return found

    def recorded(self, fits: Sequence[Fit]) -> dict[str, Result]:
        """Empty unless this very pack has finished."""
        name = _record(fit.key for fit in fits)
        return self.results(name) if self.folder.exists(name) else {}

    def results(self, record: str) -> dict[str, Result]:
        entries = self.folder.read_json(record)
        return {key: Result(Curve(**entry["curve"]), entry["seconds"]) for key, entry in entries.items()}


class Finished(Mapping[str, Result]):
    """The results of all recorded packs. Only the latest are held in memory; any other is read again."""

    def __init__(self, cache: Cache) -> None:
        self.cache, self.records, self.held = cache, dict[str, str](), OrderedDict[str, Result]()
        for name in (cache.folder / "packs").names():
            self.update(cache.results(f"packs/{name}"))

    def update(self, results: Mapping[str, Result]) -> None:
        """results: those of one recorded pack, in its order."""
        self.records |= dict.fromkeys(results, _record(results))
        for key, result in results.items():
            self.held[key] = result
            self.held.move_to_end(key)
        while len(self.held) > max(_HELD, 2 * len(results)):
            self.held.popitem(last=False)

    def __getitem__(self, key: str) -> Result:
        if key not in self.held:
            self.update(self.cache.results(self.records[key]))
        return self.held[key]

    def __contains__(self, key: object) -> bool:
        return key in self.records

    def __iter__(self) -> Iterator[str]:
        return iter(self.records)

    def __len__(self) -> int:
        return len(self.records)


def _record(keys: Iterable[str]) -> str:
    return f"packs/{digest(*keys)}.json"


def _weights(fit: Fit) -> str:
    is_rung = fit.fold.valid is not None and fit.stop < fit.stage.budget
    return f"{'rungs' if is_rung else 'weights'}/{fit.key}.safetensors"
