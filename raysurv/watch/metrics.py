"""The run's numbers as Ray metrics. Ray exports them to Prometheus as ray_raysurv_NAME."""

from collections.abc import Sequence

from raysurv.watch.tally import STAGES, Tally

PHASES = ("search", "refit")
_COUNTERS = {"fits": "Fits that the search has trained", "packs": "Packs that the search has trained"}
_GAUGES = {
    "progress": ("The share of the run's estimated work that is done", ()),
    "busy_workers": ("Workers that have a pack or a refit", ()),
    "phase": ("1 for the phase that the run is in", ("phase",)),
    "best_validation_c": ("Each split's highest inner validation C so far, averaged", ("arm",)),
    "trials": ("Trials with a score, or refitted stages, over all splits", ("arm", "stage")),
}


class Metrics:
    """run: the value of the label `run`. Needs a running Ray."""

    def __init__(self, run: str, arms: Sequence[str], tally: Tally) -> None:
        from ray.util.metrics import Counter, Gauge

        self.arms, self.tally = arms, tally
        self.counted = {name: getattr(tally, name) for name in _COUNTERS}
        self.counters = {
            name: Counter(f"raysurv_{name}", text, ("run",)).set_default_tags({"run": run})
            for name, text in _COUNTERS.items()
        }
        self.gauges = {
            name: Gauge(f"raysurv_{name}", text, ("run", *labels)).set_default_tags({"run": run})
            for name, (text, labels) in _GAUGES.items()
        }

    def publish(self) -> None:
        tally, gauges = self.tally, self.gauges
        for name, counter in self.counters.items():
            if new := getattr(tally, name) - self.counted[name]:
                counter.inc(new)
                self.counted[name] += new
        gauges["progress"].set(tally.share)
        gauges["busy_workers"].set(tally.workers)
        for phase in PHASES:
            gauges["phase"].set(int(phase == tally.phase), {"phase": phase})
        for arm in self.arms:
            if (best := tally.best(arm)) is not None:
                gauges["best_validation_c"].set(best, {"arm": arm})
            for stage in STAGES:
                if done := tally.done(arm, stage):
                    gauges["trials"].set(done, {"arm": arm, "stage": stage})
