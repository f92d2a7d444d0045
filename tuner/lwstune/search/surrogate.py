"""Predicting the time of untried sizes from tried ones, to pick the next worth trying."""

from collections.abc import Callable, Collection, Mapping, Sequence
from math import log

import numpy as np

from lwstune.search.gaussian_process import Floats, GaussianProcess, matern
from lwstune.workload.config import Config

_PRIOR_WEIGHT = 0.06  # log time for each unit of misfit
_SPREAD = 0.25  # of log time, around that prior
_NOISE = 0.06
_DARING = 1.0  # standard deviations of optimism
_WORST = 0.9  # how slow a loser is matters little, and would distort its neighbours


def _features(configs: Sequence[Config]) -> Floats:
    """A point for each config, placed so that those a distance of 1 apart take noticeably different times."""
    extents = np.log2([(*(config.local_size or ()), 1, 1, 1)[:3] for config in configs])
    return np.column_stack([extents / (2.0, 3.5, 3.5), extents.sum(axis=1) / 2.5])


class Surrogate:
    """The logarithm of a size's time, as a Gaussian process over those of its extents."""

    def __init__(self, configs: Sequence[Config], misfit: Callable[[Config], float], capacity: int) -> None:
        self._configs, self._capacity = list(configs), capacity
        self._index = {config: i for i, config in enumerate(self._configs)}
        self._mean = self._prior = _PRIOR_WEIGHT * np.array([misfit(config) for config in configs])
        self._process = GaussianProcess(_features(configs), matern, (_NOISE / _SPREAD) ** 2, capacity)

    def take(self, config: Config) -> None:
        self._process.take(self._index[config])

    def learn(self, times: Mapping[Config, float]) -> None:
        """`times` has every size that was taken and ran; the others count as slow."""
        best, taken = min(times.values()), self._process.taken
        observed = np.array([min(log(times.get(self._configs[i], np.inf) / best), _WORST) for i in taken])
        residuals = observed - self._prior[taken]
        self._mean = self._prior + self._process.fit(residuals - (np.median(residuals) if taken else 0.0))[0]

    def propose(self, count: int, among: Collection[Config] | None = None) -> list[Config]:
        """Take up to `count` untried sizes that may be fast and are unlike each other."""
        process = self._process
        closed = np.full(len(self._configs), among is not None)
        closed[[self._index[config] for config in among or ()]] = False
        closed[process.taken] = True
        chosen: list[Config] = []
        while len(chosen) < count and not closed.all() and len(process.taken) < self._capacity:
            i = int(np.argmin(np.where(closed, np.inf, self._mean - _DARING * _SPREAD * np.sqrt(process.variance))))
            closed[i] = True
            chosen.append(self._configs[i])
            process.take(i)
        return chosen
