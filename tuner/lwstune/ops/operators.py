"""From arrays and options to an operation, and from the operation to a launch."""

from collections.abc import Callable, Sequence
from functools import lru_cache, wraps
from typing import Any, ParamSpec

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from lwstune.errors import InputError
from lwstune.families import multiply, reshape, winograd
from lwstune.families.epilogue import PER_CHANNEL, StepLike, step_parts
from lwstune.families.multiply import Quantization
from lwstune.families.operation import Operation
from lwstune.ops.bound import Array, Bound, Call, check_array, check_overlap
from lwstune.ops.repeats import launch_once
from lwstune.runtime.dbfile import PathLike
from lwstune.runtime.tunings import Tunings, open_tunings
from lwstune.workload.dtypes import DType, parse_dtype

P = ParamSpec("P")

_QUANTIZED_NAMES = {"u8": "qasymm8", "s8": "qasymm8_signed", "s16": "qsymm16"}
_BINDERS: dict[Callable[..., Array], Callable[..., Call]] = {}


def _launched(binder: Callable[P, Call]) -> Callable[P, Array]:
    @wraps(binder, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
    def launch(*args: P.args, **kwargs: P.kwargs) -> Array:
        return launch_once(binder, args, kwargs)

    _BINDERS[launch] = binder
    return launch


def bind(operator: Callable[P, Array], /, *args: P.args, **kwargs: P.kwargs) -> Bound:
    """Do everything that `operator(*args, **kwargs)` does except launch."""
    if operator not in _BINDERS:
        raise InputError(f"bind: {operator!r} is not one of lwstune.ops' operators")
    return Bound(_BINDERS[operator](*args, **kwargs))


@_launched
def pixelwise_mul(
    a: Array,
    b: Array,
    scale: float = 1.0,
    out_dtype: object = None,
    overflow: str = "saturate",
    rounding: str = "to_zero",
    activation: StepLike | None = None,
    *,
    epilogue: Sequence[StepLike] = (),
    channel_axis: int = -1,
    quantization: Quantization | None = None,
    other_quantization: Quantization | None = None,
    out_quantization: Quantization | None = None,
    out: Array | None = None,
    tunings: Tunings | PathLike | None = None,
    queue: cl.CommandQueue | None = None,
) -> Call:
    """a * b * scale, with broadcasting. Giving (scale, offset) pairs makes integer arrays quantized."""
    if np.complex64 in (check_array(a, "a").dtype, check_array(b, "b").dtype):
        if out_dtype not in (None, np.complex64, "complex64"):
            raise InputError(f"out_dtype: complex64 * complex64 gives complex64, not {out_dtype}")
        shared = {"epilogue": epilogue, "out": out, "tunings": tunings, "queue": queue}
        return _BINDERS[pixelwise_mul_complex](a, b, scale, activation, **shared)
    types = [_dtype(a, "a"), _dtype(b, "b")]
    out_type = (
        _dtype(out, "out")
        if out_dtype is None and out is not None
        else out_dtype and parse_dtype(out_dtype, "out_dtype")
    )
    quantizations = quantization, other_quantization, out_quantization
    if any(quantizations) or (isinstance(out_type, DType) and out_type.is_quantized):
        raw_product = isinstance(out_type, DType) and out_type.name == "s32"
        if not all(quantizations[: 2 if raw_product else 3]):
            raise InputError(
                "quantization: give (scale, offset) in quantization, other_quantization and out_quantization"
            )
        types = [_quantized(dtype) for dtype in types]
        out_type = _quantized(out_type) if isinstance(out_type, DType) else None
    steps, vectors = _split_vectors(epilogue)
    operation = _operation(
        multiply.operation,
        types[0].name,
        a.shape,
        other_shape=b.shape,
        other_dtype=types[1].name,
        out_dtype=out_type.name if isinstance(out_type, DType) else None,
        scale=scale,
        overflow=overflow,
        rounding=rounding,
        activation=activation,
        epilogue=steps,
        channel_axis=channel_axis,
        quantization=quantization,
        other_quantization=other_quantization,
        out_quantization=out_quantization,
    )
    return _tie(operation, {"a": a, "b": b}, vectors, out, tunings, queue, in_place=True)


@_launched
def pixelwise_mul_complex(
    a: Array,
    b: Array,
    scale: float = 1.0,
    activation: StepLike | None = None,
    *,
    epilogue: Sequence[StepLike] = (),
    out: Array | None = None,
    tunings: Tunings | PathLike | None = None,
    queue: cl.CommandQueue | None = None,
) -> Call:
    """The complex product of complex64 arrays, or of f16 or f32 arrays whose last axis is (re, im)."""
    native = check_array(a, "a").dtype == np.complex64
    if check_array(b, "b").dtype != a.dtype or not (native or a.shape[-1:] == b.shape[-1:] == (2,)):
        raise InputError("a, b: both must be complex64, or both f16 or f32 with a last axis of 2")
    a_shape, b_shape = (array.shape if native else array.shape[:-1] for array in (a, b))
    dtype = "f32" if native else _dtype(a, "a").name
    options = {"scale": scale, "activation": activation, "epilogue": _split_vectors(epilogue)[0]}
    operation = _operation(multiply.operation, dtype, a_shape, other_shape=b_shape, is_complex=True, **options)
    form = operation.out_shape if native else (*operation.out_shape, 2), a.dtype
    return _tie(operation, {"a": a, "b": b}, {}, out, tunings, queue, in_place=True, out_form=form)


@_launched
def gemm_reshape_lhs(
    a: Array,
    m0: int = 4,
    k0: int = 4,
    v0: int = 2,
    transpose: bool = False,
    interleave: bool = False,
    as_3d: bool = False,
    *,
    dtype: object = None,
    out: Array | None = None,
    tunings: Tunings | PathLike | None = None,
    queue: cl.CommandQueue | None = None,
) -> Call:
    """Rearrange (batches..., M, K) into blocks. `dtype` names a quantized type, for the config_id."""
    stored = _dtype(check_array(a, "a"), "a")
    named = stored if dtype is None else parse_dtype(dtype)
    if named.numpy != stored.numpy:
        raise InputError(f"dtype: {named.name} is stored as {named.numpy}, but a is {stored.numpy}")
    layout = {"m0": m0, "k0": k0, "v0": v0, "transpose": transpose, "interleave": interleave, "as_3d": as_3d}
    return _tie(_operation(reshape.operation, named.name, a.shape, **layout), {"a": a}, {}, out, tunings, queue)


@_launched
def winograd_output(
    x: Array,
    shape: Sequence[int],
    variant: str = "4x4_3x3",
    layout: str = "nhwc",
    bias: Array | float | None = None,
    activation: StepLike | None = None,
    *,
    epilogue: Sequence[StepLike] = (),
    out: Array | None = None,
    tunings: Tunings | PathLike | None = None,
    queue: cl.CommandQueue | None = None,
) -> Call:
    """Turn x, of shape (N, patch size, tiles, C), into the convolution's output of `shape`."""
    steps, vectors = _split_vectors([*([] if bias is None else [("add", bias)]), *epilogue])
    if isinstance(bias, Array):
        vectors = {"bias" if i == 0 else name: vector for i, (name, vector) in enumerate(vectors.items())}
    options = {"variant": variant, "layout": layout, "activation": activation, "epilogue": steps}
    operation = _operation(winograd.operation, _dtype(check_array(x, "x"), "x").name, tuple(shape), **options)
    if x.shape != (wanted := operation.workload.memories[0].shape):
        raise InputError(f"x: {variant} into {tuple(shape)} needs (N, patch size, tiles, C) = {wanted}, not {x.shape}")
    return _tie(operation, {"x": x}, vectors, out, tunings, queue)


def _dtype(array: Array, name: str) -> DType:
    return _parse_numpy_dtype(check_array(array, name).dtype, name)


_parse_numpy_dtype = lru_cache(parse_dtype)  # str(dtype) takes longer than a launch


def _quantized(dtype: DType) -> DType:
    return parse_dtype(_QUANTIZED_NAMES.get(dtype.name, dtype.name))


def _operation(planner: Callable[..., Operation], *args: Any, **kwargs: Any) -> Operation:
    try:
        hash((args, *kwargs.values()))
    except TypeError:
        return planner(*args, **kwargs)
    return _cached_operation(planner, *args, **kwargs)


@lru_cache(maxsize=1024, typed=True)
def _cached_operation(planner: Callable[..., Operation], *args: Any, **kwargs: Any) -> Operation:
    return planner(*args, **kwargs)


def _split_vectors(epilogue: Sequence[StepLike]) -> tuple[tuple[StepLike, ...], dict[str, Array]]:
    """The steps as plain data, and apart from them their per-channel arrays."""
    steps, vectors = [], {}
    for position, step in enumerate(epilogue):
        name, *operands = step_parts(step, "epilogue")
        if operands and isinstance(operands[0], Array | np.ndarray | str):
            label = f"the vector of step {position} ({name})"
            vectors[label] = check_array(operands[0], label)
            operands[0] = PER_CHANNEL
        steps.append((name, *operands))
    return tuple(steps), vectors


def _tie(
    operation: Operation,
    inputs: dict[str, Array],
    vectors: dict[str, Array],
    out: Array | None,
    tunings: Tunings | PathLike | None,
    queue: cl.CommandQueue | None,
    in_place: bool = False,
    out_form: tuple[tuple[int, ...], np.dtype[Any]] | None = None,
) -> Call:
    queue = queue or next((array.queue for array in (*inputs.values(), out) if array is not None and array.queue), None)
    if queue is None:
        raise InputError("queue: none of the arrays has one; pass queue=")
    shape, dtype = out_form or (operation.out_shape, np.dtype(operation.out_dtype.numpy))
    for (name, vector), memory in zip(vectors.items(), operation.workload.memories[len(inputs) + 1 :], strict=True):
        if (vector.size, vector.dtype) != (memory.elements, dtype):
            raise InputError(f"{name}: needs {memory.elements} values of {dtype}, not {vector.size} of {vector.dtype}")
    for name, array in {**inputs, **vectors, **({} if out is None else {"out": check_array(out, "out")})}.items():
        if array.context != queue.context:
            raise InputError(f"{name}: belongs to another OpenCL context than the queue; use one context")
    if out is None:
        out = cl_array.empty(queue, shape, dtype, allocator=next(iter(inputs.values())).allocator)
    elif (out.shape, out.dtype) != (shape, dtype):
        raise InputError(f"out: must be {dtype} of shape {shape}, not {out.dtype} of shape {out.shape}")
    else:
        for name, array in {**inputs, **vectors}.items():
            check_overlap(out, array, name, in_place and name in inputs)
    return Call(operation, (*inputs.values(), out, *vectors.values()), out, queue, open_tunings(tunings))
