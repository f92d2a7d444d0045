"""Running sizes in shuffled rounds, and keeping every sample."""

import random
from collections.abc import Callable, Sequence
from typing import Protocol

from lwstune.workload.key import Size
from lwstune.workload.results import Candidate, Failure

Choice = Size | None  # None is the driver's


class Measure(Protocol):
    def time(self, sizes: Sequence[Choice], seconds: float) -> list[int | Failure]:
        """A time in ns for each size in order; fewer if `seconds` pass first."""

    def verify(self, size: Choice) -> Failure | None:
        """None if the output is right. Raises TimeoutError if the budget ran out first."""


class Ledger:
    def __init__(self, measure: Measure, clock: Callable[[], float], seed: int) -> None:
        self._measure, self.clock = measure, clock
        self._random = random.Random(seed)
        self.samples: dict[Choice, list[int]] = {}
        self.final_samples: dict[Choice, list[int]] = {}
        self.failures: dict[Choice, Failure] = {}
        self._verified: set[Choice] = set()

    def rounds(self, sizes: Sequence[Choice], count: int, until: float, final: bool = False) -> dict[Choice, list[int]]:
        """Time each size once a round. Returns the whole rounds of those that did not fail, unless only part
        of the first round fitted before `until`."""
        order = [size for _ in range(count) for size in self._random.sample(sizes, len(sizes))]
        samples = self._measure.time(order, until - self.clock()) if order and self.clock() < until else []
        if len(samples) > len(sizes):
            samples = samples[: len(samples) // len(sizes) * len(sizes)]
        elif final and len(samples) < len(sizes):
            samples = []
        series: dict[Choice, list[int]] = {}
        for size, sample in zip(order, samples, strict=False):
            if isinstance(sample, Failure):
                self.samples.setdefault(size, [])
                self.failures[size] = sample
            else:
                series.setdefault(size, []).append(sample)
                (self.final_samples if final else self.samples).setdefault(size, []).append(sample)
        return {size: times for size, times in series.items() if size not in self.failures}

    def passes(self, size: Choice) -> bool:
        """Whether the size's output is known to be right."""
        if size not in self._verified and size not in self.failures:
            try:
                failure = self._measure.verify(size)
            except TimeoutError:
                return False
            if failure is None:
                self._verified.add(size)
            else:
                self.failures[size] = failure
        return size not in self.failures

    def candidates(self) -> tuple[Candidate, ...]:
        return tuple(
            Candidate(
                size,
                tuple(self.samples.get(size, ())),
                tuple(self.final_samples.get(size, ())),
                *((failure.status, failure.reason) if (failure := self.failures.get(size)) else ("ok", "")),
            )
            for size in {**self.samples, **self.final_samples}
        )
