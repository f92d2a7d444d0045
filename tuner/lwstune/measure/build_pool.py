"""Building programs on many cores. Each builder is a process, as drivers build one program at a time in each."""

import os
import threading
import time
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial

from lwstune.errors import LwstuneError
from lwstune.measure.devices import DeviceInfo
from lwstune.measure.launch import Refused, program_for
from lwstune.measure.session import Child, ChildLost, DeviceSession, handler_behind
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
        # A thread takes a build only once its process is ready, so that none waits for one to start.
        self._threads = ThreadPoolExecutor(self._most, initializer=self._start_builder)
        self._own = threading.local()  # a thread's `child`
        self._futures: dict[Future[Built], Config] = {}
        self._children: list[Child] = []
        self._busy: set[Child] = set()
        self._closed = self._released = False
        self._began = time.monotonic()
        self._longest_s = 0.0

    @property
    def pending(self) -> list[Config]:
        return list(self._futures.values())

    @property
    def slots(self) -> int:
        """A GPU's driver takes about as long to start a builder as to make a small build, so it gets them as needed."""
        if self.disturbs_timing:
            return self._most
        wanted = max(_FIRST_BUILDERS, self._longest_s / _MEASURING_S) + time.monotonic() - self._began
        return min(self._most, int(wanted))

    def start(self, build: Config) -> None:
        if build in self._binaries:
            future: Future[Built] = Future()
            future.set_result(Built(build, None))
        else:
            future = self._threads.submit(self._build, build)
        self._futures[future] = build

    def warm_up(self) -> None:
        """Start the first builders before there is work for them, where that costs the device nothing."""
        for _ in range(0 if self.disturbs_timing else _FIRST_BUILDERS):
            self._threads.submit(lambda: None)

    def finished(self, seconds: float) -> list[Built]:
        """The builds that have ended. It waits up to `seconds` for one, and may return none sooner."""
        done = wait(self._futures, min(max(seconds, 0), _LONGEST_WAIT_S), FIRST_COMPLETED).done
        ended = [future.result() for future in self._futures if future in done]
        self._futures = {future: build for future, build in self._futures.items() if future not in done}
        self._longest_s = max([self._longest_s, *(built.seconds or 0 for built in ended)])
        return ended

    def abandon(self) -> None:
        """Stop what is still being built. Idle builders stay on a GPU, whose driver is slow to let them go."""
        self._closed = True
        self._futures.clear()
        self._threads.shutdown(wait=False, cancel_futures=True)
        for child in (self._children if self.disturbs_timing else self._busy).copy():
            child.kill()
        if self.disturbs_timing:
            self._stop_builders()

    def close(self) -> None:
        """On a GPU it does not wait until the builders are gone; the session does, before its next workload."""
        self.abandon()
        if not (self.disturbs_timing or self._released):
            self._released = True
            for child in self._children.copy():
                child.kill()
            self._in_background(self._stop_builders)

    def _stop_builders(self) -> None:
        self._threads.shutdown()
        while self._children:
            self._children.pop().stop()

    def _start_builder(self) -> None:
        """If the machine or the device takes no further process, the one that launches makes the builds itself."""
        self._own.child, self._own.lost = None, False
        with suppress(OSError, ChildLost):
            self._children.append(child := Child())
            if not self._closed:
                handler_behind(child.ask).start_compiler(self._device.address)
                self._own.child = child

    def _build(self, build: Config) -> Built:
        if self._own.lost:
            self._start_builder()
        if (child := self._own.child) is None:
            return Built(build, None)
        start, timeout = time.monotonic(), self._timeout
        self._busy.add(child)
        try:
            reply = handler_behind(partial(child.ask, deadline=start + timeout)).compile(
                *program_for(self._workload, build)
            )
        except (ChildLost, TimeoutError) as lost:
            child.kill()
            self._own.lost, reply = True, Failure("build_failed", f"while building, {lost}")
            if isinstance(lost, TimeoutError) or lost.cause == "timeout":
                reply = Failure("timeout", f"did not build within {timeout:g} s; raise --timeout for longer")
        except (LwstuneError, Refused) as error:
            reply = Failure("build_failed", str(error))
        finally:
            self._busy.discard(child)
        if isinstance(reply, Failure):
            return Built(build, time.monotonic() - start, reply)
        self._binaries[build] = reply
        return Built(build, time.monotonic() - start)
