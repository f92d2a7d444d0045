"""Choosing the data on which outputs are checked. Needs no device.

A user's buffers may hide a wrong launch: they may be zeros, or already hold the answer. Test data replace whatever
the analysis has shown cannot steer an address or a loop, so indices, offsets and counts always stay as they were given.

- A buffer that is only written is filled with unlikely values, so that a skipped write shows.
- One that is read gets positive values, and then both signs and many magnitudes. If it decides a branch, also huge
  values, NaN and infinity; but not beside a buffer that steers, as it may be a mask that hides invalid indices.
- A float that does not steer is also tried at an ordinary value and, if it decides a branch, at 0, 1 and below 0.
- An integer that varies is tried at up to 16 of its other values.

A group-blind kernel gets fewer: outputs are overwritten, and blank inputs and floats of 0 are replaced. Test data that
upset the kernel even at today's size are dropped.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lwstune.measure.contents import Bytes, Filling, columns, is_blank
from lwstune.measure.roles import Role, Roles, is_bookkeeping
from lwstune.workload.arguments import MOST_OTHER_VALUES, Memory, Scalar
from lwstune.workload.dtypes import DTYPES
from lwstune.workload.problem import Workload

_ORDINARY_FLOAT = 0.71875  # exact in every width, and special to no formula
_LONG_FLOAT = 0.7310585786300049  # fills the mantissa in every width


@dataclass(frozen=True)
class DataSet:
    fillings: tuple[Filling, ...]  # for each memory
    scalars: tuple[tuple[int, bytes], ...] = ()  # those that differ from the workload's, by position
    zeroed_tail: int | None = None  # the number of a memory whose last sixteenth is zeros


def given_data(workload: Workload) -> DataSet:
    return DataSet(tuple("given" for _ in workload.memories))


def starting_data(workload: Workload, roles: Roles) -> DataSet:
    """The given data. Where only the elements that get written are compared, those are made to stand out."""

    def filling(memory: Memory, role: Role) -> Filling:
        by_written = memory.compare in ("sum", "unordered") and not role.use.read
        return "poison" if by_written and not (memory.expected or workload.caller_verifies) else "given"

    return DataSet(tuple(map(filling, workload.memories, roles.memories)))


def quick_data(workload: Workload, roles: Roles) -> list[DataSet]:
    """The given data with the outputs poisoned and the blanks filled in, at each value of the integers that vary."""
    kept = [
        number
        for number, (memory, role) in enumerate(zip(workload.memories, roles.memories, strict=True))
        if role.use.read and not is_blank(memory, role.layout)
    ]
    fillings = _fillings(roles, "positive", kept)
    zeros = [index for index in _free_floats(workload, roles) if _has_zero_float(workload, roles, index)]
    base = DataSet(fillings, _floats_set_to(_ORDINARY_FLOAT, workload, roles, zeros))
    return _distinct(workload, [base, *_with_other_values(base, workload, roles)])


def thorough_data(workload: Workload, roles: Roles) -> list[DataSet]:
    """For a kernel that can observe its work-group, where the check is all that keeps a wrong size out."""
    deciding = [number for number, role in enumerate(roles.memories) if role.use.steers_branch]
    same_branches = DataSet(_fillings(roles, "positive", deciding))
    positive, mixed = DataSet(_fillings(roles, "positive")), DataSet(_fillings(roles, "mixed"))
    floats = _free_floats(workload, roles)
    ordinary = _floats_set_to(_ORDINARY_FLOAT, workload, roles, floats)
    data_sets = [positive, same_branches, mixed]
    data_sets += [replace(data, scalars=ordinary) for data in data_sets]
    if workload.caller_verifies:  # its function may know the answer for the given inputs alone
        data_sets.append(DataSet(_fillings(roles, "given")))
    deciding_floats = [index for index in floats if roles.scalars[index].use.steers_branch]
    for value in (0.0, 1.0, -_ORDINARY_FLOAT):
        special = dict(ordinary) | dict(_floats_set_to(value, workload, roles, deciding_floats))
        data_sets.append(replace(mixed, scalars=tuple(special.items())))
    for data in (same_branches, mixed):
        data_sets += _with_other_values(replace(data, scalars=ordinary), workload, roles)
    return _distinct(workload, data_sets)


def variant_data(workload: Workload, roles: Roles) -> list[DataSet]:
    """Products of an ordinary float and small integers are exact, however a compiler orders and fuses them."""
    inexact = _floats_set_to(_LONG_FLOAT, workload, roles, _free_floats(workload, roles))
    return _distinct(workload, [*thorough_data(workload, roles), DataSet(_fillings(roles, "positive"), inexact)])


def extreme_data(workload: Workload, roles: Roles) -> list[DataSet]:
    """For the branches that ordinary values do not take. A kernel need not be well behaved on these."""
    if not any(role.use.steers_branch and not role.use.steers_address for role in roles.memories):
        return []
    ordinary = _floats_set_to(_ORDINARY_FLOAT, workload, roles, _free_floats(workload, roles))
    fillings = _fillings(roles, "large"), _fillings(roles, "special")
    return _distinct(workload, [DataSet(each, scalars) for each in fillings for scalars in ((), ordinary)])


def why_indices_hide_errors(workload: Workload, roles: Roles) -> str:
    """For a kernel whose work-items share local memory. Which size is right may then hang on an index or a count.

    A histogram of dark pixels never reaches the bins that a small group leaves out, nor a short row its last lanes.
    """
    for memory, role in zip(workload.memories, roles.memories, strict=True):
        if role.use.read and role.use.steers_address and not is_bookkeeping(workload, memory, role):
            return (
                f"it uses local memory, and {role.name} may steer addresses or loops, so no other values of it can be "
                "tried; if its values have no bearing on which sizes are right, set `override` to true"
            )
    return ""


def why_buffer_is_too_blank(workload: Workload, roles: Roles, outputs: Collection[int] = ()) -> str:
    for number, (memory, role) in enumerate(zip(workload.memories, roles.memories, strict=True)):
        if number in outputs or is_bookkeeping(workload, memory, role):
            continue
        if role.use.steers_address and is_blank(memory, role.layout):
            return (
                f"{role.name} holds almost nothing but one value, and test data cannot take its place, as it may steer "
                "addresses or loops (with a `goto`, any argument may); give it varied data if it has any"
            )
    return ""


def why_data_hide_errors(workload: Workload, roles: Roles) -> str:
    """Names an argument that no test data may replace, and whose given value says too little, or is empty."""
    if reason := why_buffer_is_too_blank(workload, roles):
        return reason
    for index, role in roles.scalars.items():
        scalar = _scalar(workload, index)
        if _known_values(scalar):
            continue
        if _is_varying_integer(scalar) and (role.use.steers_address or role.use.steers_branch):
            return (
                f"{role.name} varies and steers the kernel, but only one of its values is known; "
                "list some others in `other_values`, or do not mark it as varying"
            )
        if role.use.steers_address and _has_zero_float(workload, roles, index):
            return f"{role.name} holds a float of 0 that may steer addresses or loops; tune with a typical value"
    return ""


def _fillings(roles: Roles, inputs: Filling, kept: Collection[int] = ()) -> tuple[Filling, ...]:
    def filling(number: int, role: Role) -> Filling:
        if role.use.steers_address or number in kept or not (role.use.read or role.use.written):
            return "given"
        return inputs if role.use.read else "poison"

    return tuple(filling(number, role) for number, role in enumerate(roles.memories))


def _distinct(workload: Workload, data_sets: list[DataSet]) -> list[DataSet]:
    return [data for data in dict.fromkeys(data_sets) if data != given_data(workload)]


def _scalar(workload: Workload, index: int) -> Scalar:
    scalar = workload.args[index]
    assert isinstance(scalar, Scalar)
    return scalar


def _float_fields(workload: Workload, roles: Roles, index: int) -> tuple[Bytes, list[NDArray[Any]]]:
    """A copy of a scalar's bytes, and views of those of its floats that are no part of the key."""
    scalar = _scalar(workload, index)
    raw = np.frombuffer(scalar.packed, np.uint8).copy()
    if scalar.keyed and not scalar.open_lanes:
        return raw, []
    return raw, [column for column in columns(raw, roles.scalars[index].layout) if column.dtype.kind == "f"]


def _has_zero_float(workload: Workload, roles: Roles, index: int) -> bool:
    return any((field == 0).any() for field in _float_fields(workload, roles, index)[1])


def _free_floats(workload: Workload, roles: Roles) -> list[int]:
    free = [index for index, role in roles.scalars.items() if not role.use.steers_address]
    return [index for index in free if _float_fields(workload, roles, index)[1]]


def _floats_set_to(value: float, workload: Workload, roles: Roles, indices: list[int]) -> tuple[tuple[int, bytes], ...]:
    """Each float is a little smaller than the last, so that a difference of two is not zero."""
    scalars = []
    factor = 1.0
    for index in indices:
        raw, fields = _float_fields(workload, roles, index)
        for field in fields:
            for position in np.ndindex(field.shape):
                field[position] = value * factor
                factor *= 1 if value == 1 else 0.875
        scalars.append((index, raw.tobytes()))
    return tuple(scalars)


def _is_varying_integer(scalar: Scalar) -> bool:
    return scalar.varies and not DTYPES[scalar.dtype].is_float


def _known_values(scalar: Scalar) -> list[bytes]:
    packed = dict.fromkeys(Scalar(scalar.dtype, value).packed for value in scalar.other_values)
    return [value for value in packed if value != scalar.packed]


def _with_other_values(base: DataSet, workload: Workload, roles: Roles) -> Iterator[DataSet]:
    """The nth other values of all scalars go together, as they do in a recording."""
    others: dict[int, list[bytes]] = {}
    for index, role in roles.scalars.items():
        scalar = _scalar(workload, index)
        if _known_values(scalar):
            others[index] = [Scalar(scalar.dtype, value).packed for value in scalar.other_values]
        elif _is_varying_integer(scalar) and not (role.use.steers_address or role.use.steers_branch):
            lanes = np.frombuffer(scalar.packed, DTYPES[scalar.dtype].numpy)
            others[index] = [np.where(lanes == 3, 5, 3).astype(lanes.dtype).tobytes()]
    count = max(map(len, others.values()), default=0)
    for turn in np.linspace(0, count - 1, min(count, MOST_OTHER_VALUES)).round().astype(int):
        chosen = {index: values[turn % len(values)] for index, values in others.items()}
        yield replace(base, scalars=tuple((dict(base.scalars) | chosen).items()))
