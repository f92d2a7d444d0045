"""A few sizes that between them break what a kernel is likely to assume of its work-group."""

from collections.abc import Sequence
from math import prod

from lwstune.workload.key import Size


def extreme_sizes(legal: Sequence[Size], global_size: Size) -> list[Size]:
    """The smallest, the largest, the longest along each axis, and one that divides nothing."""
    if not legal:
        return []

    def oddness(size: Size) -> tuple[int, int, int]:
        leaves_remainder = sum(extent % local != 0 for extent, local in zip(global_size, size, strict=True))
        no_power_of_two = sum(local.bit_count() > 1 for local in size)
        return leaves_remainder, no_power_of_two, -prod(size)

    longest = [max(legal, key=lambda size: (size[axis], -prod(size))) for axis in range(len(global_size))]
    largest = max(legal, key=lambda size: (prod(size), min(size)))
    return list(dict.fromkeys([min(legal, key=prod), max(legal, key=oddness), largest, *longest]))
