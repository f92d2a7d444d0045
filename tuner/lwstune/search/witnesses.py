"""A few sizes that between them break what a kernel is likely to assume of its work-group."""

from math import prod

from lwstune.workload.key import Size
from lwstune.workload.sizes import Limits, candidates, round_up

_MOST_PADDING = 64  # work-items launched for each that works


def extreme_sizes(global_size: Size, limits: Limits) -> list[Size]:
    """For a guarded kernel: the smallest, the largest, the longest along each axis, and one that divides nothing.

    They are to speak for larger shapes too, so they may exceed this one. Empty if it cannot even fill the largest.
    """
    if limits.required or prod(global_size) < limits.max_items:
        return []
    for_any_shape = candidates((limits.max_items,) * len(global_size), True, limits)
    legal = [size for size in for_any_shape if prod(round_up(global_size, size)) <= _MOST_PADDING * prod(global_size)]

    def oddness(size: Size) -> tuple[int, int, int]:
        leaves_remainder = sum(extent % local != 0 for extent, local in zip(global_size, size, strict=True))
        no_power_of_two = sum(local.bit_count() > 1 for local in size)
        return leaves_remainder, no_power_of_two, -prod(size)

    longest = [max(legal, key=lambda size: (size[axis], -prod(size))) for axis in range(len(global_size))]
    largest = max(legal, key=lambda size: (prod(size), -prod(round_up(global_size, size)), min(size)))
    return list(dict.fromkeys([min(legal, key=prod), max(legal, key=oddness), largest, *longest]))
