"""Which local sizes are legal, and which are worth trying."""

from bisect import bisect
from collections.abc import Sized
from math import isqrt, prod
from typing import Any, NamedTuple

from lwstune.workload.device import setting
from lwstune.workload.key import Size

CPU_DEVICE_TYPE = 2  # CL_DEVICE_TYPE_CPU; the runtime does not import pyopencl
MOST_ITEMS_ANYWHERE = 1 << 16  # in a work-group; CPU drivers, which allow the most, stop at 8192
POCL = "Portable Computing Language"
_GROUP_PRIVATE_BYTES = 1 << 20
_ROUND_NUMBERS = (3, 6, 12, 24, 48, 96, 160, 192, *(1 << power for power in range(14)))


class Limits(NamedTuple):
    """What a device, and perhaps one kernel on it, allows and favours."""

    max_items: int
    max_extents: Size
    compute_units: int = 1
    is_cpu: bool = False
    multiple: int = 1  # work-items that run in lockstep
    required: Size | None = None  # reqd_work_group_size
    non_uniform: bool = False  # the device and the kernel's build allow a local size that does not divide
    compiles_each_size: bool = False  # the first launch at a local size costs a compile

    def required_for(self, global_size: Sized) -> Size | None:
        return self.required and self.required[: len(global_size)]


def device_limits(device: Any) -> Limits:
    return Limits(
        device.max_work_group_size,
        tuple(device.max_work_item_sizes),
        device.max_compute_units,
        bool(device.type & CPU_DEVICE_TYPE),
        compiles_each_size=_compiles_each_size(device),
    )


def _compiles_each_size(device: Any) -> bool:
    if (platform := str(device.platform.name).strip()) == POCL:
        return setting("POCL_WORK_GROUP_SPECIALIZATION", device) != "0"
    return platform == "clvk"


def safe_limits(limits: Limits, private_bytes: int) -> Limits:
    """For a size that no child process has tried. A CPU driver keeps a whole group's variables on one stack."""
    return limits._replace(max_items=min(limits.max_items, max(_GROUP_PRIVATE_BYTES // max(private_bytes, 1), 1)))


def round_up(global_size: Size, local_size: Size | None) -> Size:
    if local_size is None:
        return global_size
    return tuple(-(-extent // local) * local for extent, local in zip(global_size, local_size, strict=True))


def divides(local_size: Size | None, global_size: Size) -> bool:
    return not any(extent % local for extent, local in zip(global_size, local_size or (), strict=False) if local)


def global_to_launch(global_size: Size, local_size: Size | None, guarded: bool) -> Size:
    return round_up(global_size, local_size) if guarded else global_size


def why_illegal(local_size: Size | None, global_size: Size, guarded: bool, limits: Limits) -> str | None:
    required = limits.required_for(global_size)
    if required and local_size != required:
        return f"the kernel requires local size {show(required)}"
    if local_size is None:
        return None
    if problem := why_unfit(local_size, global_size, guarded or limits.non_uniform):
        return problem
    if prod(local_size) > limits.max_items and not required:
        return f"{show(local_size)} has more than the limit of {limits.max_items} work-items"
    if any(local > most for local, most in zip(local_size, limits.max_extents, strict=False)):
        return f"{show(local_size)} exceeds the device's limits {show(limits.max_extents)}"
    return None


def why_unfit(local_size: Size | None, global_size: Size, guarded: bool) -> str | None:
    """Why a size is illegal for this launch on every device. Non-uniform groups count as `guarded`."""
    if local_size is None:
        return None
    if len(local_size) != len(global_size) or min(local_size) < 1:
        return f"{show(local_size)} is not a local size for global size {show(global_size)}"
    if prod(local_size) > MOST_ITEMS_ANYWHERE:
        return f"{show(local_size)} has more work-items than any device allows"
    if not guarded and not divides(local_size, global_size):
        return f"{show(local_size)} does not divide global size {show(global_size)}"
    return None


def show(size: Size | None) -> str:
    return "driver's choice" if size is None else "x".join(map(str, size))


def candidates(global_size: Size, guarded: bool, limits: Limits, dense: bool = False) -> list[Size]:
    """Legal sizes made of divisors and, if guarded or non-uniform, round numbers and near-even splits.

    `dense` adds every integer up to 64 in x and 32 in y and z.
    """
    if required := limits.required_for(global_size):
        return [] if why_illegal(required, global_size, guarded, limits) else [required]
    found: list[Size] = [()]
    for values in axis_values(global_size, guarded, limits, dense):
        found = [(*size, value) for size in found for value in values[: bisect(values, limits.max_items // prod(size))]]
    return found


def axis_values(global_size: Size, guarded: bool, limits: Limits, dense: bool = False) -> list[list[int]]:
    """For each axis, the extents that a candidate may have, in order."""
    axes = []
    for axis, extent in enumerate(global_size):
        most = min(limits.max_extents[axis], limits.max_items)
        small = [value for value in range(1, min(isqrt(extent), most) + 1) if extent % value == 0]
        values = {*small, *(extent // value for value in small)}
        if guarded:
            values.add(1 << (extent - 1).bit_length())
        if guarded or limits.non_uniform:
            values.update(value for value in _ROUND_NUMBERS if value <= extent)
            values.update(-(-extent // parts) for parts in (2, 3, 4))
            if dense:
                values.update(range(1, min(extent, 32 if axis else 64) + 1))
        axes.append(sorted(value for value in values if value <= most))
    return axes
