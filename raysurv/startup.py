"""Settings for a process that is about to import large libraries. This module imports none."""

import atexit
import gc
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module


def collect_less() -> None:
    """Importing torch and Ray makes a million lasting objects, which the collector would scan again and again."""
    gc.set_threshold(200_000, 10, 100)
    atexit.register(gc.freeze)


@contextmanager
def importing(modules: Iterable[str]) -> Iterator[None]:
    """Imports them in a thread while the caller waits for other processes. An error shows when one is used."""
    with ThreadPoolExecutor(1) as thread:
        for name in modules:
            thread.submit(import_module, name)
        yield
