"""Timing a few launches against each other, none of which may fail."""

import random
from collections.abc import Sequence

from lwstune.measure.protocol import Sample, Trial
from lwstune.measure.runner import WorkloadRunner
from lwstune.search.rounds import time_in_rounds


class LaunchFailed(Exception):
    pass


class TrialSampler:
    def __init__(self, runner: WorkloadRunner) -> None:
        self._runner = runner
        self._shuffler = random.Random()  # unseeded, or every look at a doubt would repeat one order's bias
        self.taken: dict[Trial, list[int]] = {}

    def sample(self, trials: Sequence[Trial], rounds: int) -> dict[Trial, list[int]]:
        warm_up = [trial for trial in trials if trial not in self.taken]

        def time_each(order: list[Trial]) -> list[Sample]:
            return self._runner.time(warm_up + order)[len(warm_up) :]

        taken = time_in_rounds(time_each, trials, rounds, self._shuffler)
        for trial, failure in taken.failures.items():
            raise LaunchFailed(f"{trial.code}'s kernel at {trial.config}: {failure.reason}")
        for trial, times in taken.series.items():
            self.taken.setdefault(trial, []).extend(times)
        return taken.series
