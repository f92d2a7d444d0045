"""The search: screen many sizes, race the best, and let a final round on fresh samples decide."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import inf
from statistics import median
from typing import NamedTuple

from lwstune.errors import LwstuneError
from lwstune.search.ledger import Choice, Ledger, Measure
from lwstune.search.modes import Mode
from lwstune.search.statistics import paired_ratio
from lwstune.search.surrogate import Surrogate
from lwstune.workload.key import Size
from lwstune.workload.results import Candidate

MARGIN = 0.01  # a smaller gain is a tie
RISK = 0.002  # of taking noise for a gain, at each look at the final round
_POOL = 500  # the most plausible sizes, among which the surrogate chooses
_FIRST_WAVE = 6
_WIDEST_WAVE = 64
_CLEAR_LOSER = 3.0  # a first launch may be twice as slow as the next
_CONTENDER = 1.5
_SCREENING_SHARE, _RACE_SHARE, _FINAL_SHARE = 0.55, 0.75, 0.95  # of the budget, by when each must end


@dataclass(frozen=True)
class Problem:
    sizes: Sequence[Size]
    misfit: Callable[[Size], float]  # lower for sizes that are more likely to be fast
    default: Choice = None
    stored: Sequence[Choice] = ()  # today's answer, if any, which a tie keeps
    seeds: Sequence[Choice] = ()  # tried first
    compiled: Sequence[Size] = ()  # sizes that cost no compile


class Result(NamedTuple):
    local_size: Choice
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
) -> Result:
    return _Search(problem, Ledger(measure, clock, seed), mode, budget).run()


class _Search:
    def __init__(self, problem: Problem, ledger: Ledger, mode: Mode, budget: float) -> None:
        self.problem, self.ledger, self.mode, self.budget = problem, ledger, mode, budget
        self.start = ledger.clock()
        self.times: dict[Choice, float] = {}  # each on the scale of the first, whatever the device's speed did
        self.anchor = problem.default
        self.cut_short = False

    @property
    def spent(self) -> float:
        return self.ledger.clock() - self.start

    def by(self, share: float) -> float:
        return self.start + share * self.budget

    def run(self) -> Result:
        default = self.problem.default
        first = self.ledger.rounds([default], 1, inf)
        if default not in first:
            raise LwstuneError(f"at its default size: {self.ledger.failures[default].reason}")
        self.times[default] = first[default][0]
        for wave in self.waves():
            self.screen(wave)
            if self.cut_short:
                break
        # Where sizes were dear, telling the best apart is worth a like amount of time.
        allowance = max(0.008, 0.3 * self.spent)
        winner, series = self.final(self.race(allowance), allowance)
        times = (round(median(series[size])) for size in (winner, default))
        return Result(winner, *times, self.ledger.candidates(), self.cut_short)  # type: ignore[call-arg, arg-type]

    def waves(self) -> Iterator[list[Choice]]:
        problem, mode = self.problem, self.mode
        seeds = [size for size in dict.fromkeys([*problem.stored, *problem.seeds]) if size != problem.default]
        seeds = seeds[: int(min(mode.most_sizes / 2, len(seeds)))]
        misfits = {size: problem.misfit(size) for size in {*problem.sizes, *seeds} if size and size != problem.default}
        ranked = sorted(misfits, key=lambda size: (misfits[size], size))
        if mode.most_sizes >= len(ranked) and (mode.least_sizes >= len(ranked) or not ranked):
            ordered = list(dict.fromkeys([*seeds, *ranked]))
            while ordered:
                count = max(_FIRST_WAVE, min(self.affordable(0.1 * self.budget), len(self.times)))
                yield ordered[:count]
                del ordered[:count]
            return
        pool = list(dict.fromkeys([*filter(None, seeds), *ranked[:_POOL]]))
        surrogate = Surrogate(pool, misfits.__getitem__, int(mode.most_sizes))
        for size in filter(None, seeds):
            surrogate.take(size)
        compiled = set(pool) & set(problem.compiled)
        wave: list[Choice] = [
            *seeds,
            *surrogate.propose(int(min(_FIRST_WAVE, mode.least_sizes * 0.6 + 1)) - len(seeds)),
        ]
        paid = 0
        while wave:
            yield wave
            paid += sum(size not in compiled for size in wave)
            surrogate.learn({size: ns for size, ns in self.times.items() if size not in self.ledger.failures})
            affordable = self.affordable(mode.seconds - self.spent)
            if affordable > 2:
                wave = [*surrogate.propose(min(affordable, 2 * len(self.times)))]
            elif paid < mode.least_sizes and len(self.times) <= 2 * mode.least_sizes:
                wave = [*surrogate.propose(int(min(2, mode.least_sizes - paid))), *surrogate.propose(2, compiled)]
            else:
                return

    def affordable(self, seconds: float) -> int:
        """How many more sizes fit in `seconds`, at the cost so far."""
        return int(max(0, min(_WIDEST_WAVE, seconds * len(self.ledger.samples) / max(self.spent, 1e-9))))

    def standings(self) -> list[Choice]:
        return sorted((size for size in self.times if size not in self.ledger.failures), key=self.times.__getitem__)

    def screen(self, wave: list[Choice]) -> None:
        """Time new sizes beside the anchor, so that a change in the device's speed cancels out."""
        until = self.by(_SCREENING_SHARE)
        began = self.ledger.clock()
        first = {size: times[0] for size, times in self.ledger.rounds(wave, 1, until).items()}
        self.cut_short = any(size not in self.ledger.samples for size in wave)
        if not first or not self.standings():
            return
        leader = self.standings()[0]
        if self.anchor in self.ledger.failures:
            self.anchor = leader
        scale, pace = self.times[self.anchor], self.ledger.samples[self.anchor][-1]
        self.times |= {size: scale * ns / pace for size, ns in first.items()}
        bar = self.runner_up_time()
        hopeful = [size for size in first if self.times[size] < _CLEAR_LOSER * bar]
        if not hopeful:
            return
        field = list(dict.fromkeys([self.anchor, leader, *hopeful]))
        count = self.round_count(field, 0.2 * (self.ledger.clock() - began), 1 if pace > 5e7 else 3, 15)
        series = self.ledger.rounds(field, count, until)
        if self.anchor in series:
            beside = series[self.anchor]
            self.times |= {size: scale * paired_ratio(times, beside, 0.5).estimate for size, times in series.items()}
            # The anchor gives way only to a leader that was far faster a second time. Each new leader
            # is a little lucky, and following them all would hand that luck on to every later wave.
            if leader in series and scale > _CONTENDER * self.times[leader]:
                self.anchor = leader

    def runner_up_time(self) -> float:
        """What losers are measured against, since the leader's time may be a fluke."""
        return self.times[self.standings()[:2][-1]]

    def round_count(self, sizes: Sequence[Choice], seconds: float, least: int, most: int) -> int:
        # 15 us stands for the host's share of a launch.
        round_s = sum(min(self.ledger.samples[size][-3:]) + 15e3 for size in sizes) / 1e9
        return max(least, min(most, int(seconds / round_s)))

    def race(self, seconds: float) -> list[Choice]:
        """Halve the contenders on new samples until two are left, and return those whose output is right."""
        while True:
            standings = [size for size in self.standings() if size != self.problem.default]
            # A fast size that is wrong must not keep the right ones out of the race.
            best = next((size for size in standings if self.ledger.passes(size)), self.problem.default)
            if best == self.problem.default or self.times[best] > _CONTENDER * self.times[self.problem.default]:
                return []
            bar = _CONTENDER * self.runner_up_time()
            field = [size for size in standings[standings.index(best) :] if size == best or self.times[size] < bar]
            field = field[: self.mode.contenders]
            series: dict[Choice, list[int]] = {size: [] for size in field}
            while len(field) > 2:
                new = self.ledger.rounds(field, self.round_count(field, seconds / 3, 3, 25), self.by(_RACE_SHARE))
                field = [size for size in field if size not in self.ledger.failures]
                if not field or any(size not in new for size in field):
                    break
                for size in field:
                    series[size] += new[size]
                pace = [median(times) for times in zip(*(series[size] for size in field), strict=True)]
                field.sort(key=lambda size: paired_ratio(series[size], pace, 0.5).estimate)
                field = field[: max(2, len(field) // 2)]
            finalists = [size for size in field[:2] if self.ledger.passes(size)]
            if finalists or not any(size in self.ledger.failures for size in series):
                return finalists

    def final(self, finalists: list[Choice], seconds: float) -> tuple[Choice, dict[Choice, list[int]]]:
        """Time the finalists, the stored size and the default until it is clear whether any is faster."""
        default = self.problem.default
        stored = [size for size in self.problem.stored if size in self.times and self.ledger.passes(size)]
        field = list(dict.fromkeys([default, *stored, *finalists]))
        series = self.ledger.final_samples
        end = self.ledger.clock() + seconds
        for look in range(6):
            count = self.round_count(field, seconds / 2, 10, 40)
            new = self.ledger.rounds(field, count, self.by(_FINAL_SHARE), final=True)
            if default in self.ledger.failures:
                raise LwstuneError(f"at its default size: {self.ledger.failures[default].reason}")
            field = [size for size in field if size not in self.ledger.failures]
            if len(new.get(default, ())) < count:
                self.cut_short = True
                break
            closest = min((paired_ratio(series[size], series[default], RISK) for size in field[1:]), default=None)
            if closest is None or closest.high < 1 - MARGIN / 2 or closest.estimate > 1 - MARGIN:
                break
            if look and self.ledger.clock() > end + seconds:
                break
        if default not in series:  # the budget left no time for a final round, so screening must do
            shortest = min(len(self.ledger.samples[size]) for size in field)
            series = {size: self.ledger.samples[size][-shortest:] for size in field}
        winner = default
        for tier in (stored, finalists):
            challengers = [size for size in tier if size in field and _beats(series[size], series[default])]
            best = min(
                challengers, key=lambda size: paired_ratio(series[size], series[challengers[0]], 0.5), default=winner
            )
            if winner == default or _beats(series[best], series[winner]):
                winner = best
        return winner, series


def _beats(times: list[int], rival: list[int]) -> bool:
    """Faster by more than the margin and beyond doubt. With too few samples for that, twice as fast."""
    ratio = paired_ratio(times, rival, RISK)
    return (ratio.estimate < 1 - MARGIN and ratio.high < 1 - MARGIN / 2) or 2 * max(times) < min(rival)
