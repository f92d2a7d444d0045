"""Whether live buffers and images share memory."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

_HOST = 0


class _Span(NamedTuple):
    owner: int  # the handle of the object that holds the bytes, or _HOST
    start: int
    end: int


def are_disjoint(memories: Iterable[Any]) -> bool:
    """None is a null pointer. In doubt the answer is False."""
    try:
        spans = sorted(getattr(each, "_lwstune_span", None) or _span(each) for each in memories if each is not None)
    except (cl.Error, AttributeError):
        return False
    return not any(one.owner == other.owner and other.start < one.end for one, other in pairwise(spans))


def _span(memory: Any) -> _Span:
    parent, is_buffer = memory.associated_memobject, memory.type == cl.mem_object_type.BUFFER
    if parent is not None and not is_buffer:
        return _span(parent)  # an image may touch all that it was made from
    owner, start = (memory, 0) if parent is None else (parent, memory.offset)
    handle = owner.int_ptr
    if owner.flags & cl.mem_flags.USE_HOST_PTR:
        handle, start = _HOST, start + owner.get_host_array((1,), np.uint8).ctypes.data
    span = _Span(handle, start, start + memory.size)
    if hasattr(memory, "__dict__"):  # it never changes, and asking the driver takes several microseconds
        memory._lwstune_span = span
    return span
