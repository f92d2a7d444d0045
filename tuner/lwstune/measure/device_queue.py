"""An opened device: its compiler, its buffers, and the kernels that the tuner itself runs on it."""

import struct
from collections.abc import Callable
from functools import cached_property

from lwstune.device.agent import Agent, DriverError
from lwstune.device.driver import Driver, Kernel
from lwstune.device.wire import NO_TRIAL, Batch, Op
from lwstune.measure.clock import why_events_lie
from lwstune.measure.devices import DeviceInfo
from lwstune.source.access_pattern import cpu_option
from lwstune.source.analysis import variant_template
from lwstune.source.bundled import bundled_source
from lwstune.source.compiler import Compiler
from lwstune.source.facts import Analysis
from lwstune.source.on_device import analyse_for, device_target
from lwstune.source.variants import Template
from lwstune.workload.device import setting
from lwstune.workload.problem import Workload
from lwstune.workload.sizes import CPU_DEVICE_TYPE

CHECKSUM_BYTES = 4 * 64  # BINS in harness.cl
_SCRUB_MARGIN = 1 << 16  # bytes: a driver may place local arrays some way into its memory
_SCRUB_PATIENCE = 1 << 22  # turns of a loop, some milliseconds
_uint = struct.Struct("<I").pack


def open_driver(agent: Agent, device: DeviceInfo, only_builds: bool = False) -> Driver:
    return Driver(agent, device.address, setting("PYOPENCL_BUILD_OPTIONS", device), only_builds)


class DeviceQueue:
    def __init__(self, agent: Agent, device: DeviceInfo) -> None:
        self.device, self.driver = device, open_driver(agent, device)
        self.is_cpu = bool(device.type & CPU_DEVICE_TYPE)
        self._checksum, self._spin, self.yardstick = map(self._harness, ("checksum", "spin", "yardstick"))
        self._sums = self.driver.buffer(CHECKSUM_BYTES)
        self._compiler = Compiler(self.driver.kernel_names)
        self._owned: list[int] = []  # by the present workload
        self._in_use: dict[int, int] = {}  # buffers, with their sizes
        self._spare: dict[int, int] = {}
        self._fenced = False

    def analyse(self, source: str, options: tuple[str, ...], kernel: str) -> Analysis:
        return analyse_for(self.device, self._compiler, source, options, kernel)

    def template(self, workload: Workload) -> Template:
        target = device_target(self.device)
        return variant_template(workload.source, workload.options, workload.kernel, target, self._compiler)

    def start_workload(self, trusted: bool) -> None:
        """Frees what the last one made. Its buffers are handed on, since first touching new memory is slow on a CPU.

        There they are new and fenced instead, unless the kernel is `trusted` to stay within them.
        """
        self.driver.finish()
        while self._owned:
            self.driver.release(self._owned.pop())
        self._fenced = self.is_cpu and not trusted
        self._release_spare()
        self._spare, self._in_use = self._in_use, {}
        if self._fenced:
            self._release_spare()

    def own(self, number: int) -> int:
        """This object ends with the present workload."""
        self._owned.append(number)
        return number

    def take_buffer(self, nbytes: int) -> int:
        if self._fenced:
            return self.own(self.driver.buffer(nbytes, fenced=True))
        if fitting := [each for each, size in self._spare.items() if nbytes <= size <= nbytes * 1.25 + (1 << 20)]:
            buffer = min(fitting, key=self._spare.__getitem__)
            self._in_use[buffer] = self._spare.pop(buffer)
        else:
            self._release_spare()  # before allocating, to keep the peak at one workload's needs
            self._in_use[buffer := self.driver.buffer(nbytes)] = nbytes
        return buffer

    def _release_spare(self) -> None:
        while self._spare:
            self.driver.release(self._spare.popitem()[0])

    def _harness(self, name: str) -> Kernel:
        return self.driver.kernel(bundled_source("harness.cl"), (cpu_option(self.device),), name)

    def _launch(self, kernel: Kernel, items: int, width: int | None, timed: bool, *arguments: int | bytes) -> None:
        for index, value in enumerate(arguments):
            self.driver.set_argument(kernel.number, index, value)
        self.driver.launch(kernel.number, (items,), (width,) if width else None, trial=NO_TRIAL if timed else None)

    def _sum(self, buffer: int, nbytes: int, timed: bool = False) -> None:
        self.driver.fill(self._sums, bytes(4), 0, CHECKSUM_BYTES)
        items = self.device.max_compute_units * (8 if self.is_cpu else 512)
        count = map(_uint, divmod(nbytes // 16, 1 << 16))
        self._launch(self._checksum, items, 1 if self.is_cpu else None, timed, buffer, *count, self._sums)

    def checksum(self, buffer: int, nbytes: int, into: int, offset: int) -> None:
        self._sum(buffer, nbytes)
        self.driver.copy(into, self._sums, offset, CHECKSUM_BYTES)

    @cached_property
    def _evictor(self) -> tuple[int, int]:
        # NVIDIA reports its first-level caches only, so a discrete card gets a generous size.
        least = 8 << 20 if self.is_cpu or self.device.host_unified_memory else 256 << 20
        nbytes = min(max(2 * self.device.global_mem_cache_size, least), self.device.max_mem_alloc_size // 2) // 16 * 16
        self.driver.fill(buffer := self.driver.buffer(nbytes), b"\1" * 4, 0, nbytes)
        return buffer, nbytes

    def evict_caches(self) -> None:
        """By reading, so that the timed kernel does not pay for writing dirty lines back."""
        self._sum(*self._evictor)

    @cached_property
    def _scrub(self) -> Kernel:
        return self._harness("scrub")

    def scrub_local_memory(self, nbytes: int) -> None:
        """Overwrite what earlier launches left in local memory, where a kernel that uses `nbytes` might read it."""
        words = min(2 * nbytes + _SCRUB_MARGIN, self.device.local_mem_size * 15 // 16) // 4
        units, kernel = self.device.max_compute_units, self._scrub
        width = 1 if self.is_cpu else min(64, kernel.facts.max_items)
        self.driver.fill(self._sums, bytes(4), 0, 4)
        self.driver.set_argument(kernel.number, 0, local_bytes=4 * words)
        numbers = (_uint(number % 2**32) for number in (words, units, _SCRUB_PATIENCE * self.is_cpu))
        for index, value in enumerate([self._sums, *numbers], 1):
            self.driver.set_argument(kernel.number, index, value)  # type: ignore[arg-type]
        self.driver.launch(kernel.number, (16 * units * width,), (width,))

    def _spin_for(self, turns: int, timed: bool) -> None:
        self._launch(self._spin, 1, 1, timed, self._sums, _uint(turns))

    def _batches(self, count: int, enqueue: Callable[[], object]) -> list[Batch]:
        waits = []
        for _ in range(count):
            enqueue()
            waits.append(self.driver.wait())
        batches = [each.result() for each in waits]
        for status in (timing.status for batch in batches for timing in batch.timings if timing.status):
            raise DriverError(Op.LAUNCH, status)
        return batches

    @cached_property
    def _ns_per_turn(self) -> float:
        turns = 100_000
        return min(batch.wall_ns for batch in self._batches(3, lambda: self._spin_for(turns, True))) / turns

    def hold(self, ns: float, timed: bool = False) -> None:
        """Occupy the device for about this long."""
        self._spin_for(min(int(ns / self._ns_per_turn), 1 << 24), timed)

    @cached_property
    def why_events_lie(self) -> str:
        def occupy_twice(ns: float) -> Batch:
            return self._batches(1, lambda: [self.hold(ns, True) for _ in range(2)])[0]  # type: ignore[func-returns-value]

        return why_events_lie(occupy_twice, self.round_trip_ns)

    @cached_property
    def round_trip_ns(self) -> int:
        """The wall time of a launch that does nothing."""
        return min(batch.wall_ns for batch in self._batches(6, lambda: self._sum(self._sums, 0, True)))
