"""A launch's arguments and the memory behind them, as plain data."""

import struct
from dataclasses import dataclass
from functools import cached_property
from math import prod

from lwstune.workload.dtypes import DTYPES
from lwstune.workload.images import CHANNEL_TYPES, CHANNELS
from lwstune.workload.key import Scalars, Size

# What of a buffer must match the default's: each element; their sum; the elements in any order; nothing.
COMPARISONS = ("elements", "sum", "unordered", "ignore")
MOST_OTHER_VALUES = 16  # of the scalars that vary, at which outputs are checked

_STRUCT_CODES = {"u": "BHIQ", "i": "bhiq", "f": " efd"}


@dataclass(frozen=True)
class Memory:
    """A block of device memory and what it holds before the launch."""

    dtype: str
    shape: Size
    fill: float | None = None
    file: str | None = None  # a .npy file; with neither this nor `fill`, seeded random values
    value_range: tuple[float, float] | None = None
    expected: str | None = None  # a .npy file of what it must hold afterwards
    compare: str = "elements"

    @property
    def elements(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.elements * DTYPES[self.dtype].size


def image_memory(size: Size, order: str, channel_type: str) -> Memory:
    """`size` has the width first, and a shape has it last but for the channels."""
    return Memory(CHANNEL_TYPES[channel_type], size[::-1] + ((CHANNELS[order],) if CHANNELS[order] > 1 else ()))


@dataclass(frozen=True)
class Buffer:
    """A pointer into one of the workload's memories. Two that name one memory are aliases."""

    memory: int
    nbytes: int
    offset: int = 0

    @property
    def signature(self) -> str:
        return f"buffer {self.nbytes}"


@dataclass(frozen=True)
class Image:
    memory: int
    size: Size  # width first
    order: str
    channel_type: str

    @property
    def signature(self) -> str:
        return f"image {'x'.join(map(str, self.size))} {self.order} {self.channel_type}"


@dataclass(frozen=True)
class Sampler:
    normalized: bool
    addressing: str
    filter: str

    @property
    def signature(self) -> str:
        return f"sampler {self.normalized:d} {self.addressing} {self.filter}"


@dataclass(frozen=True)
class Local:
    """Local memory: `nbytes`, plus `per_item` bytes for each work-item of the group grown by `halo`."""

    nbytes: int = 0
    per_item: int = 0
    halo: Size = ()

    def bytes_for(self, local_size: Size | None) -> int:
        extents = zip(local_size or (), (*self.halo, 0, 0, 0), strict=False)
        return self.nbytes + self.per_item * prod(extent + halo for extent, halo in extents)

    @property
    def signature(self) -> str:
        return f"local {self.nbytes}" + (f" +{self.per_item} {list(self.halo)}" if self.per_item else "")


@dataclass(frozen=True)
class Scalar:
    """A value or a vector. Integers are part of the launch's identity unless they `vary`."""

    dtype: str
    value: float | tuple[float, ...]
    varies: bool = False
    other_values: tuple[float | tuple[float, ...], ...] = ()  # that one which varies is known to take
    open_lanes: tuple[int, ...] = ()  # of a struct: those that hold floats or padding, and so stay out of the key

    @cached_property
    def packed(self) -> bytes:
        dtype = DTYPES[self.dtype]
        values = self.value if isinstance(self.value, tuple) else (self.value,)
        code = _STRUCT_CODES[dtype.numpy[0]][dtype.size.bit_length() - 1]
        return struct.pack(f"={len(values)}{code}", *values)

    @property
    def keyed(self) -> bool:
        return not self.varies and not DTYPES[self.dtype].is_float

    @property
    def key_value(self) -> int | tuple[int | None, ...]:
        if not isinstance(self.value, tuple):
            return int(self.value)
        return tuple(None if lane in self.open_lanes else int(value) for lane, value in enumerate(self.value))

    @property
    def signature(self) -> str:
        return f"scalar {len(self.packed)}"


@dataclass(frozen=True)
class Null:
    """A null pointer."""

    signature = "null"


Argument = Buffer | Image | Sampler | Local | Scalar | Null


def keyed_scalars(args: tuple[Argument, ...]) -> Scalars:
    return tuple((index, arg.key_value) for index, arg in enumerate(args) if isinstance(arg, Scalar) and arg.keyed)
