"""Building programs on many cores. Each builder is a process, as drivers build one program at a time in each."""

import math
import os
import time
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Self

from lwstune.measure.devices import DeviceInfo
from lwstune.measure.launch import program_for
from lwstune.measure.protocol import Compile, StartCompiler
from lwstune.measure.session import Child, ChildLost
from lwstune.workload.config import Config
from lwstune.workload.problem import Workload
from lwstune.workload.results import Built, Failure

_MOST_BUILDERS = 32
_BYTES_FOR_A_BUILDER = 1 << 29  # of the host's memory, and of the device's for its context


def builder_count(device: DeviceInfo) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    host_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    room = host_bytes if device.hardware == "host" else min(host_bytes, device.global_mem_size)
    return max(1, min(cores, _MOST_BUILDERS, room // 2 // _BYTES_FOR_A_BUILDER))


class BuildPool:
    """What it builds goes into `binaries`, and what is there already it does not build."""

    def __init__(self, device: DeviceInfo, workload: Workload, binaries: dict[Config, bytes], timeout: float) -> None:
        self.slots = builder_count(device)
        self.disturbs_timing = device.hardware == "host"
        self._device, self._workload, self._binaries, self._timeout = device, workload, binaries, timeout
        self._threads = ThreadPoolExecutor(self.slots)
        self._running: dict[Future[Built], Config] = {}
        self._idle: list[Child] = []
        self._children: set[Child] = set()
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def pending(self) -> list[Config]:
        return list(self._running.values())

    def start(self, build: Config) -> None:
        self._running[self._threads.submit(self._build, build)] = build

    def finished(self, seconds: float) -> list[Built]:
        """The builds that have ended, after waiting up to `seconds` for one."""
        done, _ = wait(self._running, None if seconds == math.inf else max(seconds, 0), FIRST_COMPLETED)
        ended = [future for future in self._running if future in done]
        for future in ended:
            del self._running[future]
        return [future.result() for future in ended]

    def close(self) -> None:
        """Abandon what is still being built."""
        self._closed = True
        self._running.clear()
        for child in self._children.copy():
            child.kill()
        self._threads.shutdown(cancel_futures=True)
        while self._children:
            self._children.pop().stop()

    def _build(self, build: Config) -> Built:
        if build in self._binaries:
            return Built(build, None)
        try:
            child = self._take_child()
        except ChildLost:  # no fault of this build's, so it is left to the process that launches it
            return Built(build, None)
        start = time.monotonic()
        try:
            reply = child.ask(Compile(*program_for(self._workload, build)), math.inf, start + self._timeout)
        except ChildLost as lost:
            child.kill()
            reply = Failure("build_failed", f"while building, {lost}")
            if lost.cause != "crashed":
                reply = Failure("timeout", f"did not build within {self._timeout:g} s; raise --timeout to wait longer")
        else:
            self._idle.append(child)
        if isinstance(reply, Failure):
            return Built(build, time.monotonic() - start, reply)
        self._binaries[build] = reply
        return Built(build, time.monotonic() - start)

    def _take_child(self) -> Child:
        with suppress(IndexError):
            return self._idle.pop()
        child = Child()
        self._children.add(child)
        if self._closed:
            child.kill()
        child.ask(StartCompiler(self._device.address), math.inf, math.inf)
        return child
