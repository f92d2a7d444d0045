"""Whether live buffers and images share memory."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from lwstune.opencl.live import root_of
from lwstune.workload.key import Sharing, sharing_of

_HOST = 0


class Span(NamedTuple):
    owner: int  # the handle of the object that holds the bytes, or _HOST
    start: int
    end: int


def sharing_among(args: Sequence[Any]) -> Sharing:
    return sharing_of({at: span_of(arg) for at, arg in enumerate(args) if isinstance(arg, cl.MemoryObjectHolder)})


def are_disjoint(memories: Iterable[Any]) -> bool:
    return not sharing_among([*memories])


def span_of(memory: Any) -> Span:
    """It never changes, and asking the driver takes several microseconds, so the object keeps it."""
    if known := getattr(memory, "_lwstune_span", None):
        return known  # type: ignore[no-any-return]
    owner, start = root_of(memory)
    if owner is not memory and memory.type != cl.mem_object_type.BUFFER:
        return span_of(owner)  # an image may touch all that it was made from
    handle = owner.int_ptr
    if owner.flags & cl.mem_flags.USE_HOST_PTR:
        handle, start = _HOST, start + owner.get_host_array((1,), np.uint8).ctypes.data
    span = Span(handle, start, start + max(memory.size, 1))
    if hasattr(memory, "__dict__"):
        memory._lwstune_span = span
    return span
