"""Launches as a running program makes them: pyopencl objects in, a launch's key out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
import pyopencl as cl

from lwstune.errors import InputError
from lwstune.workload.arguments import Argument, Buffer, Image, Local, Null, Sampler, Scalar, keyed_scalars
from lwstune.workload.dtypes import BY_NUMPY_NAME
from lwstune.workload.images import ADDRESSING_MODES, CHANNEL_TYPES, CHANNELS, FILTER_MODES
from lwstune.workload.key import Launch, Size, code_of


def describe(value: Any, declared: np.dtype[Any] | None = None) -> Argument:
    """An argument without its contents. `declared` is the type that a number is converted to."""
    if value is None:
        return Null()
    if isinstance(value, cl.Image):
        if value.type not in (cl.mem_object_type.IMAGE2D, cl.mem_object_type.IMAGE3D):
            raise InputError("only 2-D and 3-D images are supported")
        order = _name(cl.channel_order, CHANNELS, value.format.channel_order)
        return Image(
            0,
            tuple(cast(Any, value).shape),
            order,
            _name(cl.channel_type, CHANNEL_TYPES, value.format.channel_data_type),
        )
    if isinstance(value, cl.MemoryObjectHolder):
        return Buffer(0, value.size)
    if isinstance(value, cl.LocalMemory):
        return Local(value.size)
    if isinstance(value, Local):
        return value
    if isinstance(value, cl.Sampler):
        addressing = _name(cl.addressing_mode, ADDRESSING_MODES, value.addressing_mode)
        return Sampler(
            bool(value.normalized_coords), addressing, _name(cl.filter_mode, FILTER_MODES, value.filter_mode)
        )
    if hasattr(value, "svm_ptr"):
        raise InputError("shared virtual memory is not supported")
    return _scalar(value, declared)


def root_of(buffer: Any) -> tuple[Any, int]:
    """The buffer that this one is a part of, or else itself, and its first byte there."""
    try:
        parent = buffer.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT)
    except cl.LogicError:  # for a buffer on shared virtual memory, Intel's runtime names one that it then refuses
        parent = None
    return (buffer, 0) if parent is None else (parent, buffer.offset)


def _name(constants: type, names: Iterable[str], value: int) -> str:
    for name in names:
        if getattr(constants, name.upper(), None) == value:
            return name
    raise InputError(f"{constants.__name__} {value:#x} is not supported")


def _scalar(value: Any, declared: np.dtype[Any] | None) -> Scalar:
    try:
        if declared is not None and declared.kind != "V":
            array = np.asarray(value).astype(declared)
        else:
            array = np.asarray(value if isinstance(value, np.generic | np.ndarray) else memoryview(value))
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"a {type(value).__name__} cannot be passed here; use a buffer or a NumPy scalar") from None
    lanes = {field[0] for field in array.dtype.fields.values()} if array.dtype.fields else {array.real.dtype}
    # A struct of mixed types is carried as its bytes.
    dtype = BY_NUMPY_NAME.get(lanes.pop().name if len(lanes) == 1 else "", BY_NUMPY_NAME["uint8"])
    values = np.frombuffer(array.tobytes(), dtype.numpy).tolist()
    return Scalar(dtype.name, tuple(values) if len(values) > 1 else values[0])


@dataclass(frozen=True, eq=False)
class Site:
    """One kernel of one program, as something launches it."""

    source: str
    options: tuple[str, ...]
    name: str
    declared: tuple[np.dtype[Any] | None, ...] | None = None
    guarded: bool = False
    default_size: Size | None = None
    space: str = ""

    @cached_property
    def code(self) -> str:
        return code_of(self.source)

    def describe(self, args: Sequence[Any]) -> tuple[Argument, ...]:
        described = []
        for index, value in enumerate(args):
            try:
                described.append(describe(value, self.declared[index] if self.declared else None))
            except InputError as error:
                raise InputError(f"argument {index} of {self.name}: {error}") from None
        return tuple(described)

    def launch(self, global_size: Sequence[int], args: tuple[Argument, ...], offset: Sequence[int] | None) -> Launch:
        extents = tuple(map(int, global_size))
        if not 1 <= len(extents) <= 3 or min(extents) < 1:
            raise InputError(f"global size {extents} must have 1 to 3 values, each 1 or more")
        signature = tuple(arg.signature for arg in args)
        start = tuple(map(int, offset)) if offset is not None and any(offset) else None
        identity = self.name, self.code, self.options, extents, signature, keyed_scalars(args)
        return Launch(None, *identity, self.guarded, self.default_size, start, self.space)
