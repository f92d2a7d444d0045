"""Noticing that a device has slowed down, as a hot phone does, and waiting for it to recover.

Sizes are timed in turns, so a slow change hits all alike. But a throttled device may rank them otherwise, since its
memory does not slow with its cores, and the times that are stored would be those of a hot device.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import median

from lwstune.measure.protocol import Sample, Trial
from lwstune.measure.session import DeviceSession

_DRIFT = 1.15
_LEAST_SAMPLES = 3  # of a launch in one batch, whose least is its time
_WARMER = 2.0  # degrees, below which heat is not the cause
_FIRST_PAUSE_S, _LONGEST_WAIT_S = 0.25, 16.0


def may_throttle(session: DeviceSession) -> bool:
    """A card has its own cooling, and this machine's cores are more often shared than hot."""
    device = session.device
    return bool(device and (device.on or (device.hardware == "host" and device.type_name != "CPU")))


class DriftWatch:
    """Its references are the launches that the search repeats anyway, so it costs nothing until they slow down."""

    def __init__(self, session: DeviceSession, time_each: Callable[[Sequence[Trial]], list[Sample]]) -> None:
        self._session, self._time_each = session, time_each
        self._best: dict[Trial, int] = {}
        self.waited_s = 0.0
        if session.cooling is None:
            session.cooling = _LONGEST_WAIT_S, session.temperature()

    def recovered_from(self, trials: Sequence[Trial], samples: Sequence[Sample], deadline: float) -> bool:
        """Whether these samples were taken at a lower speed than the device now has again."""
        now = _least_times(trials, samples)
        ratios = {trial: ns / self._best[trial] for trial, ns in now.items() if trial in self._best}
        if not ratios or median(ratios.values()) < _DRIFT:
            self._best |= {trial: min(ns, self._best.get(trial, ns)) for trial, ns in now.items()}
            return False
        began = time.monotonic() - self._session.link_seconds()
        recovered = self._wait(min(ratios, key=self._best.__getitem__), deadline)
        self.waited_s += time.monotonic() - self._session.link_seconds() - began
        if not recovered:  # this is its speed from now on
            self._best = now
        return recovered

    def _wait(self, reference: Trial, deadline: float) -> bool:
        assert self._session.cooling is not None
        (patience, at_first), pause, began = self._session.cooling, _FIRST_PAUSE_S, time.monotonic()
        while True:
            trials = [reference] * _LEAST_SAMPLES
            if (ns := _least_times(trials, self._time_each(trials)).get(reference)) is None:
                return False
            if ns < (1 + _DRIFT) / 2 * self._best[reference]:
                return True
            degrees = self._session.temperature()
            if at_first and degrees and degrees < at_first + _WARMER:
                return False
            # Where nothing tells that it is heat, it may be another program, and only a short wait is tried.
            limit = min(patience if at_first else patience / 16, (deadline - began) / 4)
            if time.monotonic() - began + pause > limit:
                self._session.cooling = patience / 2, at_first
                return False
            time.sleep(pause)
            pause *= 2


def _least_times(trials: Sequence[Trial], samples: Sequence[Sample]) -> dict[Trial, int]:
    series = defaultdict(list)
    for trial, sample in zip(trials, samples, strict=False):
        if isinstance(sample, int):
            series[trial].append(sample)
    return {trial: min(times) for trial, times in series.items() if len(times) >= _LEAST_SAMPLES}
