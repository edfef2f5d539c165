"""A command's hold on a cluster, which begins only if there turns out to be work for one."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING
from uuid import uuid4

from raysurv.cluster.session import connected
from raysurv.cluster.shipping import Mark
from raysurv.storage.folder import Folder

if TYPE_CHECKING:
    from raysurv.cluster.pool import Pool
    from raysurv.cohort.cohort import Cohort
    from raysurv.study.schema import Resources

_MARKS = ".marks"


class Workers(ExitStack):
    def __init__(
        self,
        address: str | None,
        asked: "Resources",
        run: Folder,
        cohort: "Cohort",
        say: Callable[[str], None],
    ) -> None:
        super().__init__()
        self.address, self.asked, self.run, self.cohort, self.say = address, asked, run, cohort, say
        self._pool: Pool | None = None

    def pool(self, *, networks: bool) -> "Pool":
        """Refuses a cluster that cannot do the run. networks: whether any of the work can use a GPU."""
        if self._pool is None:
            own = self.enter_context(connected(self.address))
            from raysurv.cluster.pool import Pool

            mark = Mark(self.run, f"{_MARKS}/{uuid4().hex}")
            self.callback(self._unmark)
            self.run.write(mark.name, b"")
            self._pool = pool = Pool(self.asked, mark, self.cohort, self.say, own=own)
            if self.asked.device == "cuda" or (networks and self.asked.device == "auto"):
                pool.find_gpus()
            pool.find_cpus()
            pool.require_shared_folder()
        return self._pool

    def _unmark(self) -> None:
        with suppress(OSError):
            self.run.remove(_MARKS)
