"""The host's hold on an agent: work with a deadline, and a new agent when one is lost."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from threading import Thread
from typing import Self, TypeVar

from lwstune.device.agent import SETUP_TIMEOUT_S, Agent, Answer, ChildLost
from lwstune.device.link import POLL_S
from lwstune.device.wire import Fact
from lwstune.errors import CannotRun
from lwstune.measure.device_queue import DeviceQueue
from lwstune.measure.devices import NO_DEVICE_THERE, DeviceInfo, choose
from lwstune.measure.hardware import list_devices, start_listing
from lwstune.measure.launch import Refused
from lwstune.measure.protocol import Verifier
from lwstune.measure.signature import check_arguments
from lwstune.source.access_pattern import as_built_on, stages_on
from lwstune.source.analysis import analyse
from lwstune.source.facts import Analysis
from lwstune.source.variants import Template
from lwstune.workload.config import Config, Parameters, build_options
from lwstune.workload.problem import Workload

__all__ = ["LOOK_AHEAD", "ChildLost", "DeviceSession", "VerifyRaised", "devices_on"]

LOOK_AHEAD = 100  # workloads
_PROGRAMS_AHEAD = 10  # well under what the agent keeps
_REMEMBERED_PROGRAMS = 256

Result = TypeVar("Result")


class VerifyRaised(Exception):
    """The caller's `verify` raised the error that is this one's cause."""


@dataclass
class ProgramNotes:
    """What is worth keeping about a program from one of its workloads to the next."""

    analyses: dict[tuple[str, Parameters], Analysis] = field(default_factory=dict)  # by kernel and parameters
    launched: set[Config] = field(default_factory=set)  # which a driver that compiles for each size has ready
    binaries: dict[Config, bytes] = field(default_factory=dict)  # by `Config.build`


class DeviceSession:
    """One agent for many workloads, here or `on` a TARGET. It starts at once, so that its drivers load meanwhile."""

    def __init__(self, verify: Verifier | None = None, on: str = "") -> None:
        self._verify, self._on = verify, on  # `verify` is for workloads that the caller verifies
        self._started: tuple[Agent, Answer] | None = None
        self._queue: DeviceQueue | None = None
        self._notes: dict[tuple[str, tuple[str, ...]], ProgramNotes] = {}
        self._clean_ups: list[Thread] = []
        self._deadline, self._earlier_link_seconds = math.inf, 0.0
        self.device: DeviceInfo | None = None
        self.loads = 0  # workloads that the present agent has been given
        self.loaded: object = None  # the last of them
        self.cooling: tuple[float, float | None] | None = None  # the longest wait for it, and the first temperature
        self._start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._started and any(thread.is_alive() for thread in self._clean_ups):  # it would queue behind them
            self._started[0].kill()
            self.clean_up_in_background(self._started[0].close)
            self._started = None
        self.close()

    def close(self) -> None:
        """End the agent. Later work starts a new one."""
        self._earlier_link_seconds = self.link_seconds()
        if self._started:
            self._started[0].close()
        self._started, self._queue, self.loads, self.loaded = None, None, 0, None

    def link_seconds(self) -> float:
        """How long we have waited in all while the device did nothing."""
        return self._earlier_link_seconds + (self._started[0].link_seconds if self._started else 0.0)

    @contextmanager
    def until(self, deadline: float) -> Iterator[None]:
        """Within it, whatever the agent is still doing at this time.monotonic() is abandoned with a TimeoutError."""
        outer, self._deadline = self._deadline, min(deadline, self._deadline)
        try:
            yield
        finally:
            self._deadline = outer

    def clean_up_in_background(self, work: Callable[[], None]) -> None:
        """The next workload waits for it, so that it disturbs no timing. The end of the process does not."""
        self._clean_ups.append(Thread(target=work, daemon=True))
        self._clean_ups[-1].start()

    def devices(self) -> list[DeviceInfo]:
        try:
            with self._attending() as (agent, listing):
                found = list_devices(agent, listing)
        except ChildLost as lost:
            raise CannotRun(f"listing the OpenCL devices failed: {lost}; check the installed drivers") from None
        if self._on and not found:
            raise CannotRun(f"{self._on}: {NO_DEVICE_THERE}")
        return found

    def use(self, device: DeviceInfo) -> None:
        if device != self.device:
            self._notes.clear()
            self.cooling = None
            if self._queue or device.on != self._on:
                self.close()
        self.device, self._on = device, device.on

    def probe(self) -> None:
        """Raises CannotRun unless the device can launch a kernel. Some runtimes build, and abort at a first launch."""
        if self._queue or self.device is None:
            return
        try:
            with self._attending() as (agent, _):
                queue = DeviceQueue(agent, self.device)
                _ = queue.round_trip_ns
        except ChildLost as lost:
            raise CannotRun(f"{self.device.name} cannot launch a kernel: {lost}; check its driver") from None
        except BaseException:
            self.close()  # an agent opens a device once
            raise
        self._queue = queue

    def fact(self, fact: int) -> str:
        """About the device's machine. Empty if that cannot be told now."""
        with suppress(ChildLost, TimeoutError), self._attending() as (agent, _):
            return agent.fact(fact).text()
        return ""

    def temperature(self) -> float | None:
        """Of the machine's hottest part, in degrees Celsius, where that can be read."""
        readings = [
            int(word) / 1000 for word in self.fact(Fact.TEMPERATURES).split() if word.isdecimal() and len(word) < 9
        ]
        return max((degrees for degrees in readings if 10 < degrees < 150), default=None)

    def why_events_lie(self) -> str:
        return self.afresh(lambda queue: queue.why_events_lie)

    def build_ahead(self, workloads: Iterable[Workload]) -> None:
        """Let the agent start on the next programs, where that cannot disturb timing."""
        built = (as_built_on(self.device, workload) for workload in workloads)
        built = (each for plain in built for each in (plain, *map(plain.with_split, plain.splits(on_cpu=False))))
        programs = dict.fromkeys((workload.source, workload.default_options) for workload in built)

        def start(queue: DeviceQueue) -> None:
            if not (queue.is_cpu or queue.device.host_unified_memory):
                for program in list(programs)[:_PROGRAMS_AHEAD]:  # a failure is reported in its workload's turn
                    queue.driver.start_build(*program, ahead=True)
                queue.driver.agent.post()

        self.afresh(start)

    def check_signature(self, workload: Workload) -> None:
        """Raises InputError if the arguments do not fit the kernel's parameters."""
        self.build_ahead([workload])
        analyse("kernel void k() {}", (), "k")  # loads the parser while the driver builds

        def check(queue: DeviceQueue) -> None:
            built = as_built_on(queue.device, workload)
            kernel = queue.driver.kernel(built.source, built.default_options, built.kernel)
            queue.driver.release(kernel.number)
            check_arguments(kernel.facts, built, queue.analyse)

        self.afresh(check)

    def analyse(self, workload: Workload, parameters: Parameters = ()) -> Analysis:
        """With these parameters, or else the default ones."""
        if workload.built_in:  # the tests prove this, and a parse would add a sixth to a GPU's tuning time
            if stages_on(self.device, workload):
                return Analysis(False, True, "transposes its output in local memory, which is right at any local size")
            return Analysis(group_blind=True, judged=True)
        analyses, key = self.notes(workload).analyses, (workload.kernel, parameters or workload.default_parameters)
        if key not in analyses:
            options = workload.options + build_options(key[1])
            try:
                analyses[key] = self.afresh(lambda queue: queue.analyse(workload.source, options, workload.kernel))
            except ChildLost as lost:
                analyses[key] = Analysis(False, False, f"could not be read: {lost}")
        return analyses[key]

    def template(self, workload: Workload) -> Template:
        return self.afresh(lambda queue: queue.template(workload))

    def notes(self, workload: Workload) -> ProgramNotes:
        program = workload.source, workload.options
        notes = self._notes[program] = self._notes.pop(program, ProgramNotes())
        if len(self._notes) > _REMEMBERED_PROGRAMS:
            del self._notes[next(iter(self._notes))]
        return notes

    def verify(self, wanted: list[object], got: list[object]) -> bool:
        assert self._verify is not None
        try:
            return bool(self._verify(wanted, got))
        except Exception as error:  # whatever the user's function raises must not pass for one of ours
            raise VerifyRaised from error

    def make_way_for_a_workload(self) -> None:
        self.loads, self.loaded = self.loads + 1, None
        while self._clean_ups:
            self._clean_ups.pop().join()

    def do(
        self, work: Callable[[DeviceQueue], Result], timeout: float = math.inf, deadline: float = math.inf
    ) -> Result:
        """`timeout` is for each launch, and `deadline` is as for `until`."""
        if time.monotonic() >= min(deadline, self._deadline):
            raise TimeoutError
        self.probe()
        with self._attending(timeout, deadline):
            assert self._queue is not None
            try:
                return work(self._queue)
            except Refused as refusal:  # of a launch that ran before, so the context is no longer what it was
                raise ChildLost("crashed", f"the driver failed: {refusal}") from None

    def afresh(
        self, work: Callable[[DeviceQueue], Result], timeout: float = math.inf, deadline: float = math.inf
    ) -> Result:
        """For work that needs nothing loaded. If the agent dies, perhaps of an earlier workload, a new one does it."""
        used = self.loads > 0
        try:
            return self.do(work, timeout, deadline)
        except ChildLost as lost:
            if lost.cause != "crashed" or not used:
                raise
        return self.do(work, timeout, deadline)

    def _start(self) -> tuple[Agent, Answer]:
        if not self._started:
            agent = Agent(self._on)
            self._started = agent, start_listing(agent)
            agent.post()
        return self._started

    @contextmanager
    def _attending(self, timeout: float = math.inf, deadline: float = math.inf) -> Iterator[tuple[Agent, Answer]]:
        try:
            agent, listing = self._start()
            agent.timeout = timeout if timeout < math.inf else SETUP_TIMEOUT_S
            # What ends within a moment is not worth a new agent.
            agent.deadline = max(min(deadline, self._deadline), time.monotonic()) + POLL_S
            yield agent, listing
        except (ChildLost, CannotRun, TimeoutError, KeyboardInterrupt, VerifyRaised):
            self.close()
            raise


def devices_on(on: str, wanted: str | None) -> list[DeviceInfo]:
    """The one that --device names on that machine, or "all"."""
    with DeviceSession(on=on) as session:
        found = session.devices()
    chosen = choose(found, None if wanted == "all" else wanted)
    return found if wanted == "all" else [chosen]
