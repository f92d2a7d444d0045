"""The `args` of a suite entry, as a workload's memories and arguments."""

import re
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import isfinite, prod
from pathlib import Path
from tokenize import TokenError
from typing import Any

from msgspec import Struct, field

from lwstune.errors import InputError
from lwstune.families.operation import check_choice
from lwstune.suite.fields import read_table
from lwstune.workload.arguments import COMPARISONS, Argument, Buffer, Image, Local, Memory, Null, Sampler, Scalar
from lwstune.workload.dtypes import DType, parse_dtype
from lwstune.workload.expressions import MAX_LENGTH, Term, read_expression
from lwstune.workload.images import ADDRESSING_MODES, CHANNEL_TYPES, CHANNELS, FILTER_MODES
from lwstune.workload.key import Size
from lwstune.workload.space_reader import SpaceReader

Number = int | str  # a string is an expression
MAX_EXTENT = 2**40


@dataclass(frozen=True)
class Variables:
    values: dict[str, int]
    reader: SpaceReader

    def integer(self, number: Number, key: str) -> int:
        """For a field that no parameter may change."""
        plain = self._plain(number)
        return plain if isinstance(plain, int) else int(read_expression(plain, key, self.values, {}))

    def term(self, number: Number, key: str, local_names: bool = True) -> Term:
        return self.reader.term(self._plain(number), key, local_names)

    def _plain(self, number: Number) -> Number:
        """A product may hold what an expression may not: any name that `shapes` has, and leading zeros."""
        if isinstance(number, int) or len(number) > MAX_LENGTH:
            return number
        factors = [factor.strip().lower() for factor in number.split("*")]
        if not all(factor in self.values or (factor.isdecimal() and len(factor) < 20) for factor in factors):
            return number
        return prod(self.values[factor] if factor in self.values else int(factor) for factor in factors)

    def fill_in(self, text: str) -> str:
        return re.sub(r"\{(\w+)\}", lambda name: str(self.values.get(name[1].lower(), name[0])), text)

    def extents(self, numbers: Sequence[Number], key: str, least: int = 1) -> Size:
        extents = tuple(self.integer(number, key) for number in numbers)
        if min(extents, default=least) < least or prod(max(extent, 1) for extent in extents) > MAX_EXTENT:
            raise InputError(
                f"{key}: each value must be {least} or more and their product at most 2^40, not {list(extents)}"
            )
        return extents


class _Contents(Struct):
    dtype: str | None = None
    shape: list[Number] | None = None
    fill: int | float | None = None
    file: str | None = None
    range: tuple[int | float, int | float] | None = None
    expected: str | None = None
    compare: str = "elements"


class _NewBuffer(_Contents):
    size: Number | None = None


class _View(Struct):
    same_as: int | None = None
    buffer: str | None = None
    offset: Number = 0
    size: Number | None = None


class _Image(_Contents):
    image: str = "r"
    channel_type: str | None = None


class _Sampler(Struct):
    sampler: str
    addressing: str = "clamp_to_edge"
    normalized: bool = False


class _Local(Struct):
    local: Number = 0
    local_per_item: Number = 0
    halo: list[Number] = field(default_factory=list)
    dtype: str = "u8"


_Value = int | float | str | list[int | float | str]


class _Scalar(Struct):
    dtype: str
    value: _Value
    varies: bool = False
    other_values: list[_Value] = field(default_factory=list)


class ArgumentReader:
    """`settle` gives the number that stands for an expression: its value at the default or, if asked, its largest."""

    def __init__(
        self, folder: Path, variables: Variables, buffers: dict[str, dict[str, Any]], settle: Callable[[str, bool], int]
    ) -> None:
        self._folder, self._variables, self._buffers, self._settle = folder, variables, buffers, settle
        self.expressions: list[tuple[int, str]] = []  # as a Space holds them
        self._named: dict[str, int] = {}
        self._args: list[Argument] = []
        self.memories: list[Memory] = []

    def read(self, tables: list[dict[str, Any]]) -> tuple[Argument, ...]:
        for index, table in enumerate(tables):
            try:
                self._args.append(self._argument(table))
            except InputError as error:
                raise InputError(f"args[{index}]: {error}") from None
        return tuple(self._args)

    def _argument(self, table: dict[str, Any]) -> Argument:
        if table == {"null": True}:
            return Null()
        if "value" in table:
            return self._scalar(read_table(table, _Scalar))
        if "local" in table or "local_per_item" in table:
            return self._local(read_table(table, _Local))
        if "sampler" in table:
            sampler = read_table(table, _Sampler)
            addressing = check_choice(sampler.addressing, ADDRESSING_MODES, "addressing")
            return Sampler(sampler.normalized, addressing, check_choice(sampler.sampler, FILTER_MODES, "sampler"))
        if "image" in table:
            return self._image(read_table(table, _Image))
        if "same_as" in table or "buffer" in table:
            return self._view(read_table(table, _View))
        buffer = read_table(table, _NewBuffer)
        terms = [self._variables.term(extent, "shape") for extent in buffer.shape or ()]
        if any(isinstance(term, str) for term in terms):
            if buffer.dtype is None or buffer.size is not None:
                raise InputError("shape: one that names a parameter needs `dtype`, and takes no `size`")
            size = parse_dtype(buffer.dtype).size
            buffer.shape = [self._in_bytes(terms, size, "shape", largest=True) // size]
        return self._region(self._memory(buffer), 0, buffer.size)

    def _in_bytes(self, factors: Sequence[Term], size: int, key: str, largest: bool) -> int:
        product = " * ".join(f"({factor})" for factor in (*factors, *[size] * (size > 1)))
        return self._following(str(self._variables.term(product, key)), largest)

    def _following(self, term: str, largest: bool) -> int:
        """Note that the argument being read follows the config."""
        self.expressions.append((len(self._args), term))
        return self._settle(term, largest)

    def _scalar(self, given: _Scalar) -> Scalar:
        dtype = parse_dtype(given.dtype)
        if isinstance(given.value, str) and isinstance(term := self._variables.term(given.value, "value"), str):
            if given.varies or given.other_values:
                raise InputError("value: one that names a parameter cannot vary too; leave out `varies`")
            given.value = self._following(term, largest=False)
        value = self._lanes(given.value, dtype, "value")
        others = tuple(self._lanes(other, dtype, "other_values") for other in given.other_values)
        if others and not (given.varies or dtype.is_float):
            raise InputError("other_values: only an integer that varies has them; add varies = true")
        if any(len(Scalar(dtype.name, other).packed) != len(Scalar(dtype.name, value).packed) for other in others):
            raise InputError("other_values: each needs as many lanes as `value` has")
        return Scalar(dtype.name, value, given.varies, others)

    def _lanes(self, given: _Value, dtype: DType, key: str) -> float | tuple[float, ...]:
        listed = given if isinstance(given, list) else [given]
        values = [self._variables.integer(value, key) if isinstance(value, str) else value for value in listed]
        if not values:
            raise InputError(f"{key}: the list is empty; give a number for each lane")
        _check_values(values, dtype, key)
        if len(values) == 3 and dtype.size > 1:
            values.append(0)  # OpenCL's 3-vectors take the room of 4
        return tuple(values) if len(values) > 1 else values[0]

    def _local(self, given: _Local) -> Local:
        size = parse_dtype(given.dtype).size
        if isinstance(term := self._variables.term(given.local, "local"), str):
            given.local = self._in_bytes([term], size, "local", largest=False) // size
        fixed, per_item = self._variables.extents([given.local, given.local_per_item], "local", 0)
        if not (fixed or per_item):
            raise InputError("local: must be 1 or more")
        return Local(fixed * size, per_item * size, self._variables.extents(given.halo, "halo", 0))

    def _image(self, given: _Image) -> Image:
        order = check_choice(given.image, CHANNELS, "image")
        index = self._memory(given)
        memory = self.memories[index]
        fitting = [name for name, dtype in CHANNEL_TYPES.items() if dtype == memory.dtype]
        if not fitting:
            raise InputError(f"dtype: an image cannot hold {memory.dtype}; use f16, f32 or an integer of up to 32 bits")
        channel_type = check_choice(given.channel_type or fitting[0], fitting, "channel_type")
        channels = (CHANNELS[order],) if CHANNELS[order] > 1 else ()
        rank = len(memory.shape) - len(channels)
        if rank not in (2, 3) or memory.shape[rank:] != channels:
            raise InputError(
                f"shape: a {order} image needs [depth,] height, width{f', {channels[0]}' if channels else ''}"
            )
        return Image(index, memory.shape[:rank][::-1], order, channel_type)

    def _view(self, given: _View) -> Argument:
        (offset,) = self._variables.extents([given.offset], "offset", 0)
        if given.buffer is not None:
            name = check_choice(given.buffer, self._buffers, "buffer")
            if name not in self._named:
                self._named[name] = self._memory(read_table(self._buffers[name], _Contents))
            return self._region(self._named[name], offset, given.size)
        earlier = dict(enumerate(self._args)).get(given.same_as)  # type: ignore[arg-type]
        if not isinstance(earlier, Buffer | Image):
            raise InputError(f"same_as: {given.same_as} is not the position, from 0, of an earlier buffer or image")
        if isinstance(earlier, Image) or (offset, given.size) == (0, None):
            return earlier
        return self._region(earlier.memory, earlier.offset + offset, given.size)

    def _region(self, index: int, offset: int, size: Number | None) -> Buffer:
        room = self.memories[index].nbytes - offset
        nbytes = room if size is None else self._variables.integer(size, "size")
        if not 0 < nbytes <= room:
            raise InputError(f"offset, size: must lie within the buffer's {self.memories[index].nbytes} bytes")
        return Buffer(index, nbytes, offset)

    def _memory(self, given: _Contents) -> int:
        if sum(choice is not None for choice in (given.fill, given.file, given.range)) > 1:
            raise InputError("give only one of `fill`, `file` and `range`")
        dtype = None if given.dtype is None else parse_dtype(given.dtype)
        shape = None if given.shape is None else self._variables.extents(given.shape, "shape")
        file = None
        if given.file is not None:
            file, dtype, shape = self._array_file(given.file, "file", dtype, shape)
        if dtype is None or shape is None:
            raise InputError("a buffer needs `dtype` and `shape`, or `file`; a scalar needs `dtype` and `value`")
        _check_values([] if given.fill is None else [given.fill], dtype, "fill")
        if given.range is not None:
            low, high = given.range
            _check_values([low, high if dtype.is_float else high - 1], dtype, "range")
            if not (low < high and isfinite(high - low)):
                raise InputError("range: give [low, high], both finite and low below high")
        memory = Memory(
            dtype.name,
            shape,
            given.fill,
            file,
            given.range,
            compare=check_choice(given.compare, COMPARISONS, "compare"),
        )
        if given.expected is not None:
            memory = replace(memory, expected=self._array_file(given.expected, "expected", dtype, shape)[0])
        self.memories.append(memory)
        return len(self.memories) - 1

    def _array_file(self, name: str, key: str, dtype: DType | None, shape: Size | None) -> tuple[str, DType, Size]:
        from numpy.lib.format import open_memmap

        path = (self._folder / name).absolute()
        try:
            array = open_memmap(path, mode="r")
        except (OSError, ValueError, EOFError, SyntaxError, TokenError, TypeError, OverflowError) as error:
            raise InputError(
                f"{key}: cannot read {path} ({error}); save a numeric array there with numpy.save"
            ) from None
        found = parse_dtype(array.dtype.name, f"{key}: {name}")
        if array.size == 0 or (dtype or found).numpy != found.numpy or prod(shape or array.shape) != array.size:
            wanted = f"{(dtype or found).name} {list(shape or array.shape)}"
            raise InputError(
                f"{key}: {name} holds {found.name} {list(array.shape)}, not a non-empty {wanted}; change one of them"
            )
        return str(path), dtype or found, shape or array.shape


def _check_values(values: Sequence[float], dtype: DType, key: str) -> None:
    try:
        _ = Scalar(dtype.name, tuple(values)).packed
    except (struct.error, OverflowError):
        raise InputError(
            f"{key}: {', '.join(map(str, values))} does not fit {dtype.name}; change it or dtype"
        ) from None
