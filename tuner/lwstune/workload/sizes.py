"""Which local sizes are legal, which are worth trying, and which to use with no measurement."""

from bisect import bisect
from collections.abc import Callable, Iterable
from math import log2, prod
from typing import Any, NamedTuple

from lwstune.workload.key import Size

CPU_DEVICE_TYPE = 2  # CL_DEVICE_TYPE_CPU; the runtime does not import pyopencl
_ROUND_NUMBERS = (3, 6, 12, 24, 48, 96, 160, 192, *(1 << power for power in range(14)))


class Limits(NamedTuple):
    """What a device, and perhaps one kernel on it, allows and favours."""

    max_items: int
    max_extents: Size
    compute_units: int = 1
    is_cpu: bool = False
    multiple: int = 1  # work-items that run in lockstep
    required: Size | None = None  # reqd_work_group_size


def device_limits(device: Any) -> Limits:
    return Limits(
        device.max_work_group_size,
        tuple(device.max_work_item_sizes),
        device.max_compute_units,
        bool(device.type & CPU_DEVICE_TYPE),
    )


def round_up(global_size: Size, local_size: Size | None) -> Size:
    if local_size is None:
        return global_size
    return tuple(-(-extent // local) * local for extent, local in zip(global_size, local_size, strict=True))


def why_illegal(local_size: Size | None, global_size: Size, guarded: bool, limits: Limits) -> str | None:
    required = limits.required and limits.required[: len(global_size)]
    if required and local_size != required:
        return f"the kernel requires local size {show(required)}"
    if local_size is None:
        return None
    if len(local_size) != len(global_size) or min(local_size) < 1:
        return f"{show(local_size)} is not a local size for global size {show(global_size)}"
    if prod(local_size) > limits.max_items and not required:
        return f"{show(local_size)} has more than the limit of {limits.max_items} work-items"
    if any(local > most for local, most in zip(local_size, limits.max_extents, strict=False)):
        return f"{show(local_size)} exceeds the device's limits {show(limits.max_extents)}"
    if not guarded and round_up(global_size, local_size) != global_size:
        return f"{show(local_size)} does not divide global size {show(global_size)}"
    return None


def show(size: Size | None) -> str:
    return "default" if size is None else "x".join(map(str, size))


def candidates(global_size: Size, guarded: bool, limits: Limits, dense: bool = False) -> list[Size]:
    """Legal sizes made of divisors and, if guarded, round numbers and near-even splits.

    `dense` adds every integer up to 64 in x and 32 in y and z.
    """
    if limits.required:
        required = limits.required[: len(global_size)]
        return [] if why_illegal(required, global_size, guarded, limits) else [required]
    axes = []
    for axis, extent in enumerate(global_size):
        most = min(limits.max_extents[axis], limits.max_items)
        values = {value for value in range(1, min(extent, most) + 1) if extent % value == 0}
        if guarded:
            values.update(value for value in _ROUND_NUMBERS if value <= extent)
            values.update(-(-extent // parts) for parts in (2, 3, 4))
            values.add(1 << (extent - 1).bit_length())
            if dense:
                values.update(range(1, min(extent, 32 if axis else 64) + 1))
        axes.append([value for value in values if value <= most])
    found: list[Size] = [()]
    for options in map(sorted, axes):
        found = [
            (*size, value) for size in found for value in options[: bisect(options, limits.max_items // prod(size))]
        ]
    return found


def idle_share(local_size: Size, global_size: Size, limits: Limits) -> float:
    """log2 of the work-items that occupy the device over those that work."""
    items = prod(local_size)
    lanes = 1 if limits.is_cpu else limits.multiple
    groups = prod([-(-extent // local) for extent, local in zip(global_size, local_size, strict=True)])
    return log2(groups * -(-items // lanes) * lanes / prod(global_size))


def misfit(global_size: Size, limits: Limits, width: int, items: int) -> Callable[[Size], float]:
    """A score, least for sizes with about `items` work-items, `width` of them in x, and none idle."""
    # Too few groups leave compute units idle, whatever suited a larger launch.
    groups_wanted = limits.compute_units * (8 if limits.is_cpu else 1)
    items = min(items, limits.max_items, max(prod(global_size) // groups_wanted, limits.multiple, 1))
    width = min(width, global_size[0], items)

    def score(size: Size) -> float:
        count = prod(size)
        flat_width = min(size[0], global_size[0])
        upward = log2(size[2]) if len(size) > 2 else 0.0
        shape = abs(log2(count / items)) + 0.6 * abs(log2(flat_width / width)) + 0.15 * upward
        return shape + 2.5 * idle_share(size, global_size, limits)

    return score


def rule(global_size: Size, limits: Limits, preferred_width: int | None) -> Callable[[Size], float]:
    """What the device's properties suggest: long rows on a CPU, a few full warps on a GPU."""
    if limits.is_cpu:
        return misfit(global_size, limits, 1024, 1024)
    return misfit(global_size, limits, preferred_width or 32, 4 * max(limits.multiple, 32))


def resemble(model: Size, model_global: Size, global_size: Size, limits: Limits) -> Callable[[Size], float]:
    """Carry over a size that won for another global size. One that took whole rows goes on doing so."""
    whole_rows = model[0] >= model_global[0]
    return misfit(global_size, limits, prod(model) if whole_rows else model[0], prod(model))


def best_fit(sizes: Iterable[Size], scores: list[Callable[[Size], float]]) -> Size | None:
    return min(sizes, key=lambda size: sum(score(size) for score in scores), default=None)
