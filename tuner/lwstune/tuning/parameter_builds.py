"""A workload's parameters as builds, for the search."""

import heapq
import random
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice
from math import log2, prod

from lwstune.workload import fitting, sampling
from lwstune.workload.config import Config, Parameters
from lwstune.workload.problem import Workload
from lwstune.workload.results import Failure
from lwstune.workload.sizes import Limits, device_limits
from lwstune.workload.space import DividesByZero, Space

_SAMPLE = 2000  # settings
_MOST_NEIGHBOURS = 600
_SIZES_ON_A_GPU, _SIZES_ON_A_CPU = 12, 2  # timed on each build; a CPU's driver may compile for each


class ParameterBuilds:
    """`load` makes a build ready to launch, and tells its limits."""

    def __init__(
        self, workload: Workload, space: Space, device: object, load: Callable[[Config], Limits | Failure]
    ) -> None:
        self._workload, self._space, self._load = workload, space, load
        self._limits = device_limits(device)
        self._example = cache(self._any_config)
        settings = sampling.SettingWalk(space.parameters, space.restrictions).sample(_SAMPLE, random.Random(0))
        self._sample = [Config(None, setting) for setting in settings if self._example(setting)]

    def sample(self) -> Sequence[Config]:
        return self._sample

    def neighbours(self, build: Config) -> Iterator[Config]:
        settings = islice(sampling.neighbours(self._space.parameters, build.parameters), _MOST_NEIGHBOURS)
        return (Config(None, setting) for setting in settings if self._example(setting))

    def features(self, build: Config) -> list[float]:
        """Each number by its rank and each word apart, and what they do to the launch."""
        found: list[float] = []
        for (_, values), (_, value) in zip(self._space.parameters, build.parameters, strict=True):
            has_words = isinstance(values[-1], str) and len(values) > 2
            found += [value == other for other in values] if has_words else [values.index(value)]
        config = self._example(build.parameters)
        if config is None:  # a stored setting that this device does not allow
            return [*found, 0.0, 0.0]
        items = prod(self._space.extents(config))
        return [*found, log2(items), log2(prod(self._space.tied_size(build.parameters) or ()))]

    def configs(self, build: Config, fastest: Config) -> list[Config]:
        limits = self._load(build)
        legal = [] if isinstance(limits, Failure) else legal_configs(self._workload, build, limits)
        if len(legal) < 2:  # if there is none, timing the example records why
            return legal or [self._example(build.parameters) or build]
        count = _SIZES_ON_A_CPU if self._limits.is_cpu else _SIZES_ON_A_GPU
        assert isinstance(limits, Limits)
        misfit = config_misfit(self._workload, limits)
        if count == _SIZES_ON_A_GPU:  # the likeliest of each number of work-items, since that matters most
            by_items = {prod(c.local_size or ()).bit_length(): c for c in sorted(legal, key=misfit, reverse=True)}
            spread = heapq.nsmallest(count // 3, by_items.values(), key=misfit)
        else:
            spread = []
        carried = [config for config in legal if config.local_size == fastest.local_size]
        return list(dict.fromkeys([*carried, *spread, *heapq.nsmallest(count, legal, key=misfit)]))[:count]

    def _any_config(self, setting: Parameters) -> Config | None:
        space, guarded = self._space, self._workload.guarded
        usual = Config(self._workload.default_size, setting)
        if not (space.local_size or space.why_illegal(usual, guarded, self._limits)):
            return usual
        try:
            return next(space.configs(setting, guarded, self._limits), None)
        except DividesByZero:
            return None


def legal_configs(workload: Workload, build: Config, limits: Limits) -> list[Config]:
    """With every local size that is worth trying on this build of a workload that has a space."""
    assert workload.space is not None
    try:
        return list(workload.space.configs(build.parameters, workload.guarded, limits))
    except DividesByZero:
        return []


def config_misfit(workload: Workload, limits: Limits) -> Callable[[Config], float]:
    """Lower for configs of a space that are more likely to be fast."""

    @cache
    def misfit(config: Config) -> float:
        assert workload.space is not None and config.local_size is not None
        extents = workload.space.extents(config)
        return fitting.rule(extents, limits, None)(config.local_size)

    return misfit
