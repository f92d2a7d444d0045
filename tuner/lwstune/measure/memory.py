"""A workload's memory on the device: filled, reset and compared there."""

from collections.abc import Callable, Set

import numpy as np

from lwstune.device.agent import DriverError
from lwstune.device.wire import Op
from lwstune.errors import InputError
from lwstune.measure.contents import Bytes, Filling, first_bytes
from lwstune.measure.device_queue import DeviceQueue
from lwstune.source.facts import Layout
from lwstune.workload.arguments import Image, Memory, Sampler
from lwstune.workload.images import ADDRESSING_MODES, FILTER_MODES
from lwstune.workload.sizes import show

_PAGE = 4096
# Behind each buffer lies a page of this, and as much more as makes whole pages.
_CANARY = np.random.default_rng(0).integers(0, 256, 2 * _PAGE, dtype=np.uint8)

# Khronos's numbers.
READ_WRITE, WRITE_ONLY, READ_ONLY = 1, 2, 4
_IMAGE_FLAGS = {0x11A0: READ_ONLY, 0x11A1: WRITE_ONLY}  # by a parameter's access
_ORDERS = dict(zip("r a rg ra rgb rgba bgra argb intensity luminance".split(), range(0x10B0, 0x10BA), strict=True))  # noqa: SIM905
_TYPES = {"snorm_int8": 0x10D0, "snorm_int16": 0x10D1, "unorm_int8": 0x10D2, "unorm_int16": 0x10D3}
_TYPES |= {f"signed_int{8 << step}": 0x10D7 + step for step in range(3)} | {"half_float": 0x10DD}
_TYPES |= {f"unsigned_int{8 << step}": 0x10DA + step for step in range(3)} | {"float": 0x10DE}
_FIRST_ADDRESSING_MODE, _FIRST_FILTER_MODE = 0x1130, 0x1140


def make_image(device_queue: DeviceQueue, image: Image, accesses: Set[int]) -> int:
    """With no more access than its parameters declare, since devices offer some formats only to read or to write.

    Where the driver keeps no signature there are no `accesses`, and it gets the most that its format allows.
    """
    needed = {_IMAGE_FLAGS.get(access, READ_WRITE) for access in accesses}
    for flags in [*needed] if len(needed) == 1 else [READ_WRITE, *(() if needed else _IMAGE_FLAGS.values())]:
        try:
            form = _ORDERS[image.order], _TYPES[image.channel_type]
            return device_queue.own(device_queue.driver.make(Op.IMAGE, flags, *form, *image.size))
        except DriverError as error:
            if not error.was_asked:
                raise
            refusal = error.name
    raise InputError(
        f"the device refuses a {show(image.size)} image of {image.order} {image.channel_type} ({refusal}); "
        "give another format or size"
    )


def make_sampler(device_queue: DeviceQueue, sampler: Sampler) -> int:
    addressing = _FIRST_ADDRESSING_MODE + ADDRESSING_MODES.index(sampler.addressing)
    filter_mode = _FIRST_FILTER_MODE + FILTER_MODES.index(sampler.filter)
    return device_queue.own(device_queue.driver.make(Op.SAMPLER, sampler.normalized, addressing, filter_mode))


def buffer_of(device_queue: DeviceQueue, contents: Bytes) -> int:
    buffer = device_queue.own(device_queue.driver.buffer(contents.size))
    device_queue.driver.write(buffer, contents.data)
    return buffer


def make_canary(device_queue: DeviceQueue) -> int:
    return buffer_of(device_queue, _CANARY)


class Block:
    """One Memory, with a canary behind it. An image is filled from, and read back through, the buffer."""

    def __init__(self, device_queue: DeviceQueue, memory: Memory, layout: Layout, seed: int, image: int | None) -> None:
        self.memory, self.layout, self._seed, self.image = memory, layout, seed, image
        self._device_queue, self._driver = device_queue, device_queue.driver
        self._canary_bytes = _PAGE + -memory.nbytes % _PAGE
        self.buffer = device_queue.take_buffer(memory.nbytes + self._canary_bytes)
        self._patterns: dict[Filling, tuple[int, int]] = {}  # a buffer, and its size

    def restore_canary(self, canary: int) -> None:
        self._driver.copy(self.buffer, canary, self.memory.nbytes, self._canary_bytes)

    def contents(self, filling: Filling) -> Bytes:
        """What `fill` puts there."""
        return np.resize(first_bytes(self.memory, self.layout, filling, self._seed), self.memory.nbytes)

    def fill(self, filling: Filling) -> None:
        if filling not in self._patterns:
            start = first_bytes(self.memory, self.layout, filling, self._seed)
            self._patterns[filling] = buffer_of(self._device_queue, start), start.size
        (pattern, filled), total = self._patterns[filling], self.memory.nbytes
        self._driver.copy(self.buffer, pattern, 0, filled)
        while filled < total:
            step = min(filled, total - filled)
            self._driver.copy(self.buffer, self.buffer, filled, step)
            filled += step
        if self.image is not None:
            self._driver.copy(self.image, self.buffer)

    def zero_tail(self) -> None:
        nbytes = -(-self.memory.nbytes // self.layout.size // 16) * self.layout.size
        self._driver.fill(self.buffer, b"\0", self.memory.nbytes - nbytes, nbytes)

    def checksum(self, into: int, offset: int) -> None:
        """Covers the canary too."""
        if self.image is not None:
            self._driver.copy(self.buffer, self.image)
        self._device_queue.checksum(self.buffer, self.memory.nbytes + self._canary_bytes, into, offset)

    def check_canary(self) -> Callable[[], bool]:
        """Returns what tells whether it was intact now."""
        tail = self._driver.start_read(self.buffer, self.memory.nbytes, self._canary_bytes)
        return lambda: tail.data() == _CANARY[: self._canary_bytes].tobytes()

    def read(self) -> Bytes:
        """The contents as of the last fill or checksum."""
        return np.frombuffer(self._driver.read(self.buffer, self.memory.nbytes), np.uint8)
