"""Which local size is likely to be fast, with no measurement.

tuner/layer/serve/fitting.c follows `distance` and `adapted`. They work in integers, so that the two agree exactly.
"""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from math import inf, prod
from typing import NamedTuple

from lwstune.workload.config import Parameters, Splits
from lwstune.workload.key import Launch, Size
from lwstune.workload.sizes import Limits, axis_values, candidates, why_illegal

_DOUBLING = 1024
# What each doubling costs.
_GROUP_COST, _WIDTH_COST, _UNKNOWN_WIDTH_COST, _DEPTH_COST, _IDLE_COST = 20, 12, 3, 3, 50
_MOST_MISFIT = 2 * _GROUP_COST * _DOUBLING  # a fit that is further off is no better a guess than the size in use
_MOST_ITEMS = 1 << 50


@lru_cache(maxsize=1 << 14)
def _log(number: int) -> int:
    """log2 in units of _DOUBLING, to within a hundredth of one."""
    whole = (number := min(number, _MOST_ITEMS)).bit_length() - 1
    rest = (number * _DOUBLING >> whole) - _DOUBLING
    return whole * _DOUBLING + rest + (rest * (_DOUBLING - rest) * 355 >> 20)


class Group(NamedTuple):
    """A good work-group on a GPU."""

    width: int
    items: int = 128


class Preference(NamedTuple):
    """A score, least for sizes with about `items` work-items, `width` of them in x, and none idle."""

    global_size: Size
    lanes: int  # work-items that occupy the device together, whether or not the group fills them
    width: int
    items: int
    width_cost: int = _WIDTH_COST

    def __call__(self, size: Size) -> float:
        """In doublings of the work-items in a group."""
        return self.cost(size) / (_GROUP_COST * _DOUBLING)

    def cost(self, size: Size) -> int:
        return self.of_group(prod(size)) + sum(self.of_axis(axis, local) for axis, local in enumerate(size))

    def of_group(self, count: int) -> int:
        return _GROUP_COST * abs(_log(count) - _log(self.items)) + _IDLE_COST * _idle(count, self.lanes)

    def of_axis(self, axis: int, local: int) -> int:
        extent = self.global_size[axis]
        cost = _IDLE_COST * _idle(extent, local)
        if axis == 0:
            return cost + self.width_cost * abs(_log(min(local, extent)) - _log(self.width))
        return cost + _DEPTH_COST * _log(local) if axis == 2 else cost


def _idle(count: int, step: int) -> int:
    """By how much `count` grows when it is rounded up to a multiple of `step`."""
    return _log(-(-count // step) * step) - _log(count) if count % step else 0


def _lanes(limits: Limits) -> int:
    return 1 if limits.is_cpu else limits.multiple


def idle_share(local_size: Size, global_size: Size, limits: Limits) -> float:
    """log2 of the work-items that occupy the device over those that work."""
    return (_idle(prod(local_size), _lanes(limits)) + sum(map(_idle, global_size, local_size))) / _DOUBLING


def _prefer(global_size: Size, limits: Limits, width: int, items: int) -> Preference:
    # Too few groups leave compute units idle, whatever suited a larger launch.
    groups_wanted = limits.compute_units * (8 if limits.is_cpu else 1)
    items = min(items, limits.max_items, max(prod(global_size) // groups_wanted, limits.multiple, 1))
    return Preference(global_size, _lanes(limits), min(width, global_size[0], items), items)


def rule(global_size: Size, limits: Limits, preferred: Group | None) -> Preference:
    """What the device's properties suggest: long rows on a CPU, a few full warps on a GPU."""
    if limits.is_cpu:
        return _prefer(global_size, limits, 1024, 1024)
    width, items = preferred or Group(32)
    return _prefer(global_size, limits, width, max(items, 4 * limits.multiple))


def likely_split(splits: Splits, limits: Limits) -> Parameters:
    """The first that leaves the device enough work-items, or else the one with the most."""
    enough = limits.compute_units * (16 if limits.is_cpu else 1024)
    return max(splits, key=lambda parameters: min(prod(splits[parameters]), enough))


def search_order(global_size: Size, limits: Limits) -> Preference:
    """The rule, but with little faith in long rows for an unknown kernel on a CPU: it may well walk down columns."""
    preference = rule(global_size, limits, None)
    return preference._replace(width_cost=_UNKNOWN_WIDTH_COST) if limits.is_cpu else preference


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
    least_group_cost = _GROUP_COST * sum(abs(_log(middle) - _log(wish.items)) for wish in wishes)
    best: tuple[float, Size] = inf, ()

    def extend(size: Size, count: int, cost: int) -> None:
        nonlocal best
        if len(size) == len(axes):
            best = min(best, (cost + group_cost(count), size))
            return
        for axis_cost, local in axes[len(size)]:
            if cost + axis_cost + least_group_cost > best[0]:
                break
            if count * local <= limits.max_items:
                extend((*size, local), count * local, cost + axis_cost)

    extend((), 1, 0)
    return best[1] or None


def items_apart(one: Size, other: Size) -> int:
    return abs(_log(prod(one)) - _log(prod(other)))


def distance(one: Size, other: Size, options_apart: int = 0) -> int:
    """How unlike two launches are, by their global sizes. An option that differs counts as a doubled width."""
    return 2 * (abs(_log(one[0]) - _log(other[0])) + _DOUBLING * options_apart) + items_apart(one, other)


def adapted(model: Size, model_global: Size, launch: Launch, limits: Limits) -> Size | None:
    """The size for a launch that was never tuned, from the one that won at another. None if nothing comes close."""
    extents, guarded = launch.global_size, launch.guarded
    if limits.required or why_illegal(launch.default_size, extents, guarded, limits):
        return None  # a program must still see the error that its own size causes
    wish = resemble(model, model_global, extents, limits)
    is_usable = model_global == extents or (limits.compiles_each_size and wish.cost(model) < _MOST_MISFIT)
    if is_usable and not why_illegal(model, extents, guarded, limits):
        return model
    if limits.compiles_each_size and launch.default_size:
        return None  # it would cost a compile for each shape, as only the driver's own choice does too
    size = fit(extents, guarded, limits, [wish])
    return size if size and wish.cost(size) < _MOST_MISFIT else None
