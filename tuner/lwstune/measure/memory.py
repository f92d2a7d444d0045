"""A workload's memory on the device: filled, reset and compared there."""

from functools import lru_cache
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from lwstune.measure.device_queue import DeviceQueue
from lwstune.workload.arguments import Image, Memory
from lwstune.workload.dtypes import DTYPES

CANARY = np.random.default_rng(0).integers(0, 256, 4096, dtype=np.uint8)
# Generated contents repeat after this many elements: a prime, so that no row or tile lines up with it.
_PERIOD = 65521


class Allocator:
    """Hands one workload's buffers on to the next, since first touching new memory is slow on a CPU."""

    def __init__(self, context: cl.Context) -> None:
        self._context = context
        self._in_use: list[cl.Buffer] = []
        self._spare: list[cl.Buffer] = []

    def recycle(self) -> None:
        self._spare, self._in_use = self._in_use, []

    def take(self, nbytes: int) -> cl.Buffer:
        fitting = [buffer for buffer in self._spare if nbytes <= buffer.size <= nbytes * 1.25 + (1 << 20)]
        if fitting:
            buffer = min(fitting, key=lambda buffer: buffer.size)
            self._spare.remove(buffer)
        else:
            self._spare.clear()  # before allocating, to keep the peak at one workload's needs
            buffer = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, nbytes)
        self._in_use.append(buffer)
        return buffer


@lru_cache(maxsize=32)
def _repeating(dtype: str, fill: float | None, seed: int) -> NDArray[Any]:
    element = DTYPES[dtype]
    if fill is not None:
        return np.full(_PERIOD, fill, element.numpy)
    return _random(dtype, (0, 1) if element.is_float else (0, 100), _PERIOD, seed)


def _random(dtype: str, value_range: tuple[float, float], count: int, seed: int) -> NDArray[Any]:
    element, generator = DTYPES[dtype], np.random.default_rng(seed)
    if element.is_float:
        return generator.uniform(*value_range, count).astype(element.numpy)
    return generator.integers(int(value_range[0]), int(value_range[1]), count, np.dtype(element.numpy))


def load_array(path: str, dtype: str) -> NDArray[Any]:
    """A .npy file's values in C order and this machine's byte order."""
    return np.ascontiguousarray(np.load(path, mmap_mode="r"), DTYPES[dtype].numpy).reshape(-1)


def _contents(memory: Memory, seed: int) -> NDArray[Any]:
    """The memory's first elements; the rest repeats them."""
    if memory.file is not None:
        return load_array(memory.file, memory.dtype)
    if memory.value_range is not None:  # perhaps indices, which must not repeat
        return _random(memory.dtype, memory.value_range, memory.elements, seed)
    return _repeating(memory.dtype, memory.fill, seed)[: memory.elements]


class Block:
    """One Memory, with a canary behind it. An image is filled from, and read back through, the buffer."""

    def __init__(
        self, device_queue: DeviceQueue, allocator: Allocator, memory: Memory, seed: int, image: Image | None
    ) -> None:
        self.memory = memory
        self._device_queue, self._queue = device_queue, device_queue.queue
        self.buffer = allocator.take(memory.nbytes + CANARY.size)
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        self._pattern = cl.Buffer(self._queue.context, flags, hostbuf=_contents(memory, seed))
        self.image: cl.Image | None = None
        if image is not None:
            order = getattr(cl.channel_order, image.order.upper())
            form = cl.ImageFormat(order, getattr(cl.channel_type, image.channel_type.upper()))
            self.image = cl.create_image(self._queue.context, cl.mem_flags.READ_WRITE, form, shape=image.size)
            self._region: dict[str, Any] = {"offset": 0, "origin": (0,) * len(image.size), "region": image.size}
        self.repair()

    def repair(self) -> None:
        cl.enqueue_copy(self._queue, self.buffer, CANARY, dst_offset=self.memory.nbytes)
        self.reset()

    def reset(self) -> None:
        filled, total = self._pattern.size, self.memory.nbytes
        cl.enqueue_copy(self._queue, self.buffer, self._pattern, byte_count=filled)
        while filled < total:
            step = min(filled, total - filled)
            cl.enqueue_copy(self._queue, self.buffer, self.buffer, byte_count=step, dst_offset=filled)
            filled += step
        if self.image is not None:
            cl.enqueue_copy(self._queue, self.image, self.buffer, **self._region)

    def checksum(self) -> bytes:
        """Covers the canary too."""
        if self.image is not None:
            cl.enqueue_copy(self._queue, self.buffer, self.image, **self._region)
        return self._device_queue.checksum(self.buffer, self.memory.nbytes + CANARY.size)

    def canary_intact(self) -> bool:
        tail = np.empty_like(CANARY)
        cl.enqueue_copy(self._queue, tail, self.buffer, src_offset=self.memory.nbytes)
        return np.array_equal(tail, CANARY)

    def read(self) -> NDArray[Any]:
        """The contents as of the last checksum."""
        values = np.empty(self.memory.elements, DTYPES[self.memory.dtype].numpy)
        cl.enqueue_copy(self._queue, values, self.buffer)
        return values
