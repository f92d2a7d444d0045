"""Which local size is likely to be fast, with no measurement."""

from collections.abc import Iterable, Sequence
from functools import cache
from math import inf, log2, prod
from typing import NamedTuple

from lwstune.workload.key import Size
from lwstune.workload.sizes import Limits, axis_values, candidates

# What each doubling costs, against 1 for a doubling of the work-items in a group.
_WIDTH_COST = 0.6
_UNKNOWN_WIDTH_COST = 0.15
_DEPTH_COST = 0.15
_IDLE_COST = 2.5


class Preference(NamedTuple):
    """A score, least for sizes with about `items` work-items, `width` of them in x, and none idle."""

    global_size: Size
    lanes: int  # work-items that occupy the device together, whether or not the group fills them
    width: int
    items: int
    width_cost: float = _WIDTH_COST

    def __call__(self, size: Size) -> float:
        return self.of_group(prod(size)) + sum(self.of_axis(axis, local) for axis, local in enumerate(size))

    def of_group(self, count: int) -> float:
        return abs(log2(count / self.items)) + _IDLE_COST * _idle(count, self.lanes)

    def of_axis(self, axis: int, local: int) -> float:
        extent = self.global_size[axis]
        cost = _IDLE_COST * _idle(extent, local)
        if axis == 0:
            return cost + self.width_cost * abs(log2(min(local, extent) / self.width))
        return cost + _DEPTH_COST * log2(local) if axis == 2 else cost


def _idle(count: int, step: int) -> float:
    """log2 of `count`, rounded up to a multiple of `step`, over `count`."""
    return log2(-(-count // step) * step / count)


def _lanes(limits: Limits) -> int:
    return 1 if limits.is_cpu else limits.multiple


def idle_share(local_size: Size, global_size: Size, limits: Limits) -> float:
    """log2 of the work-items that occupy the device over those that work."""
    return _idle(prod(local_size), _lanes(limits)) + sum(map(_idle, global_size, local_size))


def _prefer(global_size: Size, limits: Limits, width: int, items: int) -> Preference:
    # Too few groups leave compute units idle, whatever suited a larger launch.
    groups_wanted = limits.compute_units * (8 if limits.is_cpu else 1)
    items = min(items, limits.max_items, max(prod(global_size) // groups_wanted, limits.multiple, 1))
    return Preference(global_size, _lanes(limits), min(width, global_size[0], items), items)


def rule(global_size: Size, limits: Limits, preferred_width: int | None) -> Preference:
    """What the device's properties suggest: long rows on a CPU, a few full warps on a GPU."""
    if limits.is_cpu:
        return _prefer(global_size, limits, 1024, 1024)
    return _prefer(global_size, limits, preferred_width or 32, 4 * max(limits.multiple, 32))


def search_order(global_size: Size, limits: Limits, preferred_width: int | None) -> Preference:
    """The rule, but with little faith in long rows for an unknown kernel on a CPU: it may well walk down columns."""
    preference = rule(global_size, limits, preferred_width)
    return preference._replace(width_cost=_UNKNOWN_WIDTH_COST) if limits.is_cpu and not preferred_width else preference


def resemble(model: Size, model_global: Size, global_size: Size, limits: Limits) -> Preference:
    """Carry over a size that won for another global size. One that took whole rows goes on doing so."""
    whole_rows = model[0] >= model_global[0]
    return _prefer(global_size, limits, prod(model) if whole_rows else model[0], prod(model))


def best_fit(sizes: Iterable[Size], wishes: Sequence[Preference]) -> Size | None:
    return min(sizes, key=lambda size: sum(wish(size) for wish in wishes), default=None)


def fit(global_size: Size, guarded: bool, limits: Limits, wishes: Sequence[Preference]) -> Size | None:
    """The best fit among the legal candidates, without scoring the thousands that cannot be it."""
    if limits.required:
        return best_fit(candidates(global_size, guarded, limits), wishes)
    axes = [
        sorted((sum(wish.of_axis(axis, local) for wish in wishes), local) for local in values)
        for axis, values in enumerate(axis_values(global_size, guarded, limits))
    ]
    group_cost = cache(lambda count: sum(wish.of_group(count) for wish in wishes))
    # No group can be closer to all the wishes than the middle one is.
    middle = sorted(wish.items for wish in wishes)[len(wishes) // 2]
    least_group_cost = sum(abs(log2(middle / wish.items)) for wish in wishes)
    best: tuple[float, Size | None] = inf, None

    def extend(size: Size, count: int, cost: float) -> None:
        nonlocal best
        if len(size) == len(axes):
            if (total := cost + group_cost(count)) < best[0]:
                best = total, size
            return
        for axis_cost, local in axes[len(size)]:
            if cost + axis_cost + least_group_cost >= best[0]:
                break
            if count * local <= limits.max_items:
                extend((*size, local), count * local, cost + axis_cost)

    extend((), 1, 0.0)
    return best[1]
