"""The bridge from a search, which knows only Configs, to the device."""

from collections.abc import Sequence
from math import inf

from lwstune.measure.protocol import Trial
from lwstune.measure.runner import WorkloadRunner
from lwstune.workload.config import Config
from lwstune.workload.results import Failure


class Bridge:
    """A WorkloadRunner as the search sees it."""

    def __init__(self, runner: WorkloadRunner, deadline: float) -> None:
        self._runner, self._deadline = runner, deadline

    def time(self, configs: Sequence[Config], seconds: float) -> list[int | Failure]:
        # The search sets no limit on the one sample that it cannot do without: the default's first.
        self._runner.deadline = inf if seconds == inf else self._deadline
        trials = {config: Trial("subject", config) for config in set(configs)}  # one object each, to send once
        return self._runner.time([trials[config] for config in configs], seconds)

    def verify(self, config: Config) -> Failure | None:
        self._runner.deadline = self._deadline
        return self._runner.verify(Trial("subject", config))
