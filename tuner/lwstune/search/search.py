"""The search: screen many configs, race the best, and let a final round on fresh samples decide.

The first batch has the likely winners: stored sizes, ACL's, those of similar launches, and what suits the device. A
model of the times picks the later ones. Each batch is timed with a config that was timed before, so that a change in
the device's speed cancels out. Only the final round's times are reported, so a lucky early sample inflates no gain.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from statistics import median
from typing import Protocol

from lwstune.errors import LwstuneError
from lwstune.search.ledger import Ledger, Measure
from lwstune.search.modes import Mode
from lwstune.search.statistics import paired_ratio
from lwstune.search.stopping import DoubleUntilClear
from lwstune.search.surrogate import Surrogate
from lwstune.workload.config import Config
from lwstune.workload.results import Candidate, Failure

MARGIN = 0.01  # a smaller gain is a tie
RISK = 0.002  # of taking noise for a gain, at each look at the final round
_POOL = 500  # the most plausible sizes, among which the surrogate chooses
_FIRST_WAVE = 6
_WIDEST_WAVE = 64
_COMPILE_S = 0.05  # a config that costs more than this beyond its launch was compiled for
_CLEAR_LOSER = 3.0  # a first launch may be twice as slow as the next
_CONTENDER = 1.5
_NEAR_THE_LEADER, _APART, _PATIENCE = 6, 1.03, 6  # unless six configs are within 3%, screen for six times as long
_SCREENING_SHARE, _RACE_SHARE, _FINAL_SHARE = 0.55, 0.75, 0.95  # of the budget, by when each must end
_EXPLORING_SHARE = 0.8  # of the budget. The shares above are then of what is left


class BuildSearch(Protocol):
    cut_short: bool

    def run(self, ledger: Ledger, default: Config, until: float) -> dict[Config, float]:
        """The times of the configs that it measured."""


@dataclass(frozen=True)
class Problem:
    configs: Sequence[Config]
    misfit: Callable[[Config], float]  # lower for configs that are more likely to be fast
    default: Config = field(default_factory=Config)  # what the program does today
    stored: Sequence[Config] = ()  # the answers so far, which a tie keeps
    seeds: Sequence[Config] = ()  # tried first
    compiled: Sequence[Config] = ()  # those that cost no compile
    failed: Mapping[Config, Failure] = field(default_factory=dict)  # known to be out, and to be recorded so
    # Where configs need builds of their own, this chooses the build, and then `configs_of` it replace `configs`.
    exploration: BuildSearch | None = None
    configs_of: Callable[[Config], Sequence[Config]] = lambda _: ()


@dataclass(frozen=True)
class Result:
    config: Config
    time_ns: int
    default_time_ns: int
    candidates: tuple[Candidate, ...]
    cut_short: bool


def search(
    problem: Problem,
    measure: Measure,
    mode: Mode,
    budget: float = inf,
    clock: Callable[[], float] = time.monotonic,
    seed: int = 0,
    idle: Callable[[], float] = lambda: 0.0,
) -> Result:
    """`idle` tells how many of the clock's seconds the device did not work."""
    return _Search(problem, Ledger(measure, clock, seed, idle), mode, budget).run()


class _Search:
    def __init__(self, problem: Problem, ledger: Ledger, mode: Mode, budget: float) -> None:
        self.problem, self.ledger, self.mode, self.budget = problem, ledger, mode, budget
        self.start, self.work_start = ledger.clock(), ledger.work_clock()
        self.times: dict[Config, float] = {}  # each on the scale of the first, whatever the device's speed did
        self.anchor = problem.default
        self.cut_short = False

    @property
    def spent(self) -> float:
        return self.ledger.work_clock() - self.work_start

    def by(self, share: float) -> float:
        return self.start + share * self.budget

    def require_default(self) -> None:
        if failure := self.ledger.failures.get(self.problem.default):
            raise LwstuneError(f"at today's size: {failure.reason}")

    def run(self) -> Result:
        default = self.problem.default
        first = self.ledger.rounds([default], 1, inf)
        self.require_default()
        if default not in first:
            raise TimeoutError
        self.times[default] = first[default][0]
        self.ledger.verified.add(default)  # its output is what the others must reproduce
        for config, failure in self.problem.failed.items():
            self.ledger.reject(config, failure)
        exploration = self.problem.exploration
        explored_s = self.explore(exploration) if exploration else 0.0
        for wave in self.waves():
            self.screen(wave)
            if self.cut_short:
                break
        # Where configs were dear, telling the best apart is worth a like amount of time.
        allowance = max(0.008, 0.3 * self.spent, 0.03 * explored_s)
        winner, series = self.final(self.race(allowance), allowance)
        time_ns, default_ns = median(series[winner]), median(series[default])
        if winner != default and time_ns > (1 - MARGIN) * default_ns:
            # It won pair by pair, while the device's changing speed moved the two medians.
            time_ns = default_ns * paired_ratio(series[winner], series[default], 0.5).estimate
        return Result(
            config=winner,
            time_ns=round(time_ns),
            default_time_ns=round(default_ns),
            candidates=self.ledger.candidates(),
            cut_short=self.cut_short or bool(exploration and exploration.cut_short),
        )

    def explore(self, exploration: BuildSearch) -> float:
        """Go on with the best configs of all builds, and the best build's sizes. Returns the seconds spent."""
        times = exploration.run(self.ledger, self.problem.default, self.by(_EXPLORING_SHARE))
        self.require_default()
        ranked = sorted(times, key=times.__getitem__)
        kept = {self.problem.default, *self.problem.stored, *ranked[: self.mode.contenders]}
        self.times = {config: ns for config, ns in times.items() if config in kept}
        self.anchor, seconds = ranked[0], self.spent
        self.problem = replace(self.problem, configs=self.problem.configs_of(ranked[0].build))
        now, self.work_start = self.ledger.clock(), self.work_start + seconds
        self.start, self.budget = now, max(self.start + self.budget - now, 0.0)
        return seconds

    def waves(self) -> Iterator[list[Config]]:
        problem, mode = self.problem, self.mode
        known = set(self.ledger.samples)
        seeds = [config for config in dict.fromkeys([*problem.stored, *problem.seeds]) if config not in known]
        seeds = seeds[: int(min(mode.most_sizes / 2, len(seeds)))]
        misfits = {config: problem.misfit(config) for config in {*problem.configs, *seeds} - known if config.local_size}
        ranked = sorted(misfits, key=lambda config: (misfits[config], config))
        if mode.most_sizes >= len(ranked) and (mode.least_sizes >= len(ranked) or not ranked):
            ordered = list(dict.fromkeys([*seeds, *ranked]))
            while ordered:
                count = max(_FIRST_WAVE, min(self.affordable(0.1 * self.budget), len(self.times)))
                yield ordered[:count]
                del ordered[:count]
            return
        sized_seeds = [config for config in seeds if config in misfits]
        pool = list(dict.fromkeys([*sized_seeds, *ranked[:_POOL]]))
        surrogate = Surrogate(pool, misfits.__getitem__, int(mode.most_sizes))
        for config in sized_seeds:
            surrogate.take(config)
        compiled = set(pool) & set(problem.compiled)
        wave: list[Config] = [
            *seeds,
            *surrogate.propose(int(min(_FIRST_WAVE, mode.least_sizes * 0.6 + 1)) - len(seeds)),
        ]
        paid = 0
        while wave:
            yield wave
            paid += sum(config not in compiled for config in wave)
            surrogate.learn({config: ns for config, ns in self.times.items() if config not in self.ledger.failures})
            affordable = self.affordable(mode.seconds * (_PATIENCE if self.leader_stands_apart() else 1) - self.spent)
            if affordable > 2:
                wave = [*surrogate.propose(min(affordable, 2 * len(self.times)))]
            elif paid < mode.least_sizes and len(self.times) <= 2 * mode.least_sizes:
                wave = [*surrogate.propose(int(min(2, mode.least_sizes - paid))), *surrogate.propose(2, compiled)]
            else:
                return

    def leader_stands_apart(self) -> bool:
        """Where few sizes come near the best so far, a better one is easily missed."""
        times = [self.times[config] for config in self.standings()[:_NEAR_THE_LEADER]]
        return bool(times) and times[-1] > _APART * times[0]

    def affordable(self, seconds: float) -> int:
        """How many more configs fit in `seconds`, at the cost so far."""
        return int(max(0, min(_WIDEST_WAVE, seconds * len(self.ledger.samples) / max(self.spent, 1e-9))))

    def standings(self) -> list[Config]:
        return sorted(
            (config for config in self.times if config not in self.ledger.failures), key=self.times.__getitem__
        )

    def screen(self, wave: list[Config]) -> None:
        """Time new configs beside the anchor, so that a change in the device's speed cancels out."""
        until = self.by(_SCREENING_SHARE)
        began = self.ledger.work_clock()
        first = {config: times[0] for config, times in self.ledger.rounds(wave, 1, until).items()}
        self.cut_short = any(config not in self.ledger.samples for config in wave)
        if not first or not self.standings():
            return
        first |= self.look_again(first, self.ledger.work_clock() - began, until)
        leader = self.standings()[0]
        if self.anchor in self.ledger.failures:
            self.anchor = leader
        scale, pace = self.times[self.anchor], self.ledger.samples[self.anchor][-1]
        self.times |= {config: scale * ns / pace for config, ns in first.items()}
        bar = self.runner_up_time()
        hopeful = [config for config in first if self.times[config] < _CLEAR_LOSER * bar]
        if not hopeful:
            return
        entrants = list(dict.fromkeys([self.anchor, leader, *hopeful]))
        count = self.round_count(entrants, 0.2 * (self.ledger.work_clock() - began), 1 if pace > 5e7 else 3, 15)
        series = self.ledger.rounds(entrants, count, until)
        if self.anchor in series:
            beside = series[self.anchor]
            self.times |= {
                config: scale * paired_ratio(times, beside, 0.5).estimate for config, times in series.items()
            }
            # The anchor gives way only to a leader that was far faster a second time. Each new leader
            # is a little lucky, and following them all would hand that luck on to every later wave.
            if leader in series and scale > _CONTENDER * self.times[leader]:
                self.anchor = leader

    def look_again(self, first: dict[Config, int], seconds: float, until: float) -> dict[Config, int]:
        """Where a launch costs little beside its compile, one disturbed launch must not waste that compile."""
        compile_s = (seconds - sum(first.values()) / 1e9) / len(first)
        if compile_s < _COMPILE_S:
            return {}
        second = self.ledger.rounds([config for config, ns in first.items() if ns / 1e9 < compile_s / 10], 1, until)
        return {config: min(first[config], *times) for config, times in second.items()}

    def runner_up_time(self) -> float:
        """What losers are measured against, since the leader's time may be a fluke."""
        return self.times[self.standings()[:2][-1]]

    def round_count(self, configs: Sequence[Config], seconds: float, least: int, most: int) -> int:
        # 15 us stands for the host's share of a launch.
        round_s = sum(min(self.ledger.samples[config][-3:]) + 15e3 for config in configs) / 1e9
        return max(least, min(most, int(seconds / round_s)))

    def race(self, seconds: float) -> list[Config]:
        """Halve the contenders on new samples until two are left, and return those whose output is right."""
        while True:
            standings = [config for config in self.standings() if config != self.problem.default]
            # A fast config that is wrong must not keep the right ones out of the race.
            best = next((config for config in standings if self.ledger.passes(config)), self.problem.default)
            if best == self.problem.default or self.times[best] > _CONTENDER * self.times[self.problem.default]:
                return []
            bar = _CONTENDER * self.runner_up_time()
            entrants = [
                config for config in standings[standings.index(best) :] if config == best or self.times[config] < bar
            ]
            entrants = entrants[: self.mode.contenders]
            series: dict[Config, list[int]] = {config: [] for config in entrants}
            while len(entrants) > 2:
                new = self.ledger.rounds(entrants, self.round_count(entrants, seconds / 3, 3, 25), self.by(_RACE_SHARE))
                entrants = [config for config in entrants if config not in self.ledger.failures]
                if not entrants or any(config not in new for config in entrants):
                    break
                for config in entrants:
                    series[config] += new[config]
                pace = [median(times) for times in zip(*(series[config] for config in entrants), strict=True)]
                entrants.sort(key=lambda config: paired_ratio(series[config], pace, 0.5).estimate)
                entrants = entrants[: max(2, len(entrants) // 2)]
            finalists = [config for config in entrants[:2] if self.ledger.passes(config)]
            if finalists or not any(config in self.ledger.failures for config in series):
                return finalists

    def final(self, finalists: list[Config], seconds: float) -> tuple[Config, dict[Config, list[int]]]:
        """Time the finalists, the stored config and the default until it is clear whether any is faster."""
        default = self.problem.default
        stored = [config for config in self.problem.stored if config in self.times and self.ledger.passes(config)]
        entrants = list(dict.fromkeys([default, *stored, *finalists]))
        series = self.ledger.final_samples
        first = self.round_count(entrants, seconds / 2, 10, 40)
        rule = DoubleUntilClear(first, least_rounds=2 * first, most_rounds=6 * first, patience_s=1.5 * seconds)
        for count in rule.looks(self.ledger.work_clock):
            new = self.ledger.rounds(entrants, count, self.by(_FINAL_SHARE), final=True)
            self.require_default()
            entrants = [config for config in entrants if config not in self.ledger.failures]
            if len(new.get(default, ())) < count:
                self.cut_short = True
                break
            closest = min(
                (paired_ratio(series[config], series[default], RISK) for config in entrants[1:]), default=None
            )
            if closest is None or closest.high < 1 - MARGIN / 2 or closest.estimate > 1 - MARGIN:
                break
        if default not in series:  # the budget left no time for a final round, so screening must do
            shortest = min(len(self.ledger.samples[config]) for config in entrants)
            series = {config: self.ledger.samples[config][-shortest:] for config in entrants}
        tiers = [[config for config in tier if config in entrants] for tier in (stored, finalists)]
        return _winner(default, tiers, series), series


def _winner(default: Config, tiers: Sequence[Sequence[Config]], series: Mapping[Config, list[int]]) -> Config:
    """The best of a tier must beat the default and the winner of the tiers before it."""
    winner = default
    for tier in tiers:
        challengers = [config for config in tier if _beats(series[config], series[default])]
        if challengers:
            best = min(challengers, key=lambda config: paired_ratio(series[config], series[challengers[0]], 0.5))
            if winner == default or _beats(series[best], series[winner]):
                winner = best
    return winner


def _beats(times: list[int], rival: list[int]) -> bool:
    """Faster by more than the margin and beyond doubt. With too few samples for that, twice as fast."""
    ratio = paired_ratio(times, rival, RISK)
    return (ratio.estimate < 1 - MARGIN and ratio.high < 1 - MARGIN / 2) or 2 * max(times) < min(rival)
