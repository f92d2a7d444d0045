"""Copying a launch's buffers and images to .npy files, so that it can be replayed as a workload."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

from lwstune.opencl.live import root_of
from lwstune.source.on_device import Parameter
from lwstune.workload.arguments import Argument, Buffer, Image, Memory, image_memory
from lwstune.workload.dtypes import DTYPES

_HOST_MAY_NOT_READ = cl.mem_flags.HOST_NO_ACCESS | cl.mem_flags.HOST_WRITE_ONLY


def snapshot(
    queue: cl.CommandQueue,
    values: Sequence[Any],
    described: Sequence[Argument],
    signature: Sequence[Parameter] | None,
    folder: Path,
) -> tuple[tuple[Memory, ...], tuple[Argument, ...]]:
    """A workload's memories and arguments. Arguments that share a buffer go on sharing one."""
    args, memories = list(described), list[Memory]()
    sharing: dict[int, list[tuple[int, Any, int]]] = {}
    for index, (value, arg) in enumerate(zip(values, described, strict=True)):
        if isinstance(arg, Buffer | Image):
            root, start = root_of(value) if isinstance(arg, Buffer) else (value, 0)
            sharing.setdefault(root.int_ptr, []).append((index, root, start))
    for number, views in enumerate(sharing.values()):
        (first, root, _), low = views[0], min(start for _, _, start in views)
        if isinstance(image := described[first], Image):
            memory = image_memory(image.size, image.order, image.channel_type)
            nbytes = memory.nbytes
        else:
            nbytes = max(start + values[index].size for index, _, start in views) - low
            dtype = (signature and signature[first].dtype) or DTYPES["u8"]
            memory = Memory(dtype.name, (-(-nbytes // dtype.size),))
        for index, _, start in views:
            view = Buffer(number, values[index].size, start - low)
            args[index] = replace(image, memory=number) if isinstance(image, Image) else view
        host = np.zeros(memory.shape, DTYPES[memory.dtype].numpy)
        raw = host.reshape(-1).view(np.uint8)[:nbytes]
        _read(queue, root, low, raw)
        if file := raw.any() and f"{folder}/{number}.npy":  # zeros need none
            np.save(file, host)
        memories.append(replace(memory, file=file) if file else replace(memory, fill=0))
    return tuple(memories), tuple(args)


def _read(queue: cl.CommandQueue, handle: Any, start: int, target: Any) -> None:
    is_image = isinstance(handle, cl.Image)
    where: Any = {"origin": (0,) * len(handle.shape), "region": handle.shape} if is_image else {"src_offset": start}
    if handle.flags & _HOST_MAY_NOT_READ:
        readable = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, target.size)
        where |= {"offset": 0} if is_image else {"byte_count": target.size}
        cl.enqueue_copy(queue, readable, handle, **where).wait()
        handle, where = readable, {}
    cl.enqueue_copy(queue, target, handle, **where)
