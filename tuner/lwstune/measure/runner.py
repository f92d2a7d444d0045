"""One workload in a session. It outlives the children that its sizes kill."""

import math
import time
from collections.abc import Sequence
from statistics import median
from typing import Any

from lwstune.errors import LwstuneError
from lwstune.measure.protocol import NO_TRIAL, TODAY, Baseline, Trial
from lwstune.measure.session import ChildLost, DeviceSession
from lwstune.workload.problem import Workload
from lwstune.workload.results import Failure
from lwstune.workload.sizes import CPU_DEVICE_TYPE, Limits

DEFAULT_TIMEOUT_S = 30.0


class ClockChanged(Exception):
    """Events turned out to lie, so samples taken until now are void. The wall clock has taken over."""


def time_today(session: DeviceSession, workload: Workload, launches: int = 3) -> float:
    """The median time of a launch at today's size, in ns. Raises LwstuneError if it cannot be launched."""
    runner = WorkloadRunner(session, workload, DEFAULT_TIMEOUT_S, False)
    samples = runner.time([Trial(TODAY, workload.default_size)] * launches)
    return median(ns if isinstance(ns, int) else 0 for ns in samples)


class WorkloadRunner:
    def __init__(
        self, session: DeviceSession, workload: Workload, timeout: float, cold: bool, baseline: Baseline | None = None
    ) -> None:
        self._session, self._timeout = session, timeout
        self._setup = workload, baseline, cold
        self._failures: dict[Trial, Failure] = {}
        self._yardstick: Trial | None = None
        self._sampled = False
        self._loaded = False
        self.wall_clock = False
        self.deadline = math.inf  # a launch still running at this time.monotonic() is abandoned
        self.limits = self._load()

    def time(self, trials: Sequence[Trial], seconds: float = math.inf) -> list[int | Failure]:
        """A sample for each trial in order; fewer if the time runs out."""
        end = min(time.monotonic() + seconds, self.deadline)
        on_cpu = self._session.device is not None and self._session.device.type & CPU_DEVICE_TYPE
        one_by_one = False
        while True:
            live = [trial for trial in trials if trial not in self._failures]
            try:
                fresh = iter(self._ask("time", live, end - time.monotonic(), one_by_one) if live else [])
            except ChildLost as lost:
                if lost.cause == "budget":
                    return []
                # A GPU reports a fault at whichever launch is awaited next, so it is run again to find the one.
                if lost.cause == "crashed" and not (one_by_one or on_cpu):
                    one_by_one = True
                else:
                    self._blame(lost, live)
                continue
            samples = [self._failures.get(trial) or next(fresh, None) for trial in trials]
            self._sampled = True
            return [sample for sample in samples[: (*samples, None).index(None)] if sample is not None]

    def verify(self, trial: Trial) -> Failure | None:
        """None if the trial's output is right. Raises TimeoutError if the deadline came first."""
        try:
            return self._failures.get(trial) or self._ask("verify", trial)
        except ChildLost as lost:
            if lost.cause == "budget":
                raise TimeoutError from None
            return self._blame(lost, [trial])

    def unexpected(self) -> str | None:
        """How the reference output differs from the workload's expected files, if it does."""
        return self._required("unexpected")  # type: ignore[no-any-return]

    def yardstick(self) -> Trial:
        """The trial of a plain copy of as many bytes as the workload moves."""
        if not self._loaded:
            self._load()
        trial: Trial = self._required("yardstick")
        self._yardstick = trial
        return trial

    def _blame(self, lost: ChildLost, trials: Sequence[Trial]) -> Failure:
        if lost.trial == NO_TRIAL and len(trials) > 1:
            raise LwstuneError(f"between launches, {lost}")
        failure = Failure("timeout" if lost.cause == "timeout" else "crashed", str(lost))
        self._failures[trials[max(lost.trial, 0)]] = failure
        return failure

    def _ask(self, method: str, *arguments: Any) -> Any:
        if time.monotonic() >= self.deadline:
            raise ChildLost("budget", "the budget ran out", NO_TRIAL)
        try:
            if not self._loaded:
                self._load(self.deadline)
            answer, wall_clock = self._session.call(method, *arguments, timeout=self._timeout, deadline=self.deadline)
        except ChildLost:
            self._loaded = False
            raise
        changed, self.wall_clock = wall_clock != self.wall_clock, wall_clock
        if changed and self._sampled:
            raise ClockChanged
        return answer

    def _load(self, deadline: float = math.inf) -> dict[str, Limits]:
        limits: dict[str, Limits] = self._required("load", *self._setup, self.wall_clock, deadline=deadline)
        if self._yardstick is not None:
            self._required("yardstick")
        self._loaded = True
        return limits

    def _required(self, method: str, *arguments: Any, deadline: float = math.inf) -> Any:
        """A request without which the workload cannot be measured at all."""
        try:
            return self._session.call(method, *arguments, timeout=self._timeout, deadline=deadline)
        except ChildLost as lost:
            if lost.cause == "budget":
                raise
            where = "while setting it up" if lost.trial == NO_TRIAL else "at its default size"
            raise LwstuneError(f"{where}, {'the kernel ' * (lost.cause == 'timeout')}{lost}") from None
