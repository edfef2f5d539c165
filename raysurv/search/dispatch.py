"""Runs many searches side by side: collects the fits that they ask for, and hands out packs."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from raysurv.fitting.cache import Finished
from raysurv.fitting.fit import Fit, Result
from raysurv.fitting.packs import Packer
from raysurv.search.selection import Asking

_GPU_PACK = 2048  # fits that are gathered for each pack, where searches share packs


@dataclass
class Packing:
    """The work for one kind of worker. ahead: how many packs to have ready; with fewer, another search is begun.

    across_splits: whether different searches' fits may share a pack, as a GPU needs them to. Without it,
    not even the rounding in one split depends on another split, or on the order in which packs finish.
    """

    packer: Packer
    ahead: int
    across_splits: bool = False
    searches: deque[Asking[None]] = field(default_factory=deque)
    packs: deque[list[Fit]] = field(default_factory=deque)
    unpacked: list[Fit] = field(default_factory=list)

    @property
    def is_short(self) -> bool:
        return len(self.packs) + len(self.unpacked) / _GPU_PACK < self.ahead

    def offer(self, fits: list[Fit], new: set[str]) -> None:
        if self.across_splits:
            self.unpacked += [fit for fit in fits if fit.key in new]
        elif new:  # packed before finished fits are left out, so that a resumed run has the same packs
            packs = self.packer.packs(fits)
            self.packs += filter(None, ([fit for fit in pack if fit.key in new] for pack in packs))

    def take(self, idle: int) -> list[Fit] | None:
        """Shared packs are cut smaller if that gives each of `idle` workers one."""
        if not self.packs and self.unpacked:
            self.packs += self.packer.packs(self.unpacked, at_least=idle)
            self.unpacked = []
        return self.packs.popleft() if self.packs else None


class Dispatcher:
    """`results` starts with what earlier runs finished. A fit that several searches ask for is trained once.

    With `gpu`, the stages that can use one are packed there.
    """

    def __init__(
        self,
        searches: Iterable[Asking[None]],
        results: dict[str, Result] | Finished,
        packing: Packing,
        gpu: Packing | None = None,
        skipped: Callable[[list[Fit]], None] = lambda fits: None,
    ) -> None:
        self.results, self.cpu, self.gpu, self.skipped = results, packing, gpu, skipped
        self.waiting: dict[str, list[Asking[None]]] = defaultdict(list)
        self.earlier = set(results)
        packing.searches += searches

    def packing(self, gpu: bool) -> Packing:
        return self.gpu if gpu and self.gpu else self.cpu

    @property
    def finished(self) -> bool:
        if not self.waiting:
            for gpu in (False, True):
                self._top_up(self.packing(gpu))
        return not self.waiting

    def next_pack(self, gpu: bool = False, idle: int = 1) -> list[Fit] | None:
        """None while all that can start is running."""
        self._top_up(self.packing(gpu))
        return self.packing(gpu).take(idle)

    def finish(self, results: Mapping[str, Result]) -> None:
        self.results.update(results)
        for search in dict.fromkeys(search for key in results for search in self.waiting.pop(key)):
            self._advance(search)

    def _top_up(self, packing: Packing) -> None:
        while packing.searches and packing.is_short:
            self._advance(packing.searches.popleft())

    def _advance(self, search: Asking[None]) -> None:
        """Resumes a search until it has to wait for a pack."""
        for asked in search:
            fits = {fit.key: fit for fit in asked}
            new = {key for key in fits if key not in self.results and key not in self.waiting}
            for packing in filter(None, (self.cpu, self.gpu)):
                packing.offer([fit for fit in fits.values() if self.packing(fit.stage.gpu) is packing], new)
            self.skipped([fit for key, fit in fits.items() if key in self.earlier])
            self.earlier.difference_update(fits)
            for key in fits:
                if key not in self.results:
                    self.waiting[key].append(search)
            if not any(key in self.results for key in fits):
                return
