"""What the three families share: an operation as a launch, and the checks on shapes and choices."""

import operator
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import isfinite, prod
from typing import Any

from lwstune.errors import InputError
from lwstune.workload.arguments import Argument, Buffer, Memory, Scalar
from lwstune.workload.config import TURNS, Parameters, Splits
from lwstune.workload.dtypes import DType
from lwstune.workload.key import Size
from lwstune.workload.problem import Workload

MAX_ELEMENTS = 2**31 - 1  # the kernels index with 32 bits
MAX_RANK = 6
MAX_FLOAT32 = 3.4028234e38


@dataclass(frozen=True, eq=False)
class Operation:
    """A built-in's workload, with its output. Memories are: inputs, output, per-channel vectors."""

    workload: Workload
    out_shape: Size
    out_dtype: DType


class Arguments:
    """Collects a built-in's memories and arguments in the order of the kernel's parameters."""

    def __init__(self) -> None:
        self.memories: list[Memory] = []
        self.args: list[Argument] = []

    def tensor(self, dtype: DType, shape: Size) -> None:
        self.memories.append(Memory(dtype.name, shape))
        self.alias(len(self.memories) - 1)

    def alias(self, index: int) -> None:
        """Every pointer is followed by the element offset of the view that it stands for."""
        self.args += [Buffer(index, self.memories[index].nbytes), Scalar("u32", 0, varies=True)]

    def extents(self, *values: int | Size) -> None:
        self.args += [Scalar("u32", value) for value in values]

    def parameters(self, dtype: str, *values: float) -> None:
        """Values that change the result but not the work."""
        self.args += [Scalar(dtype, value, varies=True) for value in values]


def defines(**macros: object) -> tuple[str, ...]:
    """-D options; None leaves a macro undefined."""
    return tuple(
        f"-D{name}={int(value) if isinstance(value, bool) else value}"
        for name, value in macros.items()
        if value is not None
    )


def split(**parameters: int) -> Parameters:
    return tuple(sorted(parameters.items()))


def in_turns(extents: Size, turns: int, axes: Sequence[int] = (0, 1, 2)) -> Size:
    """The global size that gives a work-item about so many turns, along these axes in order."""
    fewer = list(extents)
    for axis in axes:
        fewer[axis], turns = -(-extents[axis] // turns), max(turns // extents[axis], 1)
    return tuple(fewer)


def distinct(splits: Splits) -> Splits:
    """Without those that come to the same launch as the plain one, or as an earlier one with the same build."""
    first: dict[tuple[Parameters, Size], Parameters] = {((), splits[()]): ()}
    for parameters, extents in splits.items():
        first.setdefault((tuple(pair for pair in parameters if pair[0] != TURNS), extents), parameters)
    return {parameters: extents for parameters, extents in splits.items() if parameters in first.values()}


def join_id(*parts: object) -> str:
    return "_".join(map(str, parts))


def check_shape(shape: Sequence[int], field: str, max_rank: int = MAX_RANK) -> Size:
    dims = tuple(check_integer(dim, field) for dim in shape)
    if len(dims) > max_rank:
        raise InputError(f"{field}: {list(dims)} has {len(dims)} dimensions; the most is {max_rank}")
    if any(dim < 1 for dim in dims):
        raise InputError(f"{field}: every dimension must be 1 or more, not {list(dims)}")
    if prod(dims) > MAX_ELEMENTS:
        raise InputError(f"{field}: {list(dims)} has {prod(dims)} elements; the most is 2^31 - 1, so split it")
    return dims


def check_integer(value: Any, field: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise InputError(f"{field}: {value!r} is not an integer") from None


def check_float32(value: Any, field: str) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        raise InputError(f"{field}: {value!r} is not a number") from None
    if not isfinite(number) or abs(number) > MAX_FLOAT32:
        raise InputError(f"{field}: {number} is not a finite float32")
    return number


def check_choice(value: object, choices: Collection[str], field: str) -> str:
    choice = str(value).strip().lower()
    if choice not in choices:
        raise InputError(f"{field}: unknown value {value!r}; use one of {', '.join(choices)}")
    return choice
