"""Predicting the time of untried sizes from tried ones, to pick the next worth trying."""

from collections.abc import Callable, Collection, Mapping, Sequence
from math import log, log2, prod

import numpy as np

from lwstune.workload.key import Size

_PRIOR_WEIGHT = 0.06  # log time for each unit of misfit
_SPREAD = 0.25  # of log time, around that prior
_NOISE = 0.06
_DARING = 1.0  # standard deviations of optimism
_WORST = 0.9  # how slow a loser is matters little, and would distort its neighbours


class Surrogate:
    """A Gaussian process over the logarithms of a size's extents, updated one size at a time."""

    def __init__(self, sizes: Sequence[Size], misfit: Callable[[Size], float], capacity: int) -> None:
        self._sizes = list(sizes)
        self._index = {size: i for i, size in enumerate(self._sizes)}
        self._prior = _PRIOR_WEIGHT * np.array([misfit(size) for size in sizes])
        self._prior -= self._prior.min()
        extents = np.log2([(*size, 1, 1)[:3] for size in sizes])
        self._features = np.column_stack([extents / (2.0, 3.5, 3.5), [log2(prod(size)) / 2.5 for size in sizes]])
        self._factor = np.zeros((capacity, len(sizes)))  # the rows of a Cholesky factor, for every size
        self._variance = np.full(len(sizes), _SPREAD**2)
        self._taken: list[tuple[int, float]] = []
        self._mean = self._prior

    def take(self, size: Size) -> None:
        """Note that a size will be measured. That alone makes its neighbours less uncertain."""
        i, n = self._index[size], len(self._taken)
        distance = np.sqrt(((self._features - self._features[i]) ** 2).sum(axis=1)) * 3**0.5
        covariance = _SPREAD**2 * (1 + distance) * np.exp(-distance)
        # einsum, not @: the threads of a BLAS library would go on spinning while a CPU device is timed.
        covariance -= np.einsum("k,kj->j", self._factor[:n, i], self._factor[:n])
        pivot = float(np.sqrt(max(covariance[i], 0.0) + _NOISE**2))
        self._factor[n] = covariance / pivot
        self._variance = np.maximum(self._variance - self._factor[n] ** 2, 0.0)
        self._taken.append((i, pivot))

    def learn(self, times: Mapping[Size | None, float]) -> None:
        """`times` has every size that was taken and ran; the others count as slow."""
        best = min(times.values())
        indices = [i for i, _ in self._taken]
        observed = np.array([min(log(times.get(self._sizes[i], np.inf) / best), _WORST) for i in indices])
        residuals = observed - self._prior[indices]
        level = float(np.median(residuals)) if indices else 0.0
        weights = np.zeros(len(indices))
        for n, (i, pivot) in enumerate(self._taken):
            weights[n] = (residuals[n] - level - (self._factor[:n, i] * weights[:n]).sum()) / pivot
        self._mean = self._prior + np.einsum("k,kj->j", weights, self._factor[: len(indices)])

    def propose(self, count: int, among: Collection[Size] | None = None) -> list[Size]:
        """Take up to `count` untried sizes that may be fast and are unlike each other."""
        closed = np.zeros(len(self._sizes), bool) if among is None else np.ones(len(self._sizes), bool)
        closed[[self._index[size] for size in among or ()]] = False
        closed[[i for i, _ in self._taken]] = True
        chosen: list[Size] = []
        while len(chosen) < count and not closed.all() and len(self._taken) < len(self._factor):
            i = int(np.argmin(np.where(closed, np.inf, self._mean - _DARING * np.sqrt(self._variance))))
            closed[i] = True
            chosen.append(self._sizes[i])
            self.take(self._sizes[i])
        return chosen
