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

import pyopencl as cl

from lwstune.errors import LwstuneError
from lwstune.measure.device_queue import DeviceQueue
from lwstune.measure.devices import DeviceInfo, describe
from lwstune.measure.launcher import Launcher, Refused
from lwstune.measure.memory import Allocator
from lwstune.measure.outputs import Reference
from lwstune.measure.protocol import BASELINE, PROGRESS, TODAY, Baseline, Trial
from lwstune.measure.signature import check_arguments
from lwstune.measure.timing import Sample, Stopwatch
from lwstune.workload.problem import Workload
from lwstune.workload.results import Failure
from lwstune.workload.sizes import Limits


def all_devices() -> dict[tuple[int, int], cl.Device]:
    found: dict[tuple[int, int], cl.Device] = {}
    with contextlib.suppress(cl.Error):  # how "no platform" is reported
        for p, platform in enumerate(cl.get_platforms()):
            with contextlib.suppress(cl.Error):  # and "no device on this one"
                found |= {(p, d): device for d, device in enumerate(platform.get_devices())}
    return found


class RequestHandler:
    """Its public methods are the requests that a DeviceSession can make."""

    _device_queue: DeviceQueue
    _allocator: Allocator
    _launcher: Launcher
    _stopwatch: Stopwatch
    _reference: Reference

    def __init__(self, mark: Callable[[int], None]) -> None:
        self._mark = mark
        self._devices = all_devices()
        self._builder = ThreadPoolExecutor(1)

    def devices(self) -> list[DeviceInfo]:
        return [describe(device, address) for address, device in self._devices.items()]

    def open(self, address: tuple[int, int]) -> None:
        self._device_queue = DeviceQueue(self._devices[address])
        self._allocator = Allocator(self._device_queue.queue.context)

    def probe(self) -> None:
        """Some runtimes build without complaint and abort at their first launch."""
        _ = self._device_queue.round_trip_ns

    def validate(self, workload: Workload) -> None:
        check_arguments(
            self._device_queue.programs.kernel(workload.source, workload.options, workload.kernel), workload
        )

    def build_ahead(self, programs: Sequence[tuple[str, tuple[str, ...]]]) -> None:
        """Build in the background, where the compiler and the device do not share cores or memory."""
        if not (self._device_queue.is_cpu or self._device_queue.device.host_unified_memory):
            for source, options in programs:  # a failure is met again, and reported, in its workload's turn
                self._builder.submit(self._device_queue.programs.program, source, options)

    def load(self, workload: Workload, baseline: Baseline | None, cold: bool, wall_clock: bool) -> dict[str, Limits]:
        """Set a workload up. Outputs are judged against the baseline's, if there is one."""
        for name in ("_reference", "_stopwatch", "_launcher"):  # free the last one's memory first
            vars(self).pop(name, None)
        launcher = self._launcher = Launcher(self._device_queue, self._allocator, workload)
        stopwatch = self._stopwatch = Stopwatch(launcher, self._mark, wall_clock)
        limits = {TODAY: launcher.limits(TODAY)}
        version, default_size = TODAY, workload.default_size
        if baseline is not None:
            launcher.add_baseline(baseline)
            limits[BASELINE] = launcher.limits(BASELINE)
            version, default_size = BASELINE, baseline.default_size
        required = limits[version].required
        trial = Trial(version, default_size or (required and required[: len(workload.global_size)]))
        try:
            reference = self._reference = Reference(launcher, trial, stopwatch.run)
            stopwatch.audit(trial)
        except Refused as refusal:
            raise LwstuneError(f"the launch at its default size was refused: {refusal}") from None
        steps = [reference.reset] * reference.cumulative + [self._device_queue.evict_caches] * cold

        def prepare() -> None:
            for step in steps:
                step()

        stopwatch.prepare = prepare if steps else None
        return limits

    def unexpected(self) -> str | None:
        return self._reference.unexpected()

    def yardstick(self) -> Trial:
        return self._launcher.add_yardstick()

    def time(self, trials: Sequence[Trial], seconds: float, one_by_one: bool) -> tuple[list[Sample], bool]:
        return self._stopwatch.time(trials, seconds, one_by_one), self._stopwatch.wall_clock

    def verify(self, trial: Trial) -> tuple[Failure | None, bool]:
        try:
            problem = self._reference.mismatch(trial)
            if problem is None:
                self._stopwatch.audit(trial)
        except Refused as refusal:
            return Failure("refused", str(refusal)), self._stopwatch.wall_clock
        return Failure("wrong_output", problem) if problem else None, self._stopwatch.wall_clock


def _exit_with_parent() -> None:
    """Standard input closes when the parent dies, however it dies and whatever we are stuck in."""
    os.read(0, 1)
    os._exit(0)


def main() -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    connection = Connection(int(sys.argv[1]))
    progress, steps = mmap.mmap(int(sys.argv[2]), PROGRESS.size), itertools.count(1)
    server = RequestHandler(lambda index: PROGRESS.pack_into(progress, 0, next(steps), index))
    while True:
        method, arguments = connection.recv()
        try:
            connection.send((getattr(server, method)(*arguments), None))
        except LwstuneError as error:
            connection.send((None, error))
        except cl.Error as error:  # the context may be lost, so the parent starts afresh
            print(error, file=sys.stderr, flush=True)
            os._exit(1)


if __name__ == "__main__":
    main()
