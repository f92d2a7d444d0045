"""Predicting the time of untried sizes from tried ones, to pick the next worth trying."""

from collections.abc import Callable, Collection, Mapping, Sequence
from math import log

import numpy as np
from numpy.typing import NDArray

from lwstune.workload.config import Config

_PRIOR_WEIGHT = 0.06  # log time for each unit of misfit
_SPREAD = 0.25  # of log time, around that prior
_NOISE = 0.06
_DARING = 1.0  # standard deviations of optimism
_WORST = 0.9  # how slow a loser is matters little, and would distort its neighbours


def _features(configs: Sequence[Config]) -> NDArray[np.float64]:
    """A point for each config, placed so that those a distance of 1 apart take noticeably different times."""
    extents = np.log2([(*(config.local_size or ()), 1, 1, 1)[:3] for config in configs])
    return np.column_stack([extents / (2.0, 3.5, 3.5), extents.sum(axis=1) / 2.5])


class Surrogate:
    """A Gaussian process over the logarithms of a size's extents, updated one size at a time."""

    def __init__(self, configs: Sequence[Config], misfit: Callable[[Config], float], capacity: int) -> None:
        self._configs = list(configs)
        self._index = {config: i for i, config in enumerate(self._configs)}
        self._prior = _PRIOR_WEIGHT * np.array([misfit(config) for config in configs])
        self._prior -= self._prior.min()
        self._features = _features(configs)
        self._factor = np.zeros((capacity, len(configs)))  # the rows of a Cholesky factor, for every size
        self._variance = np.full(len(configs), _SPREAD**2)
        self._taken: list[tuple[int, float]] = []
        self._mean = self._prior

    def take(self, config: Config) -> None:
        """Note that a size will be measured. That alone makes its neighbours less uncertain."""
        i, n = self._index[config], len(self._taken)
        distance = np.sqrt(((self._features - self._features[i]) ** 2).sum(axis=1)) * 3**0.5
        covariance = _SPREAD**2 * (1 + distance) * np.exp(-distance)
        # einsum, not @: the threads of a BLAS library would go on spinning while a CPU device is timed.
        covariance -= np.einsum("k,kj->j", self._factor[:n, i], self._factor[:n])
        pivot = float(np.sqrt(max(covariance[i], 0.0) + _NOISE**2))
        self._factor[n] = covariance / pivot
        self._variance = np.maximum(self._variance - self._factor[n] ** 2, 0.0)
        self._taken.append((i, pivot))

    def learn(self, times: Mapping[Config, float]) -> None:
        """`times` has every size that was taken and ran; the others count as slow."""
        best = min(times.values())
        indices = [i for i, _ in self._taken]
        observed = np.array([min(log(times.get(self._configs[i], np.inf) / best), _WORST) for i in indices])
        residuals = observed - self._prior[indices]
        level = float(np.median(residuals)) if indices else 0.0
        weights = np.zeros(len(indices))
        for n, (i, pivot) in enumerate(self._taken):
            weights[n] = (residuals[n] - level - (self._factor[:n, i] * weights[:n]).sum()) / pivot
        self._mean = self._prior + np.einsum("k,kj->j", weights, self._factor[: len(indices)])

    def propose(self, count: int, among: Collection[Config] | None = None) -> list[Config]:
        """Take up to `count` untried sizes that may be fast and are unlike each other."""
        closed = np.zeros(len(self._configs), bool) if among is None else np.ones(len(self._configs), bool)
        closed[[self._index[config] for config in among or ()]] = False
        closed[[i for i, _ in self._taken]] = True
        chosen: list[Config] = []
        while len(chosen) < count and not closed.all() and len(self._taken) < len(self._factor):
            i = int(np.argmin(np.where(closed, np.inf, self._mean - _DARING * np.sqrt(self._variance))))
            closed[i] = True
            chosen.append(self._configs[i])
            self.take(self._configs[i])
        return chosen
