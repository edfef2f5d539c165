"""A reference scaling: the spread of each feature on another platform, fitted once and kept in a file."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors import SafetensorError

from raysurv.cohort.cohort import Layer
from raysurv.cohort.newcomers import Newcomers
from raysurv.errors import UserError
from raysurv.predict.guards import FEWEST_FOR_SCALING
from raysurv.predict.profile import Profile, Spread
from raysurv.storage import arrays


def fit_scaling(reference: Newcomers) -> Profile:
    """From the features alone: no outcome is used."""
    for name, layer in reference.cohort.layers.items():
        if layer.present.sum() < FEWEST_FOR_SCALING:
            raise UserError(
                f"{reference.spec.omics[name].file}: a reference scaling needs {FEWEST_FOR_SCALING} patients or more, "
                f"and here are {layer.present.sum()}. Fit it on a larger cohort from this platform, then use --scaling."
            )
    layers = reference.cohort.layers
    return Profile({name: Spread.of(layer) for name, layer in layers.items() if len(layer.names)}, {})


def save_scaling(scaling: Profile, path: Path) -> None:
    data = arrays.encode(scaling.to_arrays())
    try:
        if path.exists() and path.read_bytes() != data:
            raise UserError(
                f"{path} exists, and is not this scaling. Use it with --scaling, or choose another name."
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise UserError(
            f"{path}: cannot write the scaling ({error.strerror}). Choose another name."
        ) from None


def load_scaling(path: Path) -> Profile:
    try:
        scaling = Profile.from_arrays(arrays.decode(path.read_bytes()))
    except (OSError, KeyError, SafetensorError):
        scaling = Profile({}, {})
    if not scaling.layers:
        raise UserError(f"{path}: there is no reference scaling here. --fit-scaling writes one.")
    return scaling


def shared(layer: Layer, names: np.ndarray) -> Layer:
    """Only those of its features that are among `names`."""
    kept = np.isin(layer.names, names)
    return (
        layer
        if kept.all()
        else replace(layer, names=layer.names[kept], values=layer.values.compress(kept, axis=1))
    )


def of_features(spread: Spread, names: np.ndarray) -> Spread:
    order = spread.names.argsort()
    return spread.take(order[np.searchsorted(spread.names, names, sorter=order)])


def rescaled(layer: Layer, platform: Spread, training: Spread) -> Layer:
    """Each value as the training value of the same quantile."""
    source, target = (of_features(spread, layer.names) for spread in (platform, training))
    return replace(layer, values=source.onto(target, layer.values))
