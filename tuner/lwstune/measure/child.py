"""The child process: it owns the device, does what the parent asks, and dies with the parent."""

import contextlib
import itertools
import mmap
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import Any

import pyopencl as cl

from lwstune.errors import LwstuneError
from lwstune.measure.device_queue import DeviceQueue
from lwstune.measure.devices import DeviceInfo, describe
from lwstune.measure.launcher import build_failure
from lwstune.measure.loaded import LoadedWorkload
from lwstune.measure.memory import Allocator
from lwstune.measure.protocol import PROGRESS, Loaded, MemoryDamaged, Outputs, Request, Setup, Verifier
from lwstune.measure.signature import check_arguments
from lwstune.opencl.programs import BuildError, CompileContext, analyse_on, template_on
from lwstune.source.access_pattern import as_built_on
from lwstune.source.analysis import analyse
from lwstune.source.facts import Analysis
from lwstune.source.options import POCL
from lwstune.source.variants import Template
from lwstune.workload.problem import Workload
from lwstune.workload.results import Failure


def all_devices() -> dict[tuple[int, int], cl.Device]:
    found: dict[tuple[int, int], cl.Device] = {}
    with contextlib.suppress(cl.Error):  # how "no platform" is reported
        for p, platform in enumerate(cl.get_platforms()):
            with contextlib.suppress(cl.Error):  # and "no device on this one"
                found |= {(p, d): device for d, device in enumerate(platform.get_devices())}
    return found


def _apart_from_host(device: cl.Device) -> bool:
    """Whether the host can work in the background without taking cores or memory bandwidth from the device."""
    return not (device.type & cl.device_type.CPU or device.host_unified_memory)


class RequestHandler:
    """`mark` tells the parent which trial is running, and `verify` asks it about two outputs."""

    _device_queue: DeviceQueue
    _allocator: Allocator
    _compiler: CompileContext

    def __init__(self, mark: Callable[[int], None], verify: Verifier) -> None:
        self._mark, self._verify = mark, verify
        self._devices = all_devices()
        self._builder = ThreadPoolExecutor(1)
        self._loaded: LoadedWorkload | None = None

    def handle(self, request: Request) -> object:
        """Any method that is not this class's is one of the workload that was loaded last."""
        return getattr(self if hasattr(self, request.method) else self._loaded, request.method)(*request.arguments)

    def devices(self) -> list[DeviceInfo]:
        return [describe(device, address) for address, device in self._devices.items()]

    def open(self, address: tuple[int, int]) -> None:
        """Take the device, and launch once: some runtimes build without complaint and abort at their first launch."""
        self._device_queue = DeviceQueue(self._devices[address])
        self._allocator = Allocator(self._device_queue)
        _ = self._device_queue.round_trip_ns

    def why_events_lie(self) -> str:
        return self._device_queue.why_events_lie

    def start_compiler(self, address: tuple[int, int]) -> None:
        """In place of `open`, for a child that only builds."""
        self._compiler = CompileContext(cl.Context([self._devices[address]]), capacity=1)

    def compile(self, source: str, options: tuple[str, ...]) -> bytes | Failure:
        try:
            program = self._compiler.program(source, options)
        except BuildError as error:
            return build_failure(error)
        # For a binary, PoCL also compiles code for any local size, which never runs. Its disk cache holds the build.
        return b"" if program.devices[0].platform.name == POCL else bytes(program.binaries[0])

    def build_ahead(self, programs: Sequence[tuple[str, tuple[str, ...]]]) -> None:
        if _apart_from_host(self._device_queue.device):
            for source, options in programs:  # a failure is met again, and reported, in its workload's turn
                self._builder.submit(self._device_queue.programs.program, source, options)

    def check_signature(self, workload: Workload) -> None:
        """Raises InputError if the arguments do not fit the kernel's parameters."""
        workload = as_built_on(self._device_queue.device, workload)
        if _apart_from_host(self._device_queue.device):  # loads the parser while the driver builds
            self._builder.submit(analyse, "kernel void k() {}", (), "k")
        kernel = self._device_queue.programs.kernel(workload.source, workload.default_options, workload.kernel)
        check_arguments(kernel, workload)

    def analyse(self, source: str, options: tuple[str, ...], kernel: str) -> Analysis:
        return analyse_on(self._device_queue.queue.context, source, options, kernel)

    def template(self, workload: Workload) -> Template:
        return template_on(self._device_queue.queue.context, workload.source, workload.options, workload.kernel)

    def load(self, setup: Setup, wall_clock: bool) -> Loaded:
        """Set a workload up, and run it at today's size."""
        self._device_queue.queue.finish()
        self._loaded = None  # free the last one's memory first
        self._loaded = LoadedWorkload(self._allocator, setup, wall_clock, self._mark, self._verify)
        return self._loaded.describe()


def _exit_with_parent() -> None:
    """Standard input closes when the parent dies, however it dies and whatever we are stuck in."""
    os.read(0, 1)
    os._exit(0)


def main() -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    connection = Connection(int(sys.argv[1]))
    progress, steps = mmap.mmap(int(sys.argv[2]), PROGRESS.size), itertools.count(1)

    def verify(wanted: list[Any], got: list[Any]) -> object:
        connection.send(Outputs(wanted, got))
        return connection.recv()

    handler = RequestHandler(lambda index: PROGRESS.pack_into(progress, 0, next(steps), index), verify)
    while True:
        request = connection.recv()
        try:
            connection.send(handler.handle(request))
        except (LwstuneError, MemoryDamaged) as error:
            connection.send(error)
        except cl.Error as error:  # the context may be lost, so the parent starts afresh
            print(error, file=sys.stderr, flush=True)
            os._exit(1)


if __name__ == "__main__":
    main()
