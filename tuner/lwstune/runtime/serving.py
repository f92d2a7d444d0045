"""The one rule that says which stored row is served. docs/database.md gives it in words.

The store applies `settle` when it writes, and keeps the result in each row's `standing`. Every reader then
chooses among the rows that stand with `in_serving_order`.
"""

from collections import defaultdict
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from lwstune.workload import sizes
from lwstune.workload.config import Config
from lwstune.workload.device import DeviceId
from lwstune.workload.key import Key, Pinned, Size, pinned_lanes


class Standing(IntEnum):
    HISTORY = 0  # no program can get it
    SERVED = 1  # to a program with its code, on its driver or one that has no row of its own
    CURRENT = 2  # also to a reader that knows only the config_id


class Row(NamedTuple):
    """What the rule needs to know of a stored tuning."""

    id: int
    config_id: str
    device: DeviceId
    key: Key
    guarded: bool
    global_size: Size
    config: Config
    time_ns: int
    default_time_ns: int
    kernel: str
    built_in: bool
    judged: bool  # false for a row of release 0.1, whose output check could miss a wrong size
    withdrawn: bool
    effort: int
    tuned_at: str
    uid: str
    confirmed_at: str | None
    wanted_at: str  # when `tune` last asked for its problem
    standing: int
    launch_size: Size | None = None  # as in Tuning

    @property
    def global_to_launch(self) -> Size:
        return self.launch_size or sizes.global_to_launch(self.global_size, self.config.local_size, self.guarded)

    @property
    def non_uniform(self) -> bool:
        """Whether it was checked with a smaller last group. Release 0.1 never did that."""
        if self.guarded or not (self.judged and self.config.size_only):
            return False
        return not sizes.divides(self.config.local_size, self.launch_size or self.global_size)

    def why_illegal(self, guarded: bool, limits: sizes.Limits) -> str | None:
        """A size that does not divide is right only as it was checked: rounded up, or with a smaller last group."""
        size, extents = self.config.local_size, self.launch_size or self.global_size
        if not self.non_uniform:
            return sizes.why_illegal(size, extents, guarded, limits._replace(non_uniform=False))
        if guarded or not limits.non_uniform:
            return f"{sizes.show(size)} needs non-uniform work-groups, which this launch is not known to have"
        return sizes.why_illegal(size, extents, False, limits)

    @property
    def rank(self) -> tuple[bool, int, str, str]:
        """The greatest is served: the better checked, then the more thorough, then the newer."""
        return self.judged, self.effort, self.tuned_at, self.uid


def in_serving_order(rows: Iterable[Row], driver: str, guarded: bool) -> list[Row]:
    """Rows that fit a launch, the one to serve first. A reader takes the first that is legal on its device."""

    def preference(row: Row) -> tuple[object, ...]:
        on_this_driver = row.device.driver == driver
        return on_this_driver, row.judged, row.guarded == guarded, "" if on_this_driver else row.wanted_at, row.rank

    return sorted(rows, key=preference, reverse=True)


def settle(rows: Iterable[Row]) -> list[Row]:
    """The rows that stand, with their `standing` and `wanted_at`. Those left out are history.

    With each row, pass all others of its device, config_id and launch.
    """
    rivals = defaultdict(list)
    for row in rows:
        extents, may_round = (row.launch_size, False) if row.launch_size else (row.global_size, row.guarded)
        if not row.withdrawn and not sizes.why_unfit(row.config.local_size, extents, may_round or row.non_uniform):
            rivals[row.device, row.config_id, row.key, row.guarded].append(row)
    launches = defaultdict(list)
    for runs in rivals.values():
        best = max(runs, key=lambda row: row.rank)
        latest = max(runs, key=lambda row: row.confirmed_at or row.tuned_at)
        best = best._replace(wanted_at=latest.confirmed_at or latest.tuned_at, confirmed_at=latest.confirmed_at)
        launches[best.device.kind, best.config_id, best.key.launch].append(best)
    settled = []
    for served in launches.values():
        current = {row.id for row in _current(served)}
        settled += [row._replace(standing=Standing.CURRENT if row.id in current else Standing.SERVED) for row in served]
    return settled


def _current(served: list[Row]) -> list[Row]:
    """For each set of integers, the row that `tune` asked for last."""
    if len(served) == 1:
        return served
    by_scalars = defaultdict(list)
    for row in served:
        by_scalars[row.key.scalars].append(row)
    by_lanes: defaultdict[Pinned, list[Row]] = defaultdict(list)
    for scalars, rows in by_scalars.items():
        last = max(rows, key=lambda row: (row.wanted_at, row.tuned_at, row.uid))
        # One run of `tune` may ask for two kernels of one name. Neither is then the other's history.
        twins = {row.key.code: row for row in rows if last.confirmed_at and row.confirmed_at == last.confirmed_at}
        by_lanes[pinned_lanes(scalars)] += (twins | {last.key.code: last}).values()
    # A row for any value of an integer takes over from an earlier one for a single value.
    return [
        row
        for lanes, rows in by_lanes.items()
        for row in rows
        if not any(
            other.wanted_at > row.wanted_at and other.key.allows(row.key.scalars)
            for other_lanes, others in by_lanes.items()
            if other_lanes != lanes
            for other in others
        )
    ]
