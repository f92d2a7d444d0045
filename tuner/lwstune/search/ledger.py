"""Every sample and verdict of one search."""

import random
from collections.abc import Callable, Sequence
from typing import Protocol

from lwstune.search.rounds import time_in_rounds
from lwstune.workload.config import Config
from lwstune.workload.results import Candidate, Failure


class Measure(Protocol):
    def time(self, configs: Sequence[Config], seconds: float) -> list[int | Failure]:
        """A time in ns for each config in order; fewer if `seconds` pass first."""

    def verify(self, config: Config) -> Failure | None:
        """None if the output is right. Raises TimeoutError if the budget ran out first."""


def timing_until(
    deadline: float, measure: Measure, clock: Callable[[], float]
) -> Callable[[list[Config]], list[int | Failure]]:
    def time_each(order: list[Config]) -> list[int | Failure]:
        seconds = deadline - clock()
        return measure.time(order, seconds) if seconds > 0 else []

    return time_each


class Ledger:
    def __init__(self, measure: Measure, clock: Callable[[], float], seed: int, idle: Callable[[], float]) -> None:
        self._measure, self.clock, self._idle = measure, clock, idle
        self._shuffler = random.Random(seed)
        self.samples: dict[Config, list[int]] = {}
        self.final_samples: dict[Config, list[int]] = {}
        self.failures: dict[Config, Failure] = {}
        self.verified: set[Config] = set()

    def work_clock(self) -> float:
        """It stands still while we wait for a link, or for a device to cool. Budgets are by `clock`, effort by this."""
        return self.clock() - self._idle()

    def rounds(
        self, configs: Sequence[Config], count: int, until: float, final: bool = False
    ) -> dict[Config, list[int]]:
        """The new samples of the configs that did not fail. A final keeps whole rounds only."""

        taken = time_in_rounds(timing_until(until, self._measure, self.clock), configs, count, self._shuffler)
        for config, failure in taken.failures.items():
            self.reject(config, failure)
        if final and not taken.whole:
            return {}
        for config, times in taken.series.items():
            (self.final_samples if final else self.samples).setdefault(config, []).extend(times)
        return {config: times for config, times in taken.series.items() if config not in self.failures}

    def reject(self, config: Config, failure: Failure) -> None:
        self.samples.setdefault(config, [])
        self.failures[config] = failure

    def passes(self, config: Config) -> bool:
        """Whether the config's output is known to be right."""
        if config not in self.verified and config not in self.failures:
            try:
                failure = self._measure.verify(config)
            except TimeoutError:
                return False
            if failure is None:
                self.verified.add(config)
            else:
                self.reject(config, failure)
        return config not in self.failures

    def candidates(self) -> tuple[Candidate, ...]:
        return tuple(self.candidate(config) for config in {**self.samples, **self.final_samples})

    def candidate(self, config: Config) -> Candidate:
        failure = self.failures.get(config)
        return Candidate(
            local_size=config.local_size,
            samples=tuple(self.samples.get(config, ())),
            final_samples=tuple(self.final_samples.get(config, ())),
            status=failure.status if failure else "ok",
            reason=failure.reason if failure else "",
            parameters=config.parameters,
            specialization=config.specialization,
        )
