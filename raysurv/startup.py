"""Settings for a process that is about to import large libraries. This module imports none."""

import atexit
import gc


def collect_less() -> None:
    """Importing torch and Ray makes a million lasting objects, which the collector would scan again and again."""
    gc.set_threshold(200_000, 10, 100)
    atexit.register(gc.freeze)
