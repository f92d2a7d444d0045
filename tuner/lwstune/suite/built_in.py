"""Suite entries that name a built-in operator."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import Struct

from lwstune.errors import InputError
from lwstune.families import multiply, reshape, winograd
from lwstune.families.operation import Operation, check_choice
from lwstune.suite.fields import read_table
from lwstune.workload.problem import Workload

Step = str | list[Any] | dict[str, Any]


# These give the keys and their types. A key that is left out takes the default of the family's `operation`.
class _Entry(Struct):
    op: str
    dtype: str
    shape: list[int] | None = None
    shapes: list[list[int]] | None = None


class _Complex(_Entry):
    other_shape: list[int] | None = None
    scale: float | None = None
    activation: Step | None = None
    epilogue: list[Step] | None = None
    in_place: bool | None = None


class _Multiply(_Complex):
    other_dtype: str | None = None
    out_dtype: str | None = None
    overflow: str | None = None
    rounding: str | None = None
    channel_axis: int | None = None
    quantization: tuple[float, int] | None = None
    other_quantization: tuple[float, int] | None = None
    out_quantization: tuple[float, int] | None = None


class _Reshape(_Entry):
    m0: int | None = None
    k0: int | None = None
    v0: int | None = None
    transpose: bool | None = None
    interleave: bool | None = None
    as_3d: bool | None = None


class _Winograd(_Entry):
    variant: str | None = None
    layout: str | None = None
    bias: bool | None = None
    activation: Step | None = None
    epilogue: list[Step] | None = None


OPERATORS: dict[str, tuple[type[_Entry], Callable[..., Operation]]] = {
    "pixelwise_mul": (_Multiply, multiply.operation),
    "pixelwise_mul_complex": (_Complex, partial(multiply.operation, is_complex=True)),
    "gemm_reshape_lhs": (_Reshape, reshape.operation),
    "winograd_output": (_Winograd, winograd.operation),
}


def built_in_workloads(table: dict[str, Any]) -> list[Workload]:
    form, planner = OPERATORS[check_choice(table["op"], OPERATORS, "op")]
    entry = read_table(table, form)
    shapes = [entry.shape] if entry.shape is not None else entry.shapes
    if not shapes or not all(shapes) or (entry.shape is not None and entry.shapes is not None):
        raise InputError("shape: give either `shape`, such as [2, 13, 27], or a list of them in `shapes`")
    options = {key: getattr(entry, key) for key in table if key not in _Entry.__struct_fields__}
    return [planner(entry.dtype, shape, **options).workload for shape in shapes]
