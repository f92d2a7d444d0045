"""A Gaussian process over a fixed list of points, which are measured one at a time.

It uses einsum, not @: the threads of a BLAS library would go on spinning while a CPU device is timed.
"""

from collections.abc import Callable
from math import sqrt

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def matern(gaps: Floats) -> Floats:
    """The covariance of two points, from a row of their gaps along each feature."""
    distance: Floats = np.sqrt(3 * np.square(gaps).sum(axis=1))
    return (1 + distance) * np.exp(-distance)


class GaussianProcess:
    """Each point starts with a variance of 1, of which `noise` is a share. At most `room` points can be taken."""

    def __init__(self, points: Floats, kernel: Callable[[Floats], Floats], noise: float, room: int) -> None:
        self._points, self._kernel, self._noise = points, kernel, noise
        self._factor = np.zeros((room, len(points)))  # the rows of a Cholesky factor, for every point
        self.variance = np.ones(len(points))
        self.taken: list[int] = []
        self._pivots: list[float] = []

    def take(self, point: int) -> None:
        """Note that a point is measured, or will be. That alone makes those like it less uncertain."""
        rank = len(self.taken)
        covariance = self._kernel(np.abs(self._points - self._points[point]))
        covariance -= np.einsum("k,kj->j", self._factor[:rank, point], self._factor[:rank])
        self.taken.append(point)
        self._pivots.append(sqrt(max(covariance[point], 0.0) + self._noise))
        self._factor[rank] = covariance / self._pivots[-1]
        self.variance = np.maximum(self.variance - np.square(self._factor[rank]), 0.0)

    def fit(self, residuals: Floats) -> tuple[Floats, Floats]:
        """From the residuals of the points taken: that expected of every point, and how much each was a surprise."""
        weights = np.zeros(len(residuals))
        for rank, (point, pivot) in enumerate(zip(self.taken, self._pivots, strict=True)):
            weights[rank] = (residuals[rank] - (self._factor[:rank, point] * weights[:rank]).sum()) / pivot
        return np.einsum("k,kj->j", weights, self._factor[: len(weights)]), weights
