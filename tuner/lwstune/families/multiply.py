"""Pixel-wise multiply: out = a * b * scale, with broadcasting."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import gcd, prod
from typing import Any, NamedTuple

from lwstune.errors import InputError
from lwstune.families import epilogue as fused
from lwstune.families.operation import (
    MAX_FLOAT32,
    MAX_RANK,
    Arguments,
    Operation,
    check_choice,
    check_float32,
    check_integer,
    check_shape,
    defines,
    distinct,
    in_turns,
    join_id,
    split,
)
from lwstune.source.bundled import bundled_source
from lwstune.workload.config import Splits
from lwstune.workload.dtypes import DType, parse_dtype
from lwstune.workload.fitting import Group
from lwstune.workload.key import Size
from lwstune.workload.problem import BuiltIn, Workload

OVERFLOWS = ("saturate", "wrap")
ROUNDINGS = ("to_zero", "nearest_even", "nearest_up")

# For each pair of source types, the output types (the first is the default) and the accumulator.
_TYPES = {
    ("u8", "u8"): (("u8", "s16"), "ushort"),
    ("u8", "s16"): (("s16",), "int"),
    ("s16", "u8"): (("s16",), "int"),
    ("s16", "s16"): (("s16",), "int"),
    ("s32", "s32"): (("s32",), "long"),
    ("f16", "f16"): (("f16",), "float"),
    ("f32", "f32"): (("f32",), "float"),
    ("qasymm8", "qasymm8"): (("qasymm8",), "float"),
    ("qasymm8_signed", "qasymm8_signed"): (("qasymm8_signed",), "float"),
    ("qsymm16", "qsymm16"): (("qsymm16", "s32"), "int"),
}
_BAND = 16  # as in kernels/multiply_columns.h
_SHIFTS = {2.0**-shift: shift for shift in range(16)}

Quantization = tuple[float, int]  # real value = (stored - offset) * scale


class _Arithmetic(NamedTuple):
    name: str  # as in the config_id
    options: tuple[str, ...]
    floats: tuple[float, ...] = ()
    integers: tuple[int, ...] = ()
    policies: tuple[str, ...] = ()  # those that have an effect


@dataclass(frozen=True)
class Numerics:
    """The options that say how a product is computed."""

    other_dtype: object = None
    out_dtype: object = None
    scale: float = 1.0
    overflow: str = "saturate"
    rounding: str = "to_zero"
    quantization: Quantization | None = None
    other_quantization: Quantization | None = None
    out_quantization: Quantization | None = None
    is_complex: bool = False


def operation(
    dtype: object,
    shape: Sequence[int],
    *,
    other_shape: Sequence[int] | None = None,
    activation: fused.StepLike | None = None,
    epilogue: Sequence[fused.StepLike] = (),
    channel_axis: int = -1,
    in_place: bool = False,
    **numerics: Any,
) -> Operation:
    """Shapes are in NumPy order; a complex tensor's leaves out the (re, im) pair. `numerics` are those of Numerics."""
    how = Numerics(**numerics)
    is_complex = how.is_complex
    a_type, b_type, out_type = _types(dtype, how.other_dtype, how.out_dtype)
    a_shape = check_shape(shape, "shape")
    b_shape = a_shape if other_shape is None else check_shape(other_shape, "other_shape")
    out_shape = _broadcast(a_shape, b_shape)
    a, b, out = map(_innermost_first, (a_shape, b_shape, out_shape))
    steps = fused.chain(epilogue, activation)
    per_channel = any(step.per_channel for step in steps)
    if steps and not out_type.is_float:
        raise InputError(f"activation, epilogue: these need a floating-point output, not {out_type.name}")
    if is_complex and (per_channel or not out_type.is_float):
        raise InputError("dtype, epilogue: complex multiply takes f16 or f32, and no per-channel step")
    arithmetic = _arithmetic(a_type, b_type, out_type, how)

    lanes = 1 if is_complex else _lanes(out[0], out_type)
    axis = _channel_dimension(channel_axis, out_shape) if per_channel else 0
    extents, a_strides, b_strides = _planes(a, b, out)
    still, dimensions = next(_runs(a, b, out, 1), ((False, False), []))
    run = prod(out[d] for d in dimensions)
    pair = (2,) if is_complex else ()
    check_shape(out_shape + pair, "shape", MAX_RANK + 1)

    arguments = Arguments()
    arguments.tensor(a_type, a_shape + pair)
    arguments.tensor(b_type, b_shape + pair)
    if in_place:
        arguments.alias(_overwritten([(a, a_type), (b, b_type)], (out, out_type)))
    else:
        arguments.tensor(out_type, out_shape + pair)
    arguments.extents(out[0], out[1], prod(out[2:]), *((*v, 0, 0, 0)[:4] for v in (extents, a_strides, b_strides)))
    arguments.extents(*(dims[0] if dims[1] > 1 else 0 for dims in (a, b)), out[axis], prod(out[1:axis]))
    arguments.parameters("f32", *arithmetic.floats)
    arguments.parameters("s32", *arithmetic.integers)
    fused.add_arguments(arguments, steps, out_type, out[axis])
    arguments.extents(run, prod(out[1:]) // run)
    plain = -(-out[0] // lanes), out[1], prod(out[2:])

    options = defines(
        A_TYPE=a_type.storage,
        B_TYPE=b_type.storage,
        OUT_TYPE=out_type.storage,
        HALF=out_type.name == "f16" or None,
        V=lanes,
        GRAIN=3 if lanes == 3 else gcd(out[0], 16),
        A_ACCESS=_access(a, out),
        B_ACCESS=_access(b, out),
        A_STILL=still[0],
        B_STILL=still[1],
        PLANE_DIMS=len(extents),
        CHANNEL_ACCESS=("SPLAT" if axis else "ROW") if per_channel else None,
    )
    details = [a_type.name, b_type.name, *arithmetic.policies, *fused.describe(steps)]
    details += [f"{list(a_shape)}*{list(b_shape)}", *([f"axis={-1 - axis}"] if per_channel else [])]
    workload = Workload(
        config_id=join_id("pixelwise_mul", arithmetic.name, out_type.name, *a[:3], *b[:3], *out[:3]),
        source=bundled_source("pixelwise_mul.cl"),
        kernel="pixelwise_mul",
        options=options + arithmetic.options + fused.options(steps),
        global_size=plain,
        memories=tuple(arguments.memories),
        args=tuple(arguments.args),
        guarded=True,
        built_in=BuiltIn(
            details=" ".join(details),
            acl_geometry=not is_complex and (prod(out[3:]) == 1 or a[2:] == b[2:] or 1 in (prod(a), prod(b))),
            preferred=Group(256),
            gpu_splits=_gpu_splits(plain, out[0], lanes, run, any(still), out_type),
            cpu_splits=_cpu_splits(plain, out[0], lanes),
        ),
    )
    return Operation(workload, out_shape, out_type)


def _gpu_splits(plain: Size, width: int, lanes: int, run: int, has_still_operand: bool, dtype: DType) -> Splits:
    """Widening a broadcast operand, or gathering it off a vector's boundary, is dear unless many rows share it."""

    def in_bands(at_once: int, vector: int) -> Splits:
        rows = -(-run // (_BAND * at_once)) * _BAND
        extents = -(-width // vector), rows, plain[1] * plain[2] // run
        return {split(AT_ONCE=at_once, VECTOR=vector): extents} if run > _BAND * at_once // 4 + _BAND // 2 else {}

    half = lanes // 2 if lanes > 3 else lanes
    others = {(): plain, split(TURNS=2): in_turns(plain, 2, (2, 1, 0))}
    if has_still_operand and (dtype.size == 1 or width % lanes):
        vector, most = half if width % lanes and dtype.size < 4 else lanes, 8 if dtype.size == 1 else 4
        return distinct({**in_bands(most, vector), **in_bands(most // 2, vector), **others})
    narrower = {split(VECTOR=half): (-(-width // half), *plain[1:])} if half < lanes else {}
    return distinct({**others, **in_bands(2, lanes), **narrower})


def _cpu_splits(plain: Size, width: int, lanes: int) -> Splits:
    splits = {split(TURNS=turns): in_turns(plain, turns) for turns in (1024, 64)}
    if 1 < lanes < 16 <= width:
        splits[split(TURNS=256, VECTOR=16)] = in_turns((width // 16, *plain[1:]), 256)
    return distinct({**splits, (): plain})


def _types(dtype: object, other_dtype: object, out_dtype: object) -> tuple[DType, DType, DType]:
    a = parse_dtype(dtype)
    b = a if other_dtype is None else parse_dtype(other_dtype, "other_dtype")
    if (a.name, b.name) not in _TYPES:
        pairs = ", ".join("*".join(pair) for pair in _TYPES)
        raise InputError(f"dtype: cannot multiply {a.name} by {b.name}; the pairs are {pairs}")
    outputs, _ = _TYPES[a.name, b.name]
    out = parse_dtype(outputs[0] if out_dtype is None else out_dtype, "out_dtype")
    if out.name not in outputs:
        raise InputError(f"out_dtype: {a.name} * {b.name} gives {' or '.join(outputs)}, not {out.name}")
    return a, b, out


def _arithmetic(a: DType, b: DType, out: DType, how: Numerics) -> _Arithmetic:
    overflow = check_choice(how.overflow, OVERFLOWS, "overflow")
    rounding = check_choice(how.rounding, ROUNDINGS, "rounding")
    quantizations = how.quantization, how.other_quantization, how.out_quantization
    (scale,) = struct.unpack("f", struct.pack("f", check_float32(how.scale, "scale")))
    if scale < 0:
        raise InputError(f"scale: must be 0 or more, not {scale:g}")
    if not a.is_quantized and any(quantizations):
        raise InputError(f"quantization: {a.name} is not a quantized type; leave it out or change dtype")
    if out.is_float:
        return _Arithmetic(*(("complex", ("-DCOMPLEX",)) if how.is_complex else ("float", ("-DREAL",))), (scale,))
    if out.is_quantized:
        if overflow == "wrap":
            raise InputError("overflow: a quantized output always saturates; use 'saturate'")
        fields = "quantization", "other_quantization", "out_quantization"
        (sa, sb, sd), offsets = zip(*map(_quantization, quantizations, [out] * 3, fields), strict=True)
        options = defines(QUANTIZED=True, LOWEST=out.bounds[0], HIGHEST=out.bounds[1])
        return _Arithmetic("quantized", options, (min(sa * sb * scale / sd, MAX_FLOAT32),), offsets)
    options = defines(ACC_TYPE=_TYPES[a.name, b.name][1], SATURATE=overflow == "saturate" or None)
    if scale in _SHIFTS:
        lowest = 0 if a.name == b.name == "u8" else out.bounds[0]  # their accumulator is unsigned
        options += defines(SHIFT=True, LOWEST=lowest, HIGHEST=out.bounds[1])
        return _Arithmetic("int", options, (), (_SHIFTS[scale],), (overflow,))
    return _Arithmetic("float", options + defines(ROUND=rounding), (scale,), (), (overflow, rounding))


def _quantization(given: Quantization | None, dtype: DType, field: str) -> Quantization:
    if given is not None and (not isinstance(given, Sequence) or len(given) != 2):
        raise InputError(f"{field}: give (scale, offset), not {given!r}")
    scale, offset = (1.0, 0) if given is None else given
    scale, offset = check_float32(scale, field), check_integer(offset, field)
    lowest, highest = (0, 0) if dtype.name == "qsymm16" else dtype.bounds
    if scale <= 0 or not lowest <= offset <= highest:
        raise InputError(f"{field}: {dtype.name} needs a scale above 0 and an offset in {lowest}..{highest}")
    return scale, offset


def _innermost_first(shape: Size) -> Size:
    return shape[::-1] + (1,) * (MAX_RANK - len(shape))


def _broadcast(a_shape: Size, b_shape: Size) -> Size:
    pairs = list(zip(_innermost_first(a_shape), _innermost_first(b_shape), strict=True))
    if any(a != b and 1 not in (a, b) for a, b in pairs):
        raise InputError(
            f"other_shape: {list(a_shape)} and {list(b_shape)} do not broadcast; "
            "counting from the last, each pair of dimensions must be equal or hold a 1"
        )
    return tuple(map(max, pairs))[: max(len(a_shape), len(b_shape))][::-1]


def _lanes(width: int, dtype: DType) -> int:
    return 3 if width == 3 else min(16 // dtype.size, 1 << width.bit_length() - 1)


def _access(dims: Size, out: Size) -> str:
    return "WHOLE" if dims == out else "ROW" if dims[0] == out[0] else "SPLAT"


def _channel_dimension(channel_axis: int, out_shape: Size) -> int:
    rank = len(out_shape)
    if not -rank <= check_integer(channel_axis, "channel_axis") < rank:
        raise InputError(f"channel_axis: {channel_axis} is not an axis of {list(out_shape)}")
    return rank - 1 - channel_axis % rank


def _runs(a: Size, b: Size, out: Size, first: int) -> Iterator[tuple[tuple[bool, bool], list[int]]]:
    """Neighbouring dimensions that broadcast alike, from `first` on, and whether a and b are broadcast in them."""
    live = [d for d in range(first, MAX_RANK) if out[d] > 1]
    return ((still, list(run)) for still, run in groupby(live, key=lambda d: (a[d] == 1, b[d] == 1)))


def _planes(a: Size, b: Size, out: Size) -> tuple[Size, Size, Size]:
    """Extents and strides of the dimensions that z counts."""
    planes = []
    for _, run in _runs(a, b, out, 2):
        strides = (prod(dims[: run[0]]) if dims[run[0]] > 1 else 0 for dims in (a, b))
        planes.append((prod(out[d] for d in run), *strides))
    extents, a_strides, b_strides = zip(*planes or [(1, 0, 0)], strict=True)
    return extents, a_strides, b_strides


def _overwritten(sources: list[tuple[Size, DType]], out: tuple[Size, DType]) -> int:
    if out not in sources:
        raise InputError("in_place: one source must already have the output's shape and type")
    return sources.index(out)
