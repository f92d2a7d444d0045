"""A device's queue, and the kernels that the tuner itself runs on it."""

import time
from functools import cached_property
from typing import Any

import numpy as np
import pyopencl as cl

from lwstune.measure.clock import why_events_lie
from lwstune.opencl.programs import CompileContext, kernel_limits
from lwstune.source.access_pattern import cpu_option
from lwstune.source.bundled import bundled_source

_BINS = 64  # as in harness.cl
_KEPT_PROGRAMS = 24
_SCRUB_MARGIN = 1 << 16  # bytes: a driver may place local arrays some way into its memory
_SCRUB_PATIENCE = 1 << 22  # turns of a loop, some milliseconds


class DeviceQueue:
    def __init__(self, device: cl.Device) -> None:
        self.device = device
        self.is_cpu = bool(device.type & cl.device_type.CPU)
        context = cl.Context([device])
        self.queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
        self.programs = CompileContext(context, _KEPT_PROGRAMS)
        self._checksum, self._spin, self.yardstick = map(self._harness, ("checksum", "spin", "yardstick"))
        self._sums = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4 * _BINS)

    def _harness(self, name: str) -> cl.Kernel:
        return self.programs.kernel(bundled_source("harness.cl"), (cpu_option(self.device),), name)

    def _enqueue_checksum(self, buffer: cl.Buffer, nbytes: int) -> cl.Event:
        cl.enqueue_fill_buffer(self.queue, self._sums, bytes(4), 0, 4 * _BINS)
        items = self.device.max_compute_units * (8 if self.is_cpu else 512)
        local_size = (1,) if self.is_cpu else None
        count = map(np.uint32, divmod(nbytes // 16, 1 << 16))
        return self._checksum(self.queue, (items,), local_size, buffer, *count, self._sums)

    def checksum(self, buffer: cl.Buffer, nbytes: int) -> bytes:
        self._enqueue_checksum(buffer, nbytes)
        sums = np.empty(_BINS, np.uint32)
        cl.enqueue_copy(self.queue, sums, self._sums)
        return sums.tobytes()

    @cached_property
    def _evictor(self) -> cl.Buffer:
        # NVIDIA reports its first-level caches only, so a discrete card gets a generous size.
        least = 8 << 20 if self.is_cpu or self.device.host_unified_memory else 256 << 20
        nbytes = min(max(2 * self.device.global_mem_cache_size, least), self.device.max_mem_alloc_size // 2) // 16 * 16
        buffer = cl.Buffer(self.queue.context, cl.mem_flags.READ_WRITE, nbytes)
        cl.enqueue_fill_buffer(self.queue, buffer, b"\1" * 4, 0, nbytes)
        return buffer

    def evict_caches(self) -> None:
        """By reading, so that the timed kernel does not pay for writing dirty lines back."""
        self._enqueue_checksum(self._evictor, self._evictor.size)

    @cached_property
    def _scrub(self) -> cl.Kernel:
        return self._harness("scrub")

    def scrub_local_memory(self, nbytes: int) -> None:
        """Overwrite what earlier launches left in local memory, where a kernel that uses `nbytes` might read it."""
        words = min(2 * nbytes + _SCRUB_MARGIN, self.device.local_mem_size * 15 // 16) // 4
        units = self.device.max_compute_units
        width = 1 if self.is_cpu else min(64, kernel_limits(self._scrub, self.device).max_items)
        patience = _SCRUB_PATIENCE if self.is_cpu else 0
        cl.enqueue_fill_buffer(self.queue, self._sums, bytes(4), 0, 4)
        numbers = np.uint32(words), np.uint32(units), np.uint32(patience)
        memory: Any = cl.LocalMemory(4 * words)
        self._scrub(self.queue, (16 * units * width,), (width,), memory, self._sums, *numbers)

    def _spin_for(self, turns: int) -> cl.Event:
        return self._spin(self.queue, (1,), (1,), self._sums, np.uint32(turns))

    @cached_property
    def _ns_per_turn(self) -> float:
        turns, times = 100_000, []
        for _ in range(3):
            start = time.perf_counter_ns()
            self._spin_for(turns).wait()
            times.append(time.perf_counter_ns() - start)
        return min(times) / turns

    def hold(self, ns: float) -> cl.Event:
        """Occupy the device for about this long."""
        return self._spin_for(min(int(ns / self._ns_per_turn), 1 << 24))

    @cached_property
    def why_events_lie(self) -> str:
        return why_events_lie(self.hold, self.round_trip_ns)

    @cached_property
    def round_trip_ns(self) -> int:
        """The wall time of a launch that does nothing."""
        times = []
        for _ in range(6):
            start = time.perf_counter_ns()
            self._enqueue_checksum(self._sums, 0).wait()
            times.append(time.perf_counter_ns() - start)
        return min(times)
