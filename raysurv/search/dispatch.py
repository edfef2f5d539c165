"""Runs many searches side by side: collects the fits that they ask for, and hands out packs."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from raysurv.fitting.fit import Fit, Result
from raysurv.fitting.packs import Packer
from raysurv.search.selection import Asking


@dataclass(frozen=True)
class Packing:
    """ahead: how many packs to have ready; another search is begun whenever there are fewer.

    across_splits: whether different searches' fits may share a pack, as a GPU needs them to. Without it,
    not even the rounding in one split depends on another split, or on the order in which packs finish.
    """

    packer: Packer
    ahead: int
    across_splits: bool = False


class Dispatcher:
    """`results` starts with what earlier runs finished. A fit that several searches ask for is trained once."""

    def __init__(
        self,
        searches: Iterable[Asking[None]],
        results: dict[str, Result],
        packing: Packing,
        skipped: Callable[[list[Fit]], None] = lambda fits: None,
    ) -> None:
        self.searches, self.results, self.packing, self.skipped = deque(searches), results, packing, skipped
        self.queue: deque[list[Fit]] = deque()
        self.unpacked: list[Fit] = []
        self.waiting: dict[str, list[Asking[None]]] = defaultdict(list)
        self.earlier = set(results)

    @property
    def finished(self) -> bool:
        self._top_up()
        return not self.waiting

    def next_pack(self) -> list[Fit] | None:
        """None while all that can start is running."""
        self._top_up()
        if not self.queue:
            self.queue += self.packing.packer.packs(self.unpacked)
            self.unpacked = []
        return self.queue.popleft() if self.queue else None

    def finish(self, results: dict[str, Result]) -> None:
        self.results |= results
        for search in dict.fromkeys(search for key in results for search in self.waiting.pop(key)):
            self._advance(search)

    def _top_up(self) -> None:
        while self.searches and (self.packing.across_splits or len(self.queue) < self.packing.ahead):
            self._advance(self.searches.popleft())

    def _advance(self, search: Asking[None]) -> None:
        """Resumes a search until it has to wait for a pack."""
        for asked in search:
            fits = {fit.key: fit for fit in asked}
            new = {key for key in fits if key not in self.results and key not in self.waiting}
            if self.packing.across_splits:
                self.unpacked += [fit for key, fit in fits.items() if key in new]
            elif new:  # packed before finished fits are left out, so that a resumed run has the same packs
                packs = self.packing.packer.packs(fits.values())
                self.queue += filter(None, ([fit for fit in pack if fit.key in new] for pack in packs))
            self.skipped([fit for key, fit in fits.items() if key in self.earlier])
            self.earlier.difference_update(fits)
            for key in fits:
                if key not in self.results:
                    self.waiting[key].append(search)
            if not any(key in self.results for key in fits):
                return
