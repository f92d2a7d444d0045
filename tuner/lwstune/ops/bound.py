"""A built-in's operation tied to arrays, a kernel object and a local size."""

import struct
import threading
from collections.abc import Sequence
from functools import lru_cache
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


class _Prepared:
    """A kernel object with all arguments set but the arrays."""

    def __init__(self, operation: Operation, context: cl.Context, device: cl.Device, aligned: bool) -> None:
        workload = as_built_on(device, operation.workload)
        options = workload.options if aligned else (*workload.options, "-DUNALIGNED")
        self.kernel: Any = compile_context(context, binary_cache=True).kernel(workload.source, options, workload.kernel)
        self.limits = kernel_limits(self.kernel, device)
        self.pointers = []
        self.offsets: dict[int, int] = {}  # setting a scalar is slow, and these seldom change
        for index, arg in enumerate(workload.args):
            if isinstance(arg, Buffer):
                self.pointers.append((index, arg.memory, DTYPES[workload.memories[arg.memory].dtype].size))
            elif isinstance(arg, Scalar):
                self.kernel.set_arg(index, arg.packed)
        # Of its last launch: the queue, what it waited for, and its event.
        self.queue: cl.CommandQueue | None = None
        self.ready: list[cl.Event] = []
        self.last: cl.Event | None = None


@lru_cache(maxsize=512)
def _prepared_for_thread(thread: int, *key: Any) -> _Prepared:
    """Making a kernel object takes as long as fifty launches, but threads cannot share one."""
    return _Prepared(*key)


class Bound:
    """Call it to launch. It reads whatever its arrays hold by then, and returns the launch's event.

    `out` is the output, and `hit` says which local size is used and why.
    """

    def __init__(self, call: Call, once: bool = False) -> None:
        """`once` promises a single launch, at once and from this thread."""
        operation, arrays, self.out, queue, tunings = call
        workload, device = operation.workload, queue.device
        aligned = all(array.offset % _VECTOR_BYTES == 0 and _aligned_base(array.base_data) for array in arrays)
        key = operation, queue.context, device, aligned
        prepared = _prepared_for_thread(threading.get_ident(), *key) if once else _Prepared(*key)
        for index, memory, element_size in prepared.pointers:
            prepared.kernel.set_arg(index, arrays[memory].base_data)
            if (offset := arrays[memory].offset // element_size) != prepared.offsets.get(index, 0):
                prepared.kernel.set_arg(index + 1, _UINT.pack(offset))
                prepared.offsets[index] = offset
        self.hit = tunings.resolve(device, workload.launch, prepared.limits, workload.preferred_width)
        self.config_id = workload.config_id
        self._arrays = arrays
        self._launch = queue, prepared.kernel, self.hit.global_size or workload.global_size, self.hit.local_size, None
        self._in_order = not queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        self._must_flush = belongs_elsewhere(queue, self.out)
        self._prepared = prepared

    def __call__(self, wait_for: Sequence[cl.Event] = ()) -> cl.Event:
        waits = [*wait_for]
        for array in self._arrays:
            waits += array.events
        prepared = self._prepared
        same_queue = self._launch[0] is prepared.queue
        if self._in_order and same_queue and waits and waits[-1] is prepared.last:
            del waits[-1]
        if not same_queue or waits != prepared.ready:  # asking an event for its queue takes a microsecond
            flush_other_queues(self._launch[0], waits)
            prepared.queue, prepared.ready, prepared.last = self._launch[0], waits, None
        event = prepared.last = cl.enqueue_nd_range_kernel(*self._launch, waits or None)
        # This launch waited for all that was pending on the output, so its event stands for them.
        self.out.events[:] = (event,)
        if self._must_flush:
            self._launch[0].flush()
        return event


def _aligned_base(data: Any) -> bool:
    """Only memory that the driver allocated is sure to start on a vector boundary."""
    return isinstance(data, cl.MemoryObjectHolder) and not data.flags & cl.mem_flags.USE_HOST_PTR


def check_array(array: object, name: str) -> Array:
    if not isinstance(array, Array):
        raise InputError(f"{name}: expected a pyopencl array, not {type(array).__name__}; use pyopencl.array.to_device")
    if not array.flags.c_contiguous:
        raise InputError(f"{name}: the array is not contiguous in C order; make a contiguous copy")
    if array.offset % array.dtype.itemsize or (array.offset + array.nbytes) // array.dtype.itemsize > MAX_ELEMENTS:
        raise InputError(f"{name}: a view must start on a whole element and end within 2^31 - 1 elements of its buffer")
    return array


def _span(array: Array) -> tuple[int, int]:
    """The underlying allocation, and the array's first byte in it."""
    data: Any = array.base_data
    if not isinstance(data, cl.MemoryObjectHolder):
        return 0, data.svm_ptr + array.offset
    root, start = root_of(data)
    return root.int_ptr, start + array.offset


def check_overlap(out: Array, source: Array, name: str, in_place: bool) -> None:
    (out_base, out_start), (base, start) = _span(out), _span(source)
    if out_base != base or out_start >= start + source.nbytes or start >= out_start + out.nbytes:
        return
    if not in_place:
        raise InputError(f"out: overlaps {name}, and this operator cannot work in place; give it its own array")
    if (start, source.size, source.dtype) != (out_start, out.size, out.dtype):
        raise InputError(f"out: overlaps {name}; in place, it must be that very array, with the full output shape")
