"""RUN/cache: fitted feature steps, weights between stages and rungs, and the record of finished packs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass

import numpy as np

from raysurv.features.step import State
from raysurv.fitting.fit import Fit, Result
from raysurv.keys import digest
from raysurv.nn.loop import Curve, Outcome
from raysurv.store.arrays import nest, unnest
from raysurv.store.folder import Folder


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

    def among(self, fits: Iterable[Fit]) -> list[Fit]:
        """Those whose weights are here."""
        return [fit for fit in fits if self.folder.exists(_weights(fit))]

    def release(self, fit: Fit) -> None:
        self.folder.remove(_weights(fit))

    def record(self, fits: Sequence[Fit], results: Sequence[Result]) -> str:
        """Marks a pack as finished, and returns the record's name."""
        name = f"{digest(*(fit.key for fit in fits))}.json"
        entries = {fit.key: asdict(result) for fit, result in zip(fits, results, strict=True)}
        self.folder.write_json(f"packs/{name}", entries)
        return name

    def results(self, record: str) -> dict[str, Result]:
        entries = self.folder.read_json(f"packs/{record}")
        return {key: Result(Curve(**entry["curve"]), entry["seconds"]) for key, entry in entries.items()}

    def all_results(self) -> dict[str, Result]:
        records = (self.folder / "packs").names()
        return {key: result for record in records for key, result in self.results(record).items()}


def _weights(fit: Fit) -> str:
    return f"weights/{fit.key}.safetensors"
