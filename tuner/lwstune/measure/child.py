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
from lwstune.measure import protocol
from lwstune.measure.device_queue import DeviceQueue
from lwstune.measure.devices import describe
from lwstune.measure.launcher import build_failure
from lwstune.measure.loaded import LoadedWorkload
from lwstune.measure.memory import Allocator
from lwstune.measure.protocol import PROGRESS, MemoryDamaged, Outputs, Verifier
from lwstune.measure.signature import check_arguments
from lwstune.opencl.programs import BuildError, CompileContext, analyse_on, template_on
from lwstune.source.access_pattern import as_built_on
from lwstune.source.analysis import analyse
from lwstune.source.options import POCL
from lwstune.workload.config import build_options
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

    def handle(self, request: protocol.Request[Any]) -> object:
        match request:
            case protocol.ListDevices():
                return [describe(device, address) for address, device in self._devices.items()]
            case protocol.Open(address):
                self._device_queue = DeviceQueue(self._devices[address])
                self._allocator = Allocator(self._device_queue)
                _ = self._device_queue.round_trip_ns
            case protocol.CheckClock():
                return self._device_queue.why_events_lie
            case protocol.StartCompiler(address):
                self._compiler = CompileContext(cl.Context([self._devices[address]]), capacity=1)
            case protocol.Compile(source, options):
                return self._compile(source, options)
            case protocol.BuildAhead(programs):
                self._build_ahead(programs)
            case protocol.CheckSignature(workload):
                workload = as_built_on(self._device_queue.device, workload)
                if _apart_from_host(self._device_queue.device):  # loads the parser while the driver builds
                    self._builder.submit(analyse, "kernel void k() {}", (), "k")
                kernel = self._device_queue.programs.kernel(workload.source, workload.default_options, workload.kernel)
                check_arguments(kernel, workload)
            case protocol.Analyse(workload, parameters):
                options = workload.options + build_options(parameters)
                return analyse_on(self._device_queue.queue.context, workload.source, options, workload.kernel)
            case protocol.MakeTemplate(workload):
                return template_on(self._device_queue.queue.context, workload.source, workload.options, workload.kernel)
            case protocol.Load():
                self._device_queue.queue.finish()
                self._loaded = None  # free the last one's memory first
                self._loaded = LoadedWorkload(self._allocator, request, self._mark, self._verify)
                return self._loaded.describe()
            case _:
                return self._handle_loaded(request)
        return None

    def _handle_loaded(self, request: protocol.Request[Any]) -> object:
        assert self._loaded is not None
        match request:
            case protocol.Time(trials, seconds, one_by_one):
                return self._loaded.time(trials, seconds, one_by_one)
            case protocol.Verify(trial):
                return self._loaded.verify(trial)
            case protocol.AddTestData():
                return self._loaded.add_test_data()
            case protocol.AddBuild(build, binary):
                return self._loaded.add_build(build, binary)
            case protocol.BuildVariant(trial):
                return self._loaded.build_variant(trial)
            case protocol.AddYardstick():
                return self._loaded.add_yardstick()
            case protocol.CompareWithBaseline(analysis):
                return self._loaded.compare_with_baseline(analysis)
        raise TypeError(request)

    def _compile(self, source: str, options: tuple[str, ...]) -> bytes | Failure:
        try:
            program = self._compiler.program(source, options)
        except BuildError as error:
            return build_failure(error)
        # For a binary, PoCL also compiles code for any local size, which never runs. Its disk cache holds the build.
        return b"" if program.devices[0].platform.name == POCL else bytes(program.binaries[0])

    def _build_ahead(self, programs: Sequence[tuple[str, tuple[str, ...]]]) -> None:
        if _apart_from_host(self._device_queue.device):
            for source, options in programs:  # a failure is met again, and reported, in its workload's turn
                self._builder.submit(self._device_queue.programs.program, source, options)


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
