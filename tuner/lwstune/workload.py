"""A Workload: one kernel launch as plain data. Built-ins, suite files and recordings all make these."""

import struct
from dataclasses import dataclass, field
from functools import cached_property
from math import prod

from lwstune.dtypes import DTYPES
from lwstune.identity import Launch, Scalars, Size, digest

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

    @property
    def elements(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.elements * DTYPES[self.dtype].size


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
    def signature(self) -> str:
        return f"scalar {len(self.packed)}"


@dataclass(frozen=True)
class Null:
    """A null pointer."""

    signature = "null"


Argument = Buffer | Image | Sampler | Local | Scalar | Null


def keyed_scalars(args: tuple[Argument, ...]) -> Scalars:
    return tuple(
        (index, tuple(map(int, arg.value)) if isinstance(arg.value, tuple) else int(arg.value))
        for index, arg in enumerate(args)
        if isinstance(arg, Scalar) and arg.keyed
    )


@dataclass(frozen=True)
class Workload:
    config_id: str
    source: str  # includes resolved
    kernel: str
    options: tuple[str, ...]
    global_size: Size
    memories: tuple[Memory, ...]
    args: tuple[Argument, ...]
    guarded: bool = False
    default_size: Size | None = None  # today's local size: the baseline, and the reference for outputs
    global_offset: Size | None = None
    tolerance: float | None = None
    variant: str = ""  # what the config_id leaves out, in terms that outlive a rewrite of the kernel
    acl_geometry: bool = False  # ACL launches this config_id with the same global size
    preferred_width: int | None = None  # the x of a good local size on a GPU, where the author knows it
    origin: str = field(default="", compare=False)  # the file and entry that it came from

    @property
    def label(self) -> str:
        """How a message names it."""
        return self.origin or self.config_id

    @cached_property
    def launch(self) -> Launch:
        return Launch(
            self.config_id,
            self.kernel,
            digest(self.source),
            self.options,
            self.global_size,
            tuple(arg.signature for arg in self.args),
            keyed_scalars(self.args),
            self.guarded,
            self.default_size,
            self.global_offset,
        )

    @property
    def bytes_moved(self) -> int:
        """The traffic if each buffer and image argument is read or written once."""
        return sum(
            arg.nbytes if isinstance(arg, Buffer) else self.memories[arg.memory].nbytes
            for arg in self.args
            if isinstance(arg, Buffer | Image)
        )


def name_launch(kernel: str, memories: tuple[Memory, ...], global_size: Size) -> str:
    """The config_id of a user's kernel: its name, its first buffer's type and its global size."""
    return "_".join([kernel, *(memory.dtype for memory in memories[:1]), *map(str, global_size)])
