"""Timing launches by their events, or by the wall clock where events lie."""

import time
from collections.abc import Callable, Iterator, Sequence
from math import inf
from statistics import median

from lwstune.device.driver import Timed
from lwstune.device.statuses import status_name
from lwstune.device.wire import Batch
from lwstune.measure.launch import Refused
from lwstune.measure.launcher import Launcher
from lwstune.measure.protocol import Sample, Trial
from lwstune.workload.results import Failure

_BATCH = 96
_MOST_IN_A_MESSAGE = 1024  # trials
_SHORTEST_NS = 50  # no device starts and ends a kernel sooner
_SLOWEST_RATIO = 100  # how much slower than the last an untried size may turn out to be
_WALL_SAMPLE_NS = 2e6
_AUDIT_NS, _SHORTEST_TRAIN = 30e6, 8


def _refusal(status: int) -> Refused:
    return Refused(f"clEnqueueNDRangeKernel failed: {status_name(status)}")


class Stopwatch:
    """`prepare`, if set, runs before each timed launch."""

    def __init__(self, launcher: Launcher, wall_clock: bool) -> None:
        self._launcher, self._device_queue = launcher, launcher.device_queue
        self._driver = launcher.device_queue.driver
        self.wall_clock = wall_clock or bool(self._device_queue.why_events_lie)
        self.prepare: Callable[[], None] | None = None
        self._known: dict[Trial, int] = {}
        self._typical_ns = 0.0
        self._enqueue_ns = 20_000.0

    def run(self, trial: Trial) -> Callable[[], Batch]:
        """Launch it alone, under the deadline. What is returned waits for it, and may raise Refused."""
        self._driver.finish()
        self._launcher.enqueue(trial, 0)
        timed = self._driver.wait()

        def result() -> Batch:
            if status := (batch := timed.result()).timings[0].status:
                raise _refusal(status)
            return batch

        return result

    def audit(self, trial: Trial) -> None:
        """Give up on events if, launch after launch, they read far below the wall clock."""
        overhead, least_wall_ns = 3 * self._device_queue.round_trip_ns + 50_000, inf
        for _ in range(0 if self.wall_clock else 8):
            if self.prepare is not None:
                self.prepare()
            _, wall_ns, (timing,) = self.run(trial)()
            least_wall_ns, most_ns = min(least_wall_ns, wall_ns), 5 * timing.ns + overhead
            is_time = timing.ns >= _SHORTEST_NS and wall_ns >= timing.ns / 5
            if is_time and (wall_ns <= most_ns or self._ns_for_one_more(trial, least_wall_ns) <= most_ns):
                self._typical_ns = self._typical_ns or timing.ns
                return
            time.sleep(0.003)  # past whatever kept the agent from seeing the launch end
        self.wall_clock = True

    def _ns_for_one_more(self, trial: Trial, alone_ns: float) -> float:
        """By the wall clock. A GPU that was idle, or serves other processes too, is late only for a train's first."""
        count = min(32, int(_AUDIT_NS / alone_ns))
        if count < _SHORTEST_TRAIN:
            return inf
        for _ in range(count):
            if self.prepare is not None:
                self.prepare()
            self._launcher.enqueue(trial, 0)
        return (self._driver.wait(all_at_once=True).result().wall_ns - alone_ns) / (count - 1)

    def time(self, trials: Sequence[Trial], seconds: float, one_by_one: bool) -> list[Sample]:
        """A sample for each trial in order, stopping early once `seconds` have passed."""
        end = time.monotonic() + seconds
        # Before any launch is queued, as this may have to ask the device.
        refused = {trial: failure for trial in dict.fromkeys(trials) if (failure := self._why_refused(trial))}
        samples: list[Sample] = []
        while len(samples) < len(trials) and (left := end - time.monotonic()) > 0:
            first, was_wall_clock = len(samples), self.wall_clock
            ahead = trials[first : first + _MOST_IN_A_MESSAGE]
            ahead = ahead[: self._affordable(ahead, left)]
            live = [(index, trial) for index, trial in enumerate(ahead, first) if trial not in refused]
            new = self._round_trip(live, left, one_by_one)
            if self.wall_clock == was_wall_clock:
                for trial in ahead:
                    if (sample := refused.get(trial) or next(new, None)) is None:
                        break
                    samples.append(sample)
        return samples

    def _why_refused(self, trial: Trial) -> Failure | None:
        try:
            self._launcher.concrete(trial)
        except Refused as refusal:
            return refusal.failure
        return None

    def _affordable(self, trials: Sequence[Trial], seconds: float) -> int:
        """How many can be planned now. How a trial's repeats are launched depends on its first sample."""
        expected_ns, new = 0.0, set()
        for count, trial in enumerate(trials):
            expected_ns += self._known.get(trial, _SLOWEST_RATIO * self._typical_ns)
            if count and (trial in new or expected_ns > seconds * 1e9):
                return count
            if trial not in self._known and (self.wall_clock or self._device_queue.is_cpu):
                new.add(trial)
        return len(trials)

    def _round_trip(self, trials: Sequence[tuple[int, Trial]], seconds: float, one_by_one: bool) -> Iterator[Sample]:
        """Trials come with their indices. The agent stops between two batches once `seconds` have passed."""
        batches: list[list[tuple[int, Trial]]] = []
        for index, trial in trials:
            last = batches[-1] if batches and not (one_by_one or self.wall_clock) else []
            # On a CPU a bad size takes the process down, and must be alone to be blamed.
            is_safe = last and (not self._device_queue.is_cpu or (trial in self._known and last[0][1] in self._known))
            if is_safe and len(last) < _BATCH:
                last.append((index, trial))
            else:
                batches.append([(index, trial)])
        waits = [self._by_wall(*b[0], seconds) if self.wall_clock else self._by_events(b, seconds) for b in batches]
        samples: list[Sample] = []
        for batch, timed in zip(batches, waits, strict=True):
            if batch is not batches[0] and timed.answer.was_skipped:
                break
            new = self._samples(timed.result())
            if not self.wall_clock and any(sample < _SHORTEST_NS for sample in new if isinstance(sample, int)):
                self.wall_clock = True
                break
            times = {trial: ns for (_, trial), ns in zip(batch, new, strict=True) if isinstance(ns, int)}
            self._known |= times
            self._typical_ns = median(times.values()) if times else self._typical_ns
            samples += new
        return iter(samples)

    def _samples(self, batch: Batch) -> list[Sample]:
        count = len(batch.timings)
        if self.wall_clock:
            status = next((timing.status for timing in batch.timings if timing.status), 0)
            return [_refusal(status).failure if status else max(batch.wall_ns // count, 1)]
        self._enqueue_ns = 0.7 * self._enqueue_ns + 0.3 * min(batch.enqueue_ns / count, 2 * self._enqueue_ns)
        return [_refusal(timing.status).failure if timing.status else timing.ns for timing in batch.timings]

    def _by_events(self, trials: Sequence[tuple[int, Trial]], seconds: float) -> Timed:
        # A GPU that waits for each launch adds the agent's jitter to it: 15% for a short kernel. One that
        # finds its queue full repeats to 1%, so it is held until the agent is far enough ahead.
        lead_ns = len(trials) * (1.3 * self._enqueue_ns - self._typical_ns) + 50_000
        if not self._device_queue.is_cpu and self.prepare is None:
            self._device_queue.hold(max(lead_ns, 50_000))
        for index, trial in trials:
            if self.prepare is not None:
                self.prepare()
            self._launcher.enqueue(trial, index)
        return self._driver.wait(stop_after_s=seconds)

    def _by_wall(self, index: int, trial: Trial, seconds: float) -> Timed:
        """Short kernels go in a train, so that the wait for the device is a small share of the sample."""
        train = max(1, min(32, int(_WALL_SAMPLE_NS / self._known.get(trial, _WALL_SAMPLE_NS))))
        for is_sample in [False] * (trial not in self._known) + [True]:  # the first launch may compile
            if self.prepare is not None:
                self.prepare()
            self._driver.finish()
            for _ in range(1 if self.prepare else train):
                self._launcher.enqueue(trial, index)
            timed = self._driver.wait(all_at_once=True, stop_after_s=seconds if is_sample else 0)
        return timed
