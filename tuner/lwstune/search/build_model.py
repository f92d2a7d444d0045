"""Predicting how fast an untried build will run and how long it will take to make, from those that were tried."""

from collections.abc import Iterable, Mapping, Sequence
from math import erf, pi, sqrt

import numpy as np

from lwstune.search.gaussian_process import Floats, GaussianProcess, matern

_NOISE = 0.02  # of the variance
_SPREAD = 0.25  # of speed over the best's, before anything is known
_COST_WEIGHT = 0.5  # a build that takes four times as long must promise twice as much
_MARGIN = 0.01  # a smaller gain is none


def _kernel(gaps: Floats) -> Floats:
    """Half is a sum over the features, which a few builds pin down in any space. The other half lets them interact."""
    apart = np.exp(-2 * gaps).mean(axis=1) if gaps.shape[1] else 1.0
    return (apart + matern(gaps)) / 2


class BuildModel:
    """The speed of builds, each a row of `features`, as a share of the best one's."""

    def __init__(self, features: Floats, speeds: Mapping[int, float], seconds: Mapping[int, float], room: int) -> None:
        span = np.ptp(features, axis=0)
        self._points = ((features - features.min(axis=0)) / np.where(span > 0, span, 1))[:, span > 0]
        self._process = GaussianProcess(self._points, _kernel, _NOISE, len(speeds) + room)
        self._open = np.ones(len(features), bool)
        for row in speeds:
            self.take(row)
        observed = np.array(list(speeds.values()))
        level = observed.mean() if len(speeds) > 2 else 0.8
        expected, surprises = self._process.fit(observed - level)
        self._mean = level + expected
        self._spread = sqrt((np.square(surprises).sum() + 4 * _SPREAD**2) / (len(speeds) + 4))
        self._cost = self._log_cost(seconds)

    def take(self, row: int) -> None:
        self._process.take(row)
        self._open[row] = False

    def close(self, rows: Iterable[int]) -> None:
        """Never propose these."""
        self._open[list(rows)] = False

    def expected_gains(self) -> Floats:
        """For each build, the share by which it is expected to beat the best, counting a loss as nothing."""
        deviation = self._spread * np.sqrt(self._process.variance + _NOISE)
        z = (self._mean - 1 - _MARGIN) / deviation
        below = (1 + np.array([erf(value / sqrt(2)) for value in z])) / 2
        gains: Floats = deviation * (z * below + np.exp(-np.square(z) / 2) / sqrt(2 * pi))
        return gains

    def propose(self) -> tuple[int, float] | None:
        """Take the build that promises most for its cost. Returns it with its expected gain."""
        if not self._open.any():
            return None
        gains = self.expected_gains()
        row = int(np.argmax(np.where(self._open, gains / np.exp(_COST_WEIGHT * self._cost), -np.inf)))
        self.take(row)
        return row, float(gains[row])

    def _log_cost(self, seconds: Mapping[int, float]) -> Floats:
        """Ridge regression, one feature at a time."""
        rows: Sequence[int] = list(seconds)
        if len(rows) < 3:
            return np.zeros(len(self._points))
        centred = self._points - self._points[rows].mean(axis=0)
        residuals = np.log(np.maximum(list(seconds.values()), 1e-3))
        residuals -= residuals.mean()
        slopes = np.zeros(centred.shape[1])
        for _ in range(8):
            for feature, column in enumerate(centred[rows].T):
                step = ((column * residuals).sum() - 0.3 * slopes[feature]) / (np.square(column).sum() + 0.3)
                slopes[feature] += step
                residuals -= step * column
        cost: Floats = np.einsum("jk,k->j", centred, slopes)
        return cost
