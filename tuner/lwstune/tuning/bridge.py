"""The bridge from a search, which knows only Configs, to the device."""

import time
from collections.abc import Sequence
from math import inf

from lwstune.measure.drift import DriftWatch, may_throttle
from lwstune.measure.protocol import Trial
from lwstune.measure.runner import WorkloadRunner
from lwstune.workload.config import Config
from lwstune.workload.results import Failure


class Bridge:
    """A WorkloadRunner as the search sees it."""

    def __init__(self, runner: WorkloadRunner, deadline: float) -> None:
        self._runner, self._deadline = runner, deadline
        self._drift = DriftWatch(runner.session, runner.time) if may_throttle(runner.session) else None

    def idle(self) -> float:
        return self._runner.session.link_seconds() + (self._drift.waited_s if self._drift else 0.0)

    def time(self, configs: Sequence[Config], seconds: float) -> list[int | Failure]:
        # The search sets no limit on the one sample that it cannot do without: the default's first.
        self._runner.deadline = inf if seconds == inf else self._deadline
        trials, end = [Trial("subject", config) for config in configs], time.monotonic() + seconds
        samples = self._runner.time(trials, seconds)
        if self._drift and self._drift.recovered_from(trials, samples, min(end, self._deadline)):
            again = self._runner.time(trials, end - time.monotonic())
            return again if len(again) >= len(samples) else samples
        return samples

    def verify(self, config: Config) -> Failure | None:
        self._runner.deadline = self._deadline
        return self._runner.verify(Trial("subject", config))
