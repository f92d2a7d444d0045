"""Timing a few launches against each other, in shuffled rounds."""

import random
from collections.abc import Sequence

from lwstune.measure.protocol import Trial
from lwstune.measure.runner import WorkloadRunner
from lwstune.workload import sizes
from lwstune.workload.results import Failure


class LaunchFailed(Exception):
    pass


class Rounds:
    def __init__(self, runner: WorkloadRunner) -> None:
        self._runner = runner
        self._random = random.Random()  # unseeded, or every look at a doubt would repeat one order's bias
        self.taken: dict[Trial, list[int]] = {}

    def sample(self, trials: Sequence[Trial], rounds: int) -> dict[Trial, list[int]]:
        warm_up = [trial for trial in trials if trial not in self.taken]
        order = [trial for _ in range(rounds) for trial in self._random.sample(trials, len(trials))]
        series: dict[Trial, list[int]] = {trial: [] for trial in trials}
        for trial, sample in zip(order, self._runner.time(warm_up + order)[len(warm_up) :], strict=True):
            if isinstance(sample, Failure):
                raise LaunchFailed(f"{trial.version}'s kernel at {sizes.show(trial.local_size)}: {sample.reason}")
            series[trial].append(sample)
            self.taken.setdefault(trial, []).append(sample)
        return series
