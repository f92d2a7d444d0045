"""A built-in's operation tied to arrays, a kernel object and a local size."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import pyopencl as cl
import pyopencl.array as cl_array

from lwstune.errors import InputError
from lwstune.families.operation import MAX_ELEMENTS, Operation
from lwstune.opencl.events import belongs_elsewhere, flush_other_queues
from lwstune.opencl.live import root_of
from lwstune.opencl.programs import compile_context, kernel_limits
from lwstune.runtime.tunings import Tunings
from lwstune.source.access_pattern import as_built_on
from lwstune.workload.arguments import Buffer, Scalar
from lwstune.workload.dtypes import DTYPES
from lwstune.workload.sizes import device_limits, round_up

Array = cl_array.Array
_VECTOR_BYTES = 16
_UINT = struct.Struct("=I")


class Call(NamedTuple):
    """An operator's validated arguments."""

    operation: Operation
    arrays: tuple[Array, ...]  # in the order of the operation's memories
    out: Array
    queue: cl.CommandQueue
    tunings: Tunings


class Launcher:
    """A kernel object with its split, its local size and all arguments set but the arrays. Threads cannot share one."""

    def __init__(self, operation: Operation, queue: cl.CommandQueue, tunings: Tunings, aligned: bool) -> None:
        workload, device = operation.workload, queue.device
        limits, preferred = device_limits(device), workload.preferred
        splits = workload.splits(limits.is_cpu)
        split = tunings.resolve(device, workload.launch, limits, preferred, splits).setting
        built = as_built_on(device, workload).with_split(split)
        options = built.options if aligned else (*built.options, "-DUNALIGNED")
        kernel: Any = compile_context(queue.context, binary_cache=True).kernel(built.source, options, built.kernel)
        # Only a build tells which local sizes are legal for it.
        hit = tunings.resolve(
            device, workload.launch, kernel_limits(kernel, device), preferred, {split: built.global_size}
        )
        global_size = round_up(built.global_size, hit.local_size)
        self.hit = hit._replace(global_size=global_size, setting=split)
        self.config_id, self.outdated = workload.config_id, tunings.locked
        tunings.on_refresh(self)

        self._pointers = []
        self._offsets: dict[int, int] = {}  # setting a scalar is slow, and these seldom change
        for index, arg in enumerate(workload.args):
            if isinstance(arg, Buffer):
                self._pointers.append((index, arg.memory, DTYPES[workload.memories[arg.memory].dtype].size))
            elif isinstance(arg, Scalar):
                kernel.set_arg(index, arg.packed)
        self._queue, self._kernel = queue, kernel
        self._launch = queue, kernel, global_size, hit.local_size
        self._in_order = not queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        # What the last launch waited for on its sources, and its own event. A later one on that queue need not wait.
        self._awaited: list[list[cl.Event]] | None = None
        self._last: list[cl.Event] = []

    def forget(self) -> None:
        self.outdated = True

    def point_at(self, arrays: Sequence[Array], out: Array) -> None:
        for index, memory, element_size in self._pointers:
            array = arrays[memory]
            self._kernel.set_arg(index, array.base_data)
            if array.offset != self._offsets.get(index, 0):
                self._kernel.set_arg(index + 1, _UINT.pack(array.offset // element_size))
                self._offsets[index] = array.offset
        self._on_output = out.events
        self._on_sources = [array.events for array in arrays if array.events is not out.events]
        self._must_flush = belongs_elsewhere(self._queue, out)

    def __call__(self, wait_for: Sequence[cl.Event] = ()) -> cl.Event:
        pending = self._on_output
        if wait_for or self._on_sources != self._awaited or (pending != self._last and pending):
            waits = [*wait_for, *chain(*self._on_sources), *pending]
            flush_other_queues(self._queue, waits)
            event = cl.enqueue_nd_range_kernel(*self._launch, None, waits)
            self._awaited = [[*events] for events in self._on_sources] if self._in_order else None
        else:
            event = cl.enqueue_nd_range_kernel(*self._launch)
        # This launch waited for all that was pending on the output, so its event stands for them.
        pending[:] = self._last = [event]
        if self._must_flush:
            self._queue.flush()
        return event


class Bound(Launcher):
    """Call it to launch. It reads whatever its arrays hold by then, and returns the launch's event.

    `out` is the output, and `hit` says which split and local size are used, and why.
    """

    def __init__(self, call: Call) -> None:
        super().__init__(call.operation, call.queue, call.tunings, all_aligned(call.arrays))
        self.out, self._arrays = call.out, call.arrays
        self.point_at(call.arrays, call.out)


class _Place(NamedTuple):
    allocation: int
    start: int  # in bytes
    aligned: bool  # only memory that the driver allocated is sure to start on a vector boundary


def place_of(data: Any) -> _Place:
    """Of an array's `base_data`. Asking the driver takes half as long as a launch, so the buffer remembers."""
    if place := getattr(data, "_lwstune_place", None):
        return place  # type: ignore[no-any-return]
    if not isinstance(data, cl.MemoryObjectHolder):
        return _Place(0, data.svm_ptr, False)
    root, start = root_of(data)
    place = _Place(root.int_ptr, start, not data.flags & cl.mem_flags.USE_HOST_PTR)
    with suppress(AttributeError):
        data._lwstune_place = place  # type: ignore[attr-defined]
    return place


def all_aligned(arrays: Sequence[Array]) -> bool:
    return all(place_of(array.base_data).aligned and not array.offset % _VECTOR_BYTES for array in arrays)


def check_array(array: object, name: str) -> Array:
    if not isinstance(array, Array):
        raise InputError(f"{name}: expected a pyopencl array, not {type(array).__name__}; use pyopencl.array.to_device")
    if not array.flags.c_contiguous:
        raise InputError(f"{name}: the array is not contiguous in C order; make a contiguous copy")
    if array.offset % array.dtype.itemsize or (array.offset + array.nbytes) // array.dtype.itemsize > MAX_ELEMENTS:
        raise InputError(f"{name}: a view must start on a whole element and end within 2^31 - 1 elements of its buffer")
    return array


def check_overlap(out: Array, source: Array, name: str, in_place: bool) -> None:
    (out_base, out_start, _), (base, start, _) = place_of(out.base_data), place_of(source.base_data)
    out_start, start = out_start + out.offset, start + source.offset
    if out_base != base or out_start >= start + source.nbytes or start >= out_start + out.nbytes:
        return
    if not in_place:
        raise InputError(f"out: overlaps {name}, and this operator cannot work in place; give it its own array")
    if (start, source.size, source.dtype) != (out_start, out.size, out.dtype):
        raise InputError(f"out: overlaps {name}; in place, it must be that very array, with the full output shape")
