"""Timing launches by their events, or by the wall clock where events lie."""

import time
from collections.abc import Callable, Sequence
from statistics import median

import pyopencl as cl

from lwstune.measure.launch import Refused
from lwstune.measure.launcher import Launcher
from lwstune.measure.protocol import NO_TRIAL, Sample, Trial
from lwstune.workload.results import Failure

_BATCH = 96
_SHORTEST_NS = 50  # no device starts and ends a kernel sooner
_SLOWEST_RATIO = 100  # how much slower than the last an untried size may turn out to be
_WALL_SAMPLE_NS = 2e6


def event_ns(event: cl.Event) -> int:
    return int(event.profile.end - event.profile.start)


class Stopwatch:
    """`mark` tells the parent which trial is running; `prepare`, if set, runs before each timed launch."""

    def __init__(self, launcher: Launcher, mark: Callable[[int], None], wall_clock: bool) -> None:
        self._launcher, self._mark = launcher, mark
        self._device_queue = launcher.device_queue
        self.wall_clock = wall_clock or bool(self._device_queue.why_events_lie)
        self.prepare: Callable[[], None] | None = None
        self._known: dict[Trial, int] = {}
        self._typical_ns = 0.0
        self._enqueue_ns = 20_000.0

    def run(self, trial: Trial, index: int = 0) -> tuple[int, int]:
        """Launch and wait, under the deadline. Returns the event's time and the wall's."""
        self._device_queue.queue.finish()
        self._mark(index)
        start = time.perf_counter_ns()
        try:
            event = self._launcher.enqueue(trial)
            event.wait()
            wall_ns = time.perf_counter_ns() - start
        except Refused:
            self._mark(NO_TRIAL)
            raise
        self._mark(NO_TRIAL)
        return wall_ns if self.wall_clock else event_ns(event), wall_ns

    def _run_prepared(self, trial: Trial, index: int = 0) -> tuple[int, int]:
        if self.prepare is not None:
            self.prepare()
        return self.run(trial, index)

    def audit(self, trial: Trial) -> None:
        """Give up on events if, launch after launch, they read far below the wall clock."""
        overhead = 3 * self._device_queue.round_trip_ns + 50_000
        for _ in range(0 if self.wall_clock else 8):
            elapsed, wall_ns = self._run_prepared(trial)
            if elapsed >= _SHORTEST_NS and 5 * elapsed + overhead >= wall_ns >= elapsed / 5:
                self._typical_ns = self._typical_ns or elapsed
                return
            time.sleep(0.003)  # past whatever kept the host from seeing the launch end
        self.wall_clock = True

    def time(self, trials: Sequence[Trial], seconds: float, one_by_one: bool) -> list[Sample]:
        """A sample for each trial in order, stopping early once `seconds` have passed."""
        end = time.monotonic() + seconds
        samples: list[Sample] = []
        while len(samples) < len(trials) and (left := end - time.monotonic()) > 0:
            first = len(samples)
            count = 1 if one_by_one or self.wall_clock else self._batch_length(trials[first : first + _BATCH], left)
            batch = trials[first : first + count]
            new = [self._by_wall(batch[0], first)] if self.wall_clock else self._by_events(batch, first)
            timed = {trial: sample for trial, sample in zip(batch, new, strict=True) if isinstance(sample, int)}
            if not self.wall_clock and any(sample < _SHORTEST_NS for sample in new if isinstance(sample, int)):
                self.wall_clock = True
                continue
            self._known |= timed
            self._typical_ns = median(timed.values()) if timed else self._typical_ns
            samples += new
        self._mark(NO_TRIAL)
        return samples

    def _batch_length(self, trials: Sequence[Trial], seconds: float) -> int:
        expected_ns = 0.0
        for count, trial in enumerate(trials):
            expected_ns += self._known.get(trial, _SLOWEST_RATIO * self._typical_ns)
            # On a CPU a bad size takes the process down, and must be alone to be blamed.
            alone = self._device_queue.is_cpu and not (trial in self._known and trials[0] in self._known)
            if count and (alone or expected_ns > seconds * 1e9):
                return count
        return len(trials)

    def _by_events(self, trials: Sequence[Trial], first: int) -> list[Sample]:
        self._mark(first)
        # A GPU that waits for each launch adds the host's jitter to it: 15% for a short kernel. One that
        # finds its queue full repeats to 1%, so it is held until the host is far enough ahead.
        lead_ns = len(trials) * (1.3 * self._enqueue_ns - self._typical_ns) + 50_000
        if not self._device_queue.is_cpu and self.prepare is None:
            self._device_queue.hold(max(lead_ns, 50_000))
        start = time.perf_counter_ns()
        events: list[cl.Event | Failure] = []
        for trial in trials:
            if self.prepare is not None:
                self.prepare()
            try:
                events.append(self._launcher.enqueue(trial))
            except Refused as refusal:
                events.append(refusal.failure)
        each_ns = (time.perf_counter_ns() - start) / len(trials)
        self._enqueue_ns = 0.7 * self._enqueue_ns + 0.3 * min(each_ns, 2 * self._enqueue_ns)
        for index, event in enumerate(events, first):
            if isinstance(event, cl.Event):
                self._mark(index)
                event.wait()
        return [event if isinstance(event, Failure) else event_ns(event) for event in events]

    def _by_wall(self, trial: Trial, index: int) -> Sample:
        """Short kernels go in a train, so that the round trip is a small share of the sample."""
        try:
            if trial not in self._known:
                self._run_prepared(trial, index)  # which may compile
            if self.prepare is not None:
                return self._run_prepared(trial, index)[1]
            count = max(1, min(32, int(_WALL_SAMPLE_NS / self._known.get(trial, _WALL_SAMPLE_NS))))
            self._mark(index)
            start = time.perf_counter_ns()
            for _ in range(count):
                self._launcher.enqueue(trial)
            self._device_queue.queue.finish()
            return (time.perf_counter_ns() - start) // count
        except Refused as refusal:
            return refusal.failure
