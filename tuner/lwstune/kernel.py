"""Your own kernel in Python: tune it once, and every call uses the stored size."""

import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from lwstune.errors import CannotRun, InputError, LwstuneError
from lwstune.families.plan import check_choice
from lwstune.opencl.live import Site
from lwstune.opencl.programs import compile_context, parameters
from lwstune.opencl.site_sizes import UNSEEN, SiteSizes
from lwstune.opencl.snapshot import Snapshot
from lwstune.runtime.dbfile import PathLike
from lwstune.runtime.hit import Hit
from lwstune.runtime.tunings import Tunings, open_tunings
from lwstune.source.includes import resolve_includes
from lwstune.source.options import split_options
from lwstune.workload.arguments import Local, Scalar
from lwstune.workload.sizes import round_up

_enqueue: Callable[..., cl.Event] = cl.enqueue_nd_range_kernel


class Kernel:
    """Safe to share between threads.

    `guarded` promises that the kernel checks its bounds, so the global size may be rounded up.
    `local_size` is the size that you use today, if not the driver's choice.
    `varying` names integer parameters, such as a step counter, that do not change the work.
    """

    def __init__(
        self,
        context: cl.Context,
        source: str | bytes,
        name: str,
        options: str | Sequence[str] | None = None,
        guarded: bool = False,
        tunings: Tunings | PathLike | None = None,
        *,
        local_size: Sequence[int] | None = None,
        varying: Iterable[str | int] = (),
    ) -> None:
        flags, folders = split_options(options)
        source = resolve_includes(source, [".", *folders], flags)
        self._programs = compile_context(context)
        kernel = self._programs.kernel(source, flags, name)
        self._signature = signature = parameters(kernel)
        declared = signature and tuple(
            np.dtype(p.dtype.numpy) if p.kind == "scalar" and p.dtype and p.lanes == 1 else None for p in signature
        )
        default_size = None if local_size is None else tuple(map(int, local_size))
        self._site = Site(source, flags, name, declared or None, guarded, default_size)
        self._count = kernel.num_args
        self._varying = self._positions([varying] if isinstance(varying, str) else varying)
        self._required = kernel.get_work_group_info(
            cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE, context.devices[0]
        )
        self._driver_by_default = default_size is None and not any(self._required)
        self._own = threading.local()  # setting arguments on a shared kernel object would race
        self._unwrapping = False
        self.tunings = open_tunings(tunings)

    @property
    def tunings(self) -> Tunings:
        return self._sizes.tunings

    @tunings.setter
    def tunings(self, tunings: Tunings) -> None:
        self._sizes = SiteSizes(self._site, tunings, [parameter.name for parameter in self._signature or ()])

    def __call__(
        self,
        queue: cl.CommandQueue,
        global_size: Sequence[int],
        *args: Any,
        wait_for: Sequence[cl.Event] | None = None,
        global_offset: Sequence[int] | None = None,
    ) -> cl.Event:
        """One launch, with the stored size or else the default. It never tunes."""
        if not self._unwrapping and len(args) == self._count:
            try:
                kernel = self._own.kernel
                hit = self._sizes.recall(queue, global_size, args, global_offset)
            except UNSEEN:
                pass
            else:
                if self._driver_by_default or hit.status != "miss":
                    kernel.set_args(*args)
                    return _enqueue(queue, kernel, hit.global_size, hit.local_size, global_offset, wait_for)
        return self._launch(queue, global_size, args, wait_for, global_offset)

    def lookup(
        self, queue: cl.CommandQueue, global_size: Sequence[int], *args: Any, global_offset: Sequence[int] | None = None
    ) -> Hit:
        """Which size that call would use, and why."""
        values, _ = self._unwrap(args)
        return self._resolve(queue, tuple(global_size), values, global_offset)

    def tune(
        self,
        queue: cl.CommandQueue,
        global_size: Sequence[int],
        *args: Any,
        mode: str = "normal",
        budget: float | None = None,
        timeout: float | None = None,
        force: bool = False,
        cold_cache: bool = False,
        tolerance: float | None = None,
        config_id: str | None = None,
        global_offset: Sequence[int] | None = None,
    ) -> Hit:
        """Find and store the best size, working on copies in a child process. Raises if that fails."""
        from lwstune import tuning
        from lwstune.measure.session import DeviceSession
        from lwstune.search.modes import MODES
        from lwstune.store.database import open_store

        mode_name: Any = check_choice(mode, MODES, "mode")
        options = tuning.Options(mode_name, budget, timeout or tuning.Options.timeout, force, cold_cache)
        values, arrays = self._unwrap(args)
        described = tuple(
            replace(arg, varies=True) if index in self._varying and isinstance(arg, Scalar) else arg
            for index, arg in enumerate(self._site.describe(values))
        )
        launch = self._site.launch(global_size, described, global_offset)
        snapshot = Snapshot(values, described, self._signature)
        with (
            DeviceSession() as session,
            tempfile.TemporaryDirectory() as folder,
            open_store(self.tunings.path, create=True) as store,
        ):
            queue.finish()
            snapshot.start(queue, [event for array in arrays for event in array.events])
            workload = snapshot.save(Path(folder), self._site, launch)
            workload = replace(workload, tolerance=tolerance, config_id=config_id or workload.config_id)
            del snapshot
            address = _address(queue.device)
            device = next((device for device in session.devices() if device.address == address), None)
            if device is None:
                raise CannotRun(f"a new process does not find {queue.device.name}; a sub-device cannot be tuned")
            (outcome,) = tuning.tune(
                session, device, store, [workload], options, lambda text: print(text, file=sys.stderr)
            )
        if outcome.status == "failed":
            raise LwstuneError(f"{workload.config_id}: {outcome.note}")
        self.tunings.refresh()
        return self.lookup(queue, global_size, *args, global_offset=global_offset)

    def _launch(
        self, queue: cl.CommandQueue, global_size: Sequence[int], args: Sequence[Any], wait_for: Any, offset: Any
    ) -> cl.Event:
        """Everything that the short way in __call__ leaves out: arrays, sized local memory and defaults."""
        values, arrays = self._unwrap(args)
        kernel, extents = self._kernel(), tuple(global_size)
        hit = self._resolve(queue, extents, values, offset)
        local_size = hit.local_size
        if hit.status == "miss":
            local_size = self._site.default_size or (
                tuple(self._required[: len(extents)]) if any(self._required) else None
            )
        kernel.set_args(
            *(cl.LocalMemory(value.bytes_for(local_size)) if isinstance(value, Local) else value for value in values)
        )
        waits = [*(wait_for or ()), *(event for array in arrays for event in array.events)]
        extents = round_up(extents, local_size) if self._site.guarded else extents
        event = _enqueue(queue, kernel, extents, local_size, offset, waits)
        for array in arrays:
            array.events[:] = (event,)
        return event

    def _resolve(self, *launch: Any) -> Hit:
        try:
            hit = self._sizes.recall(*launch)
        except UNSEEN:
            hit = self._sizes.resolve(self._kernel(), *launch)
        return hit

    def _unwrap(self, args: Sequence[Any]) -> tuple[list[Any], list[Array]]:
        if len(args) != self._count:
            names = ", ".join(parameter.name for parameter in self._signature or ())
            raise InputError(f"{self._site.name}({names}) takes {self._count} arguments, but {len(args)} are given")
        arrays = [arg for arg in args if isinstance(arg, Array)]
        if any(array.offset for array in arrays):
            raise InputError("an array starts at an offset in its buffer; pass a copy, or base_data and the offset")
        sized = [arg for arg in args if isinstance(arg, Local)]
        if self._site.default_size is None and any(arg.per_item for arg in sized):
            raise InputError("Local(per_item=...) needs today's size: pass local_size= to Kernel")
        if arrays or sized:
            self._unwrapping = True
        return [arg.base_data if isinstance(arg, Array) else arg for arg in args], arrays

    def _kernel(self) -> Any:
        if not hasattr(self._own, "kernel"):
            kernel = self._programs.kernel(self._site.source, self._site.options, self._site.name)
            if self._site.declared:
                kernel.set_scalar_arg_dtypes(self._site.declared)
            self._own.kernel = kernel
        return self._own.kernel

    def _positions(self, wanted: Iterable[str | int]) -> set[int]:
        known: dict[str | int, int] = {index: index for index in range(self._count)}
        known |= {parameter.name: index for index, parameter in enumerate(self._signature or ())}
        try:
            return {known[name] for name in wanted}
        except KeyError as error:
            raise InputError(
                f"varying: {self._site.name} has no parameter {error}; give its name or position"
            ) from None


def _address(device: cl.Device) -> tuple[int, int] | None:
    devices = device.platform.get_devices()
    return (cl.get_platforms().index(device.platform), devices.index(device)) if device in devices else None
