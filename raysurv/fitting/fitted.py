"""A trained model: all that is needed to give new rows a risk, and how it is saved."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from pydantic import TypeAdapter
from torch import Tensor

from raysurv.cohort.cohort import Cohort
from raysurv.features.pipeline import Features
from raysurv.features.step import FeaturePlan
from raysurv.models.base import Inputs, Model
from raysurv.models.networks.deephit import DeepHit
from raysurv.models.neural import NeuralModel
from raysurv.models.registry import find, name_of
from raysurv.nn.batches import Batch
from raysurv.nn.combined import on_its_path
from raysurv.nn.rows import Rows
from raysurv.nn.stack import Weights
from raysurv.storage.arrays import Arrays, nest, unnest
from raysurv.storage.folder import Folder


@dataclass(frozen=True)
class FittedModel:
    """encoder: the weights of a frozen pretrained stage, if there is one.

    training: the `risk`, `time`, `event` and any `strata` or `chances` of the rows that it was trained on, and the
    training `losses` at some `epochs`.
    """

    model: Model
    inputs: Inputs
    features: Features
    encoder: Weights
    weights: Weights
    training: Arrays

    @property
    def known(self) -> Weights:
        """Where to find what the model read off its training rows, which averaged members each hold a copy of."""
        return self.model.copies(self.weights)[0] if isinstance(self.model, NeuralModel) else self.weights

    def rows(self, cohort: Cohort, device: str = "cpu") -> Rows:
        """What the survival stage is given."""
        return self.encoded(self.features.transform(cohort), device)

    def encoded(self, rows: Rows, device: str) -> Rows:
        """Through the frozen encoder, if there is one."""
        if not self.encoder:
            return rows
        return self.model.pretraining(self.inputs)[-1].encode(self.encoder, rows, device)

    def risk(self, cohort: Cohort, device: str = "cpu") -> np.ndarray:
        """(rows,), higher for earlier events."""
        return self.model.risk(self.weights, self.rows(cohort, device), device).astype(np.float64)

    def chances(self, rows: Rows) -> np.ndarray:
        """(rows, spans of time), for a model with a distribution of its own. Any other has no spans."""
        if not isinstance(self.model, DeepHit):
            return np.empty((len(rows), 0))

        def of(network: Any, batch: Batch) -> list[Tensor]:
            with on_its_path(network, batch) as inner:
                return [inner.chances(batch)]

        (chances,) = self.model.infer(self.weights, rows, "cpu", of)
        return chances.T.astype(np.float64).clip(min=1e-30)

    def save(self, folder: Folder, name: str) -> None:
        arrays = nest("features", self.features.state) | nest("encoder", self.encoder)
        arrays |= nest("weights", self.weights) | nest("training", self.training)
        folder.write_arrays(f"{name}.safetensors", arrays)
        description = {
            "model": name_of(type(self.model)),
            "parameters": asdict(self.model),
            "inputs": asdict(self.inputs),
            "features": self.features.plan.to_json(),
        }
        folder.write_json(f"{name}.json", description, indent=1)

    @classmethod
    def load(cls, folder: Folder, name: str) -> Self:
        saved, arrays = folder.read_json(f"{name}.json"), folder.read_arrays(f"{name}.safetensors")
        return cls(
            TypeAdapter(find(saved["model"])).validate_python(saved["parameters"]),
            TypeAdapter(Inputs).validate_python(saved["inputs"]),
            Features(FeaturePlan.from_json(saved["features"]), unnest("features", arrays)),
            *(unnest(part, arrays) for part in ("encoder", "weights", "training")),
        )
