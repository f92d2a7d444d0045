"""Choosing a recipe in at most eight builds: pull every lever, settle the items, then drop what gains nothing.

The levers help each other: items overlap their loads only under `restrict`. Adding them one by one would miss that.
"""

import random
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache
from math import inf
from typing import NamedTuple, Protocol

from lwstune.search.ledger import Measure, timing_until
from lwstune.search.modes import MODES, Mode, ModeName
from lwstune.search.rounds import time_in_rounds
from lwstune.search.search import RISK, Problem, search
from lwstune.search.statistics import Ratio, paired_ratio
from lwstune.workload import fitting, sizes
from lwstune.workload.config import Config
from lwstune.workload.key import Size
from lwstune.workload.recipe import Recipe
from lwstune.workload.results import Candidate, Failure

LEAST_GAIN = 1.02  # of a variant, and of each of its levers; less is a tie
_DUEL_S = 0.03
_DUEL_ROUNDS = (12, 40)
_SIZES_FOR_EACH_RECIPE: dict[ModeName, Mode] = {
    "rapid": MODES["rapid"]._replace(least_sizes=2),
    "normal": MODES["normal"]._replace(least_sizes=4, most_sizes=64, contenders=4),
    "exhaustive": MODES["normal"],
}


class VariantMeasure(Measure, Protocol):
    def build(self, recipe: Recipe) -> sizes.Limits | Failure:
        """Raises TimeoutError if the budget ran out first."""


@dataclass(frozen=True)
class VariantProblem:
    plain: Config  # the best without a variant, which is the time to beat
    global_size: Size
    guarded: bool
    constants: tuple[int, ...]  # the arguments that may become literals
    refused: Collection[str]  # levers


class Best(NamedTuple):
    """Of one recipe. If none of its sizes beat the plain config, it is that."""

    config: Config
    time_ns: int
    plain_time_ns: int
    build_ns: int = 0  # with what its first launch took beyond the kernel

    @property
    def gain(self) -> float:
        return self.plain_time_ns / self.time_ns


@dataclass(frozen=True)
class VariantResult:
    winner: Best | None
    gains: dict[str, float]  # for each of its levers, the time without it over the time with it
    candidates: tuple[Candidate, ...]
    cut_short: bool


def search_variants(
    problem: VariantProblem,
    measure: VariantMeasure,
    mode: ModeName,
    budget: float = inf,
    clock: Callable[[], float] = time.monotonic,
    idle: Callable[[], float] = lambda: 0.0,
) -> VariantResult:
    return _VariantSearch(problem, measure, _SIZES_FOR_EACH_RECIPE[mode], clock() + budget, clock, idle).run()


class _VariantSearch:
    def __init__(
        self,
        problem: VariantProblem,
        measure: VariantMeasure,
        mode: Mode,
        deadline: float,
        clock: Callable[[], float],
        idle: Callable[[], float],
    ) -> None:
        self.problem, self.measure, self.mode = problem, measure, mode
        self.deadline, self.clock, self.idle = deadline, clock, idle
        self.plain = Best(problem.plain, 1, 1)
        self.tried: dict[Recipe, Best | None] = {Recipe(): self.plain}  # None: it failed, or time ran out
        self.candidates: list[Candidate] = []
        self.cut_short = False

    def run(self) -> VariantResult:
        base = self.widest_that_works()
        if "items" not in self.problem.refused and base.padding:
            self.try_items(base)
        if max(map(self.gain, self.tried)) < LEAST_GAIN:  # a bounds check can stop a compiler from vectorizing
            self.best_of(base.without("padding"))
        recipe, gains = max(self.tried, key=self.gain), dict[str, float]()
        if self.gain(recipe) >= LEAST_GAIN:
            recipe, gains = self.simplify(recipe)
        winner = self.tried[recipe] if self.gain(recipe) >= LEAST_GAIN else None
        return VariantResult(winner, gains if winner else {}, tuple(self.candidates), self.cut_short)

    def gain(self, recipe: Recipe) -> float:
        best = self.best_of(recipe)
        return best.gain if best else 0.0

    def widest_that_works(self) -> Recipe:
        """Constants and `restrict` can change how a compiler rounds, and then fail the output check."""
        widest = Recipe(padding=True, constants=self.problem.constants, restrict=True)
        for lever in self.problem.refused:
            widest = widest.without(lever)
        ladder = [widest, widest.without("constants"), widest.without("constants").without("restrict")]
        return next((recipe for recipe in ladder if self.best_of(recipe)), Recipe())

    def try_items(self, base: Recipe) -> None:
        def along(axis: int, count: int) -> Recipe:
            return base._replace(items=(1, count) if axis else (count, 1))

        extents = self.problem.global_size
        if axes := [axis for axis, extent in enumerate(extents[:2]) if extent >= 4]:
            axis = max(axes, key=lambda axis: self.gain(along(axis, 4)))
            four = self.gain(along(axis, 4))
            if not (four > self.gain(base) and extents[axis] >= 8 and self.gain(along(axis, 8)) > four):
                self.best_of(along(axis, 2))

    def simplify(self, recipe: Recipe) -> tuple[Recipe, dict[str, float]]:
        """Keep a lever only if it wins, on fresh samples, against the recipe without it."""
        gains = {}
        for lever in recipe.levers:
            if lever == "padding" and recipe.item_count > 1:
                continue
            best, simpler = self.tried[recipe], self.best_of(recipe.without(lever))
            if best and simpler and (ratio := self.duel(simpler, best)):
                if ratio.estimate >= LEAST_GAIN and ratio.low > 1:
                    gains[lever] = ratio.estimate
                else:
                    recipe = recipe.without(lever)
            if self.gain(recipe) == 1:
                break
        return recipe, gains

    def duel(self, one: Best, other: Best) -> Ratio | None:
        time_each = timing_until(self.deadline, self.measure, self.clock)
        least, most = _DUEL_ROUNDS
        count = max(least, min(most, int(_DUEL_S * 1e9 / (2 * other.plain_time_ns))))
        series = time_in_rounds(time_each, [one.config, other.config], count, random.Random(0)).series
        if any(len(series.get(each.config, ())) < count for each in (one, other)):
            self.cut_short = True
            return None
        return paired_ratio(series[one.config], series[other.config], RISK)

    def best_of(self, recipe: Recipe) -> Best | None:
        if recipe not in self.tried:
            try:
                self.tried[recipe] = self.search_sizes(recipe)
            except TimeoutError:
                self.tried[recipe], self.cut_short = None, True
        return self.tried[recipe]

    def search_sizes(self, recipe: Recipe) -> Best | None:
        began = self.clock() - self.idle()
        if began >= self.deadline:
            raise TimeoutError
        limits = self.measure.build(recipe)
        if isinstance(limits, Failure):
            self.reject(Config(specialization=recipe.specialization), limits)
            return None
        built = self.clock() - self.idle()
        problem = self.size_problem(recipe, limits)
        first = problem.seeds[0]
        launching = self.clock() - self.idle()
        samples = self.measure.time([first], max(self.deadline - launching, 0))  # some drivers compile only now
        ran_ns = sum(sample for sample in samples if isinstance(sample, int))
        build_ns = max(round((built - began + self.clock() - self.idle() - launching) * 1e9) - ran_ns, 0)
        if failure := self.measure.verify(first):
            self.reject(first, failure)
            return None
        result = search(
            problem, self.measure, self.mode, max(self.deadline - self.clock(), 0), self.clock, idle=self.idle
        )
        own = [candidate for candidate in result.candidates if candidate.specialization]
        self.candidates += own
        self.cut_short |= result.cut_short
        if any(candidate.status in ("wrong_output", "crashed") for candidate in own):
            return None  # no size can matter to a sound variant
        if result.config == self.problem.plain:
            return self.plain
        return Best(result.config, result.time_ns, result.default_time_ns, build_ns)

    def reject(self, config: Config, failure: Failure) -> None:
        self.candidates.append(
            Candidate(
                config.local_size, status=failure.status, reason=failure.reason, specialization=config.specialization
            )
        )

    def size_problem(self, recipe: Recipe, limits: sizes.Limits) -> Problem:
        extents, may_round = recipe.work_items(self.problem.global_size), recipe.padding or self.problem.guarded
        pool = sizes.candidates(extents, may_round, limits)
        misfit = cache(fitting.rule(extents, limits, None).__call__)
        leader = max(filter(None, self.tried.values()), key=lambda best: best.gain)
        known = dict.fromkeys([leader.config.local_size, self.problem.plain.local_size])
        seeds = [size for size in known if not sizes.why_illegal(size, extents, may_round, limits)]
        seeds = [size for size in seeds if size or not may_round] or [min(pool, key=misfit)]
        return Problem(
            configs=[Config(size, specialization=recipe.specialization) for size in pool],
            misfit=lambda config: misfit(config.local_size),
            default=self.problem.plain,
            seeds=[Config(size, specialization=recipe.specialization) for size in seeds],
        )
