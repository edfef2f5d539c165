"""Layers that no model could learn from."""

from raysurv.cohort.cohort import Cohort, Layer
from raysurv.features.filters import moments
from raysurv.features.step import Block


def constant_notes(cohort: Cohort) -> list[str]:
    return [
        f'Layer "{name}" has no usable feature: all are constant or over half missing, so a model that uses it '
        "will stop. Check the file, or leave the layer out."
        for name, layer in cohort.layers.items()
        if not _is_usable(layer)
    ]


def _is_usable(layer: Layer) -> bool:
    slabs = Block.of("", layer).slabs()
    return any((moments(Block("", slab, layer.names[: slab.shape[1]]))[1] > 0).any() for slab in slabs)
