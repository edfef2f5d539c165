"""Arranges fits into packs."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import zip_longest
from math import ceil
from typing import TypeVar

from raysurv.cohort.cohort import Cohort
from raysurv.features.pipeline import widest_layout
from raysurv.fitting.fit import Fit
from raysurv.models.base import Footprint

T = TypeVar("T")

CPU_CACHE = 24e6  # bytes; a constant, so that packs, and with them the rounding, are the same on any machine
_ONE_FOLD = 8  # times the cache, for a few large fits on the same rows: fewer calls repay the trips to memory
_SPEED, _STEP_OVERHEAD, _TYPICAL_PACK = 1e11, 5e-4, 16


class Packer:
    """capacity: the bytes that one pack may use: the cache on a CPU, a share of the memory on a GPU."""

    def __init__(self, cohort: Cohort, capacity: float = CPU_CACHE) -> None:
        self.cohort, self.capacity = cohort, capacity
        self._footprints: dict[Hashable, Footprint] = {}

    def footprint(self, fit: Fit) -> Footprint:
        recipe, rows = fit.recipe, 32 * ceil(len(fit.fold.train) / 32)
        key = recipe.features, recipe.stages, rows
        if key not in self._footprints:
            layout = widest_layout(recipe.features, self.cohort)
            if fit.parent and fit.stage.frozen:
                layout = fit.parent.stage.encoded(layout)
            self._footprints[key] = fit.stage.footprint(layout, rows)
        return self._footprints[key]

    def work(self, fits: Iterable[Fit]) -> float:
        """In seconds of one typical core. Only good enough to balance workers and to pace a progress bar."""
        total = 0.0
        for fit in fits:
            one, sharing = self.footprint(fit), 1 if fit.fold.valid is None else _TYPICAL_PACK
            total += (fit.stop - fit.start) * (one.work / _SPEED + one.steps * _STEP_OVERHEAD / sharing)
        return total

    def packs(self, fits: Iterable[Fit], at_least: int = 1) -> list[list[Fit]]:
        """The same fits always give the same packs. Fits that share their input stay side by side.

        The longest packs are halved until there are `at_least` that many.
        """
        alike: dict[Hashable, dict[Hashable, list[Fit]]] = defaultdict(lambda: defaultdict(list))
        for fit in fits:
            stages, features = fit.recipe.stages, fit.recipe.features
            shape = fit.stage.shape(len(fit.fold.train)), features.shape(), len(stages), fit.start, fit.stop
            encoder = stages[:-1] if fit.stage.frozen else ()
            alike[shape, fit.stop == fit.stage.budget][fit.fold.key, features, encoder].append(fit)
        packs = [pack for groups in alike.values() for pack in self._fill(list(groups.values()))]
        while 0 < len(packs) < at_least and len(longest := max(packs, key=len)) > 1:
            place = next(i for i, pack in enumerate(packs) if pack is longest)
            packs[place : place + 1] = halves(longest)
        return packs

    def _fill(self, groups: list[list[Fit]]) -> list[list[Fit]]:
        memory = max(self.footprint(fit).memory for group in groups for fit in group)
        if whole_groups := int(self.capacity // memory) // max(map(len, groups)):
            return [[fit for group in part for fit in group] for part in _divide(groups, whole_groups)]
        beyond = min(_ONE_FOLD * min(self.capacity, CPU_CACHE) // memory, _TYPICAL_PACK)
        room = int(max(1, self.capacity // memory, beyond))
        # Interleaved, so that the first configurations are soon finished on all their folds.
        return [
            pack
            for packs in zip_longest(*(_divide(group, room) for group in groups))
            for pack in packs
            if pack
        ]


def halves(pack: Sequence[Fit]) -> list[list[Fit]]:
    return _divide(pack, ceil(len(pack) / 2))


def _divide(items: Sequence[T], most: int) -> list[list[T]]:
    """The fewest parts of at most `most` items, about equally long."""
    parts = ceil(len(items) / most)
    return [list(items[i * len(items) // parts : (i + 1) * len(items) // parts]) for i in range(parts)]
