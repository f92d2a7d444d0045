"""Building programs on many cores. Each builder is a process, as drivers build one program at a time in each."""

import math
import os
import time
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread

from lwstune.errors import CannotRun, LwstuneError
from lwstune.measure.devices import DeviceInfo
from lwstune.measure.launch import Refused, program_for
from lwstune.measure.protocol import Compile, StartCompiler
from lwstune.measure.session import Child, ChildLost, DeviceSession
from lwstune.source.access_pattern import as_built_on
from lwstune.workload.config import Config
from lwstune.workload.problem import Workload
from lwstune.workload.results import Built, Failure

_FIRST_BUILDERS, _MOST_BUILDERS = 6, 32
_MEASURING_S = 0.06  # about what timing and checking one build takes: more builders than keep that busy are idle
_LONGEST_WAIT_S = 0.5  # after which there may be more slots to fill
_BYTES_FOR_A_BUILDER = 1 << 29  # of the host's memory, and of the device's for its context


def builder_count(device: DeviceInfo) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    host_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    room = host_bytes if device.hardware == "host" else min(host_bytes, device.global_mem_size)
    return max(1, min(cores, _MOST_BUILDERS, room // 2 // _BYTES_FOR_A_BUILDER))


class BuildPool:
    """What it builds goes into the session's notes, and what is there already it does not build."""

    def __init__(self, session: DeviceSession, device: DeviceInfo, workload: Workload, timeout: float) -> None:
        self.disturbs_timing = device.hardware == "host"
        self._device, self._workload, self._timeout = device, as_built_on(device, workload), timeout
        self._binaries = session.notes(workload).binaries
        self._in_background = session.clean_up_in_background
        self._most = builder_count(device)
        self._waiting: SimpleQueue[Config | None] = SimpleQueue()
        self._ended: SimpleQueue[Built | OSError] = SimpleQueue()
        self._threads: list[Thread] = []
        self._children: list[Child] = []
        self._busy: set[Child] = set()
        self._closed = self._released = False
        self._began = time.monotonic()
        self._longest_s = 0.0
        self.pending: list[Config] = []

    @property
    def slots(self) -> int:
        """A GPU's driver takes about as long to start a builder as to make a small build, so it gets them as needed."""
        if self.disturbs_timing:
            return self._most
        wanted = max(_FIRST_BUILDERS, self._longest_s / _MEASURING_S) + time.monotonic() - self._began
        return min(self._most, int(wanted))

    def start(self, build: Config) -> None:
        self.pending.append(build)
        if build in self._binaries:
            self._ended.put(Built(build, None))
            return
        self._waiting.put(build)
        self._hire(len(self.pending))

    def warm_up(self) -> None:
        """Start the first builders before there is work for them, where that costs the device nothing."""
        if not self.disturbs_timing:
            self._hire(_FIRST_BUILDERS)

    def _hire(self, count: int) -> None:
        while len(self._threads) < min(count, self._most):
            self._threads.append(Thread(target=self._serve, daemon=True))
            self._threads[-1].start()

    def finished(self, seconds: float) -> list[Built]:
        """The builds that have ended. It waits up to `seconds` for one, and may return none sooner."""
        ended: list[Built] = []
        with suppress(Empty):
            while True:
                built = self._ended.get(timeout=0 if ended else min(max(seconds, 0), _LONGEST_WAIT_S))
                if isinstance(built, OSError):
                    raise CannotRun(f"cannot start a process to build in: {built}")
                ended.append(built)
                self.pending.remove(built.build)
                self._longest_s = max(self._longest_s, built.seconds or 0)
        return ended

    def abandon(self) -> None:
        """Stop what is still being built. Idle builders stay on a GPU, whose driver is slow to let them go."""
        self._closed = True
        self.pending.clear()
        for child in self._busy.copy():
            child.kill()
        if self.disturbs_timing:
            self.close()

    def close(self) -> None:
        """On a GPU it does not wait until the builders are gone; the session does, before its next workload."""
        if self._released:
            return
        self._closed = self._released = True
        self.pending.clear()
        for child in self._children.copy():
            child.kill()
        for _ in self._threads.copy():
            self._waiting.put(None)
        if self.disturbs_timing:
            self._wait_for_builders()
        else:
            self._in_background(self._wait_for_builders)

    def _wait_for_builders(self) -> None:
        while self._threads:
            self._threads.pop().join()
        while self._children:
            self._children.pop().stop()

    def _serve(self) -> None:
        """One builder. It takes a build only once it is ready, so that none waits for a process to start."""
        try:
            child = self._new_child()
            while (build := self._waiting.get()) is not None and not self._closed:
                built, alive = self._build(child, build) if child else (Built(build, None), True)
                self._ended.put(built)
                child = child if alive or self._closed else self._new_child()
        except OSError as error:
            self._ended.put(error)

    def _new_child(self) -> Child | None:
        """None if the device takes no further process. The one that launches then makes the builds itself."""
        child = Child()
        self._children.append(child)
        if self._closed:
            child.kill()
        try:
            child.ask(StartCompiler(self._device.address), math.inf, math.inf)
        except ChildLost:
            return None
        return child

    def _build(self, child: Child, build: Config) -> tuple[Built, bool]:
        """Also tells whether the child has survived."""
        start = time.monotonic()
        self._busy.add(child)
        try:
            reply = child.ask(Compile(*program_for(self._workload, build)), math.inf, start + self._timeout)
        except ChildLost as lost:
            child.kill()
            failure = Failure("build_failed", f"while building, {lost}")
            if lost.cause != "crashed":
                failure = Failure("timeout", f"did not build within {self._timeout:g} s; raise --timeout for longer")
            return Built(build, time.monotonic() - start, failure), False
        except (LwstuneError, Refused) as error:
            reply = Failure("build_failed", str(error))
        finally:
            self._busy.discard(child)
        if isinstance(reply, Failure):
            return Built(build, time.monotonic() - start, reply), True
        self._binaries[build] = reply
        return Built(build, time.monotonic() - start), True
