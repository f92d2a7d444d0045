"""Building programs on many cores. Each builder is an agent, as drivers build one program at a time in each."""

import threading
import time
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress

from lwstune.device.agent import Agent, ChildLost
from lwstune.errors import BuildError, CannotRun, LwstuneError
from lwstune.measure.device_queue import open_driver
from lwstune.measure.devices import DeviceInfo
from lwstune.measure.hardware import start_listing
from lwstune.measure.launch import Refused, program_for
from lwstune.measure.launcher import build_failure
from lwstune.measure.session import DeviceSession
from lwstune.source.access_pattern import as_built_on
from lwstune.workload.config import Config
from lwstune.workload.problem import Workload
from lwstune.workload.results import Built, Failure
from lwstune.workload.sizes import POCL

_FIRST_BUILDERS, _MOST_BUILDERS = 6, 32
_MOST_REMOTE_BUILDERS = 4  # each is a connection, and sshd refuses many that start at once
_MEASURING_S = 0.06  # about what timing and checking one build takes: more builders than keep that busy are idle
_LONGEST_WAIT_S = 0.5  # after which there may be more slots to fill
_BYTES_FOR_A_BUILDER = 1 << 29  # of the host's memory, and of the device's for its context


def builder_count(device: DeviceInfo) -> int:
    room = device.host_memory if device.hardware == "host" else min(device.host_memory, device.global_mem_size)
    most = _MOST_REMOTE_BUILDERS if device.on else _MOST_BUILDERS
    return max(1, min(device.host_cores, most, room // 2 // _BYTES_FOR_A_BUILDER))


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
        self._own = threading.local()  # a thread's `driver`
        self._futures: dict[Future[Built], Config] = {}
        self._children: list[Agent] = []
        self._busy: set[Agent] = set()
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
            self._children.pop().close()

    def _start_builder(self) -> None:
        """If the machine or the device takes no further process, the one that launches makes the builds itself."""
        self._own.driver, self._own.lost = None, False
        with suppress(CannotRun, ChildLost):
            self._children.append(child := Agent(self._device.on))
            if not self._closed:
                start_listing(child)
                driver = open_driver(child, self._device, only_builds=True)
                child.flush()
                self._own.driver = driver

    def _build(self, build: Config) -> Built:
        if self._own.lost:
            self._start_builder()
        if (driver := self._own.driver) is None:
            return Built(build, None)
        start, timeout, child = time.monotonic(), self._timeout, driver.agent
        self._busy.add(child)
        try:
            child.deadline, program = start + timeout, program_for(self._workload, build)
            driver.kernel_names(*program)
            # For a binary, PoCL also compiles code for any local size, which never runs. Its disk cache has the build.
            reply: bytes | Failure = b"" if self._device.platform.name == POCL else driver.binary(*program)
        except (ChildLost, TimeoutError) as lost:
            child.kill()
            self._own.lost, reply = True, Failure("build_failed", f"while building, {lost}")
            if isinstance(lost, TimeoutError) or lost.cause == "timeout":
                reply = Failure("timeout", f"did not build within {timeout:g} s; raise --timeout for longer")
        except BuildError as error:
            reply = build_failure(error)
        except CannotRun:
            raise
        except (LwstuneError, Refused) as error:
            reply = Failure("build_failed", str(error))
        finally:
            self._busy.discard(child)
        if isinstance(reply, Failure):
            return Built(build, time.monotonic() - start, reply)
        self._binaries[build] = reply
        return Built(build, time.monotonic() - start)
