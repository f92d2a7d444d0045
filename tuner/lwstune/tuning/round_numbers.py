"""Whether a workload's data could show that a variant rounds otherwise than its kernel.

Test data replace only what steers no address or loop. If the rest are round numbers, such as whole pixel values or a
scale of 2, their products are exact. A variant that fuses a multiply and an add then passes, and differs on other data.
"""

from collections.abc import Sequence

import numpy as np

from lwstune.measure.contents import Bytes, columns, first_bytes
from lwstune.measure.roles import find_roles
from lwstune.source.facts import Analysis, Layout, Parameter
from lwstune.workload.arguments import Scalar
from lwstune.workload.problem import Workload


def why_rounding_is_hidden(workload: Workload, parameters: tuple[Parameter, ...]) -> str:
    """Empty if it is not, or if the user's tolerance makes it moot."""
    if workload.tolerance:
        return ""
    roles = find_roles(workload, Analysis(group_blind=True, judged=True, parameters=parameters))
    for memory, role in zip(workload.memories, roles.memories, strict=True):
        is_kept = role.use.read and role.use.steers_address
        if is_kept and _are_all(_roundness(first_bytes(memory, role.layout, "given", 0), role.layout)):
            return _reason(role.name)
    # Scalars count together, since one of them is often a round limit beside the others.
    scalars = [
        (role.name, is_round)
        for index, role in roles.scalars.items()
        if role.use.steers_address and isinstance(scalar := workload.args[index], Scalar)
        for is_round in _roundness(np.frombuffer(scalar.packed, np.uint8), role.layout)
    ]
    return _reason(scalars[0][0]) if _are_all([is_round for _, is_round in scalars]) else ""


def _roundness(raw: Bytes, layout: Layout) -> list[bool]:
    """For each field of floats, whether the lower half of every mantissa is zeros."""
    whole = raw[: len(raw) // layout.size * layout.size]
    return [
        not np.bitwise_or.reduce(field.view(f"u{field.itemsize}"), axis=None) % 2 ** (np.finfo(field.dtype).nmant // 2)
        for field in columns(whole, layout)
        if field.dtype.kind == "f"
    ]


def _are_all(flags: Sequence[bool]) -> bool:
    return bool(flags) and all(flags)


def _reason(name: str) -> str:
    return (
        f"{name} holds only round numbers, which would hide a difference in rounding, and test data cannot take "
        "its place, as it may steer addresses or loops; tune on other values with --force, or give a `tolerance`"
    )
