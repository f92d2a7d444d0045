"""Choosing a built-in's split of work. The search among local sizes then goes on with the best one."""

from collections.abc import Callable, Iterator
from functools import cache
from statistics import median

from lwstune.search.ledger import Ledger
from lwstune.search.search import Problem
from lwstune.tuning.jobs import Job
from lwstune.workload import fitting, sizes
from lwstune.workload.config import Config, Parameters
from lwstune.workload.results import Failure
from lwstune.workload.sizes import Limits

_SPLITS_IF_RAPID = 2
_ROUNDS = 3


class SplitSearch:
    """`load` makes a split's build ready to launch, and tells its limits."""

    def __init__(self, job: Job, limits: Limits, load: Callable[[Config], Limits | Failure]) -> None:
        self._job, self._limits, self._load = job, limits, load
        self._rule = cache(self._rule_for)
        self.cut_short = False

    def problem(self, compiled: set[Config]) -> Problem:
        def legal(configs: Iterator[Config]) -> list[Config]:
            return [config for config in configs if not self._job.workload.why_illegal(config, self._limits)]

        return Problem(
            configs=(),
            misfit=cache(lambda config: self._rule(config.parameters)(config.local_size)),
            stored=legal(iter(self._job.stored)),
            seeds=legal(map(Config, self._job.imported)),
            compiled=list(compiled),
            exploration=self,
            configs_of=self._configs_of,
        )

    def run(self, ledger: Ledger, default: Config, until: float) -> dict[Config, float]:
        """Time each split at a few likely sizes."""
        splits = list(self._job.workload.splits(self._limits.is_cpu))
        rapid = self._job.options.mode == "rapid"
        configs = [default]
        for parameters in splits[: _SPLITS_IF_RAPID if rapid else None]:
            self.cut_short |= ledger.clock() >= until
            if not self.cut_short and isinstance(limits := self._load(Config(None, parameters)), Limits):
                extents = self._rule(parameters).global_size
                wishes = self._wishes(parameters)[: 1 if rapid else 2 if limits.is_cpu else None]
                configs += [Config(fitting.fit(extents, True, limits, [wish]), parameters) for wish in wishes]
        configs = [config for config in dict.fromkeys(configs) if config not in ledger.failures]
        series = ledger.rounds(configs, _ROUNDS, until)
        self.cut_short |= any(config not in ledger.samples for config in configs)
        return {default: ledger.samples[default][0]} | {config: median(times) for config, times in series.items()}

    def _rule_for(self, parameters: Parameters) -> fitting.Preference:
        workload = self._job.workload.with_split(parameters)
        return fitting.rule(workload.global_size, self._limits, workload.preferred)

    def _wishes(self, parameters: Parameters) -> list[fitting.Preference]:
        rule = self._rule(parameters)
        similar = [fitting.resemble(*model, rule.global_size, self._limits) for model in self._job.neighbours[:1]]
        usual = fitting.rule(rule.global_size, self._limits, None).items
        around = [
            rule._replace(width=max(rule.width * halves // 2, 1), items=usual * quarters // 4)
            for halves in (2, 1, 3, 4)
            for quarters in range(4, 9)
        ]
        return [rule, *similar, *around]

    def _configs_of(self, build: Config) -> list[Config]:
        if isinstance(limits := self._load(build), Failure):
            return []
        dense = self._job.options.mode == "exhaustive" and not limits.is_cpu
        pool = sizes.candidates(self._rule(build.parameters).global_size, True, limits, dense)
        return [Config(size, build.parameters) for size in pool]
