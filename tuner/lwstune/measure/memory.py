"""A workload's memory on the device: filled, reset and compared there."""

from collections.abc import Set
from typing import Any

import numpy as np
import pyopencl as cl

from lwstune.errors import InputError
from lwstune.measure.contents import Bytes, Filling, first_bytes
from lwstune.measure.device_queue import DeviceQueue
from lwstune.measure.fences import fenced_bytes
from lwstune.source.facts import Layout
from lwstune.workload.arguments import Image, Memory
from lwstune.workload.sizes import show

_PAGE = 4096
# Behind each buffer lies a page of this, and as much more as makes whole pages.
_CANARY = np.random.default_rng(0).integers(0, 256, 2 * _PAGE, dtype=np.uint8)
_IMAGE_FLAGS: dict[int, int] = {
    cl.kernel_arg_access_qualifier.READ_ONLY: cl.mem_flags.READ_ONLY,
    cl.kernel_arg_access_qualifier.WRITE_ONLY: cl.mem_flags.WRITE_ONLY,
}


class Allocator:
    """Hands one workload's buffers on to the next, since first touching new memory is slow on a CPU."""

    def __init__(self, device_queue: DeviceQueue) -> None:
        self.device_queue = device_queue
        self._context = device_queue.queue.context
        self._in_use: list[cl.Buffer] = []
        self._spare: list[cl.Buffer] = []
        self._fenced = False

    def start_workload(self, trusted: bool) -> None:
        """Unless its kernel is `trusted` to stay within its buffers, those on a CPU are new and fenced."""
        self._fenced = self.device_queue.is_cpu and not trusted
        self._spare, self._in_use = [] if self._fenced else self._in_use, []

    def take(self, nbytes: int) -> cl.Buffer:
        if self._fenced:
            flags = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
            return cl.Buffer(self._context, flags, hostbuf=fenced_bytes(nbytes))
        fitting = [buffer for buffer in self._spare if nbytes <= buffer.size <= nbytes * 1.25 + (1 << 20)]
        if fitting:
            buffer = min(fitting, key=lambda buffer: buffer.size)
            self._spare.remove(buffer)
        else:
            self._spare.clear()  # before allocating, to keep the peak at one workload's needs
            buffer = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, nbytes)
        self._in_use.append(buffer)
        return buffer


def make_image(context: cl.Context, image: Image, accesses: Set[int]) -> cl.Image:
    """With no more access than its parameters declare, since devices offer some formats only to read or to write.

    Where the driver keeps no signature there are no `accesses`, and it gets the most that its format allows.
    """
    order, channel_type = image.order.upper(), image.channel_type.upper()
    form = cl.ImageFormat(getattr(cl.channel_order, order), getattr(cl.channel_type, channel_type))
    needed = {_IMAGE_FLAGS.get(access, cl.mem_flags.READ_WRITE) for access in accesses}
    choices = [*needed] if len(needed) == 1 else [cl.mem_flags.READ_WRITE, *(() if needed else _IMAGE_FLAGS.values())]
    for flags in choices:
        try:
            return cl.create_image(context, flags, form, shape=image.size)
        except cl.Error as error:
            refusal = error
    raise InputError(
        f"the device refuses a {show(image.size)} image of {image.order} {image.channel_type} ({refusal}); "
        "give another format or size"
    )


class Block:
    """One Memory, with a canary behind it. An image is filled from, and read back through, the buffer."""

    def __init__(self, allocator: Allocator, memory: Memory, layout: Layout, seed: int, image: Any) -> None:
        self.memory, self.layout, self._seed = memory, layout, seed
        self._device_queue, self._queue = allocator.device_queue, allocator.device_queue.queue
        self._canary = _CANARY[: _PAGE + -memory.nbytes % _PAGE]
        self.buffer = allocator.take(memory.nbytes + self._canary.size)
        self._patterns: dict[Filling, cl.Buffer] = {}
        self.image = image
        if image is not None:
            self._region: dict[str, Any] = {"offset": 0, "origin": (0,) * len(image.shape), "region": image.shape}

    def restore_canary(self) -> None:
        cl.enqueue_copy(self._queue, self.buffer, self._canary, dst_offset=self.memory.nbytes)

    def fill(self, filling: Filling) -> None:
        if filling not in self._patterns:
            start = first_bytes(self.memory, self.layout, filling, self._seed)
            flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
            self._patterns[filling] = cl.Buffer(self._queue.context, flags, hostbuf=start)
        filled, total = self._patterns[filling].size, self.memory.nbytes
        cl.enqueue_copy(self._queue, self.buffer, self._patterns[filling], byte_count=filled)
        while filled < total:
            step = min(filled, total - filled)
            cl.enqueue_copy(self._queue, self.buffer, self.buffer, byte_count=step, dst_offset=filled)
            filled += step
        if self.image is not None:
            cl.enqueue_copy(self._queue, self.image, self.buffer, **self._region)

    def zero_tail(self) -> None:
        nbytes = -(-self.memory.nbytes // self.layout.size // 16) * self.layout.size
        cl.enqueue_fill_buffer(self._queue, self.buffer, b"\0", self.memory.nbytes - nbytes, nbytes)

    def checksum(self) -> bytes:
        """Covers the canary too."""
        if self.image is not None:
            cl.enqueue_copy(self._queue, self.buffer, self.image, **self._region)
        return self._device_queue.checksum(self.buffer, self.memory.nbytes + self._canary.size)

    def canary_intact(self) -> bool:
        tail = np.empty_like(self._canary)
        cl.enqueue_copy(self._queue, tail, self.buffer, src_offset=self.memory.nbytes)
        return np.array_equal(tail, self._canary)

    def read(self) -> Bytes:
        """The contents as of the last fill or checksum."""
        raw = np.empty(self.memory.nbytes, np.uint8)
        cl.enqueue_copy(self._queue, raw, self.buffer)
        return raw
