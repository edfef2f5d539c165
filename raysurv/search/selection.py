"""The search for one arm in one outer split, as a coroutine that asks for fits. It knows nothing of Ray."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from math import ceil, isnan, nan
from typing import Literal, TypeVar

from raysurv.fitting.fit import Fit, Recipe, Result
from raysurv.keys import digest, seed_for
from raysurv.nn.loop import Curve
from raysurv.search.arms import Arm, Config
from raysurv.search.ladder import Ladder
from raysurv.search.samplers import Brackets, brackets, count
from raysurv.search.trials import Selection, Trial, concordance_at, judge, mean_curve, ranked
from raysurv.splits.folds import Fold, TrainingSet
from raysurv.study.schema import SearchSpec
from raysurv.study.space import Choice

T = TypeVar("T")
Asking = Generator[list[Fit], None, T]
"""Yields the fits to start, perhaps none, and is resumed whenever one that it asked for has a result."""


@dataclass
class Search:
    """results: every finished fit by key. release: told of weights that no rung needs any more.

    show: given a trial and its mean curve, whenever the trial finishes a rung.
    """

    arm: Arm
    training: TrainingSet
    spec: SearchSpec
    seed: int
    results: Mapping[str, Result]
    release: Callable[[Fit], None]
    show: Callable[[Trial, Curve], None]
    trials: list[Trial] = field(default_factory=list)
    _encoders: dict[str, list[Config]] = field(default_factory=dict)
    _names: dict[str, str] = field(default_factory=dict)
    _shown: set[str] = field(default_factory=set)

    @property
    def folds(self) -> tuple[Fold, ...]:
        return self.training.inner

    def run(self, most: int | None = None, earlier: Selection | None = None) -> Asking[Selection]:
        """Tries up to `most` survival configurations in all. With `earlier`, those that it lacks are a new bracket."""
        sampler, space, trials = self.spec.sampler, self.arm.space, most or self.spec.goal
        if sampler == "grid" and trials < count(sampler, space, trials):
            sampler, space = "sobol", {name: Choice(*values.grid()) for name, values in space.items()}
        self.trials = [replace(trial) for trial in earlier.trials] if earlier else []
        old = [trial for trial in self.trials if trial.stage == "survival"]
        for trial in old:
            first = {name: value for name, value in trial.config.items() if name in self.arm.pretrain_space}
            own = {name: value for name, value in trial.config.items() if name not in first}
            if first not in (encoders := self._encoders.setdefault(self.arm.recipe(own).first(-1).key, [])):
                encoders.append(first)
        known = list({trial.trial: (trial.config, trial.validation_score) for trial in old}.values())
        draws = brackets(sampler, space, trials, seed_for(self.seed, "survival"), known)
        finished = yield from self._stage("survival", draws, self._on_encoders, old)
        if not finished:
            return Selection(None, [], nan, self.trials)
        winner = finished[0]
        if earlier and winner.chosen:
            return replace(earlier, trials=self.trials)
        for trial in self.trials:
            trial.chosen = trial is winner or (
                trial.stage == "pretrain" and trial.config.items() <= winner.config.items()
            )
        recipe = self.arm.recipe(winner.config)
        epochs = [self._judge(recipe.first(depth))[1] for depth in range(1, len(recipe.stages))]
        searched = any(trial.chosen and trial.stage == "pretrain" for trial in self.trials)
        curves = self._points("pretrain", recipe.first(-1)) if searched else []
        curves += self._points("survival", recipe.until(winner.budget))
        return Selection(winner.config, [*epochs, winner.epoch], winner.validation_score, self.trials, curves)

    def _points(self, stage: str, recipe: Recipe) -> list[tuple]:
        curve = mean_curve([self.results[fit.key].curve for fit in self._fits(recipe)])
        return [
            (stage, *point)
            for point in zip_longest(curve.epochs, curve.losses, curve.concordances or curve.scores)
        ]

    def _stage(
        self,
        stage: Literal["pretrain", "survival"],
        sampler: Brackets,
        complete: Callable[[Config], Asking[list[tuple[Config, Recipe]]]],
        old: Sequence[Trial] = (),
    ) -> Asking[list[Trial]]:
        """`complete` turns a draw into candidates. Returns the trials, `old` ones too, best first."""
        seen: dict[str, list[Trial]] = {}
        for trial in old:
            seen.setdefault(trial.trial, []).append(trial)
        first_scores = {trial.trial: trial.validation_score for trial in old}
        with suppress(StopIteration):
            drawn = next(sampler)
            while True:
                names, candidates = [self._name(config) for config in drawn], []
                for name, draw in zip(names, drawn, strict=True):
                    if name not in seen:
                        made = [
                            (Trial(stage, name, config), recipe)
                            for config, recipe in (yield from complete(draw))
                        ]
                        seen[name] = [trial for trial, _ in made]
                        candidates += made
                self.trials += [trial for trial, _ in candidates]
                for (trial, _), score in zip(candidates, (yield from self._climb(candidates)), strict=True):
                    first_scores.setdefault(trial.trial, score)
                drawn = sampler.send([first_scores.get(name, nan) for name in names])
        return ranked([trial for made in seen.values() for trial in made])

    def _name(self, draw: Config) -> str:
        """Short, unless that would confuse two of thousands of draws."""
        whole = digest(draw)
        return whole[:6] if self._names.setdefault(whole[:6], whole) == whole else whole[:12]

    def _on_encoders(self, config: Config) -> Asking[list[tuple[Config, Recipe]]]:
        """A survival configuration on each of the best encoders for its features."""
        recipe, space = self.arm.recipe(config), self.arm.pretrain_space
        key = recipe.first(-1).key

        def pretraining(draw: Config) -> Asking[list[tuple[Config, Recipe]]]:
            yield from ()
            return [(draw, self.arm.recipe(config | draw).first(-1))]

        if key not in self._encoders:
            draws = brackets(
                self.spec.sampler, space, self.spec.pretrain_trials, seed_for(self.seed, "pretrain")
            )
            if len(recipe.stages) == 1:
                self._encoders[key] = [{}]
            elif count(self.spec.sampler, space, self.spec.pretrain_trials) == 1:
                self._encoders[key] = next(draws)
            else:
                best = yield from self._stage("pretrain", draws, pretraining)
                self._encoders[key] = [trial.config for trial in best[: self.spec.encoders]]
        return [(config | first, self.arm.recipe(config | first)) for first in self._encoders[key]]

    def _climb(self, candidates: Sequence[tuple[Trial, Recipe]]) -> Asking[list[float]]:
        """Takes one bracket up the ladder, filling in its trials. Returns their scores at the first rung."""
        sound = yield from self._earlier_stages([recipe for _, recipe in candidates])
        finalists = self.spec.encoders if candidates and candidates[0][0].stage == "pretrain" else 1
        ladder = Ladder(self.spec.scheduler, len(candidates), finalists)
        running: dict[tuple[int, int], list[Fit]] = {}
        rung_weights: list[Fit] = []
        while (starting := ladder.promote()) or running:
            asked = []
            for i, rung in starting:
                trial, recipe = candidates[i]
                stop = ceil(recipe.stops[-1] * ladder.shares[rung])
                if sound[i] and stop > trial.budget:
                    asked += running.setdefault((i, rung), self._fits(recipe.until(stop), trial.budget))
                else:
                    ladder.record(i, rung, trial.validation_score)
            rung_weights += [fit for fit in asked if fit.stop < fit.stage.budget]
            if running:
                yield asked
            for i, rung in [at for at, fits in running.items() if self._have(fits)]:
                ladder.record(i, rung, self._update(candidates[i][0], running.pop((i, rung))))
        for fit in rung_weights:
            self.release(fit)
        return [ladder.scores[0][i] for i in range(len(candidates))]

    def _earlier_stages(self, recipes: Sequence[Recipe]) -> Asking[list[bool]]:
        """Trains all stages but each recipe's last. Returns, for each, whether none of them diverged."""
        sound = [True] * len(recipes)
        for depth in range(1, max((len(recipe.stages) for recipe in recipes), default=0)):
            needs = {i: r.first(depth) for i, r in enumerate(recipes) if sound[i] and depth < len(r.stages)}
            fits = {recipe: self._fits(recipe) for recipe in dict.fromkeys(needs.values())}
            asked = [fit for group in fits.values() for fit in group]
            if asked:
                yield asked
            while not self._have(asked):
                yield []
            trials = {recipe: Trial("pretrain", f"stage-{depth}-{recipe.key[:6]}", {}) for recipe in fits}
            scores = {recipe: self._update(trials[recipe], fits[recipe]) for recipe in fits}
            for i, recipe in needs.items():
                sound[i] = not isnan(scores[recipe])
        return sound

    def _fits(self, recipe: Recipe, start: int = 0) -> list[Fit]:
        return [Fit(fold, recipe, start) for fold in self.folds]

    def _have(self, fits: Sequence[Fit]) -> bool:
        return all(fit.key in self.results for fit in fits)

    def _judge(self, recipe: Recipe) -> tuple[float, int]:
        return judge(recipe.stages[-1], [self.results[fit.key].curve for fit in self._fits(recipe)])

    def _update(self, trial: Trial, fits: Sequence[Fit]) -> float:
        results = [self.results[fit.key] for fit in fits]
        mean = mean_curve(curves := [result.curve for result in results])
        trial.validation_score, trial.epoch = judge(fits[0].stage, curves, mean)
        if trial.stage == "survival":
            trial.validation_c = concordance_at(trial.epoch, mean)
        trial.budget = fits[0].stop
        trial.seconds += sum(result.seconds for result in results)
        whole = trial.budget == fits[0].stage.budget
        trial.status = "diverged" if isnan(trial.validation_score) else "complete" if whole else "stopped"
        if fits[0].key not in self._shown:  # a searched encoder comes round again as an earlier stage
            self._shown.add(fits[0].key)
            self.show(trial, mean)
        return trial.validation_score
