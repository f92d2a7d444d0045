"""The one rule that says which stored row is served.

The store applies `settle` when it writes, and keeps the result in each row's `standing`. Every reader then
chooses among the rows that stand with `in_serving_order`.

1. A row is never served if it has no warrant, if its size is illegal for its launch, or if it was withdrawn.
2. Of the rows that share a key, a config_id, a device, a driver and the conditions of their check, the one from the
   most thorough search is served, and among equals the newest. The others are history.
3. A program gets a served row for its own code and driver. If there is none, it gets a proven row of the driver that
   was tuned last, as `stale`.
4. A reader that knows only a config_id gets the current row: the served one that `tune` was last asked for.
"""

from collections import defaultdict
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from lwstune.workload import sizes
from lwstune.workload.config import Config, Parameters, Specialization
from lwstune.workload.device import DeviceId
from lwstune.workload.key import Key, Pinned, Scalars, Sharing, Size, Values, pinned_lanes


class Standing(IntEnum):
    HISTORY = 0  # no program can get it
    SERVED = 1  # to a program with its code, on its driver or one that has no row of its own
    CURRENT = 2  # also to a reader that knows only the config_id


class Row(NamedTuple):
    """What the rules need to know of a stored tuning. Each field is read from the column of its name; see Tuning."""

    id: int
    config_id: str
    platform: str
    model: str
    compute_units: int
    driver: str
    kernel: str
    launch_key: str
    code: str
    scalars: Scalars
    arguments: tuple[str, ...]
    guarded: bool
    global_size: Size
    default_size: Size | None
    local_size: Size | None
    launch_size: Size | None
    parameters: Parameters
    specialization: Specialization
    time_ns: int
    default_time_ns: int
    built_in: bool
    warrant: str
    macros: tuple[object, ...] | None
    override: bool
    program: str
    sharing: Sharing
    checked: tuple[Values, ...]
    reordered: bool
    withdrawn: bool
    effort: int
    tuned_at: str
    uid: str
    confirmed_at: str | None
    wanted_at: str  # when `tune` last asked for its problem
    standing: int

    @property
    def device(self) -> DeviceId:
        return DeviceId(self.platform, self.model, self.compute_units, self.driver)

    @property
    def key(self) -> Key:
        return Key(self.launch_key, self.code, self.scalars)

    @property
    def config(self) -> Config:
        return Config(self.local_size, self.parameters)

    @property
    def stands_alone(self) -> bool:
        return self.launch_size is None

    @property
    def global_to_launch(self) -> Size:
        return self.launch_size or sizes.global_to_launch(self.global_size, self.local_size, self.guarded)

    @property
    def non_uniform(self) -> bool:
        """Whether it was checked with a smaller last group."""
        return not (self.guarded or self.parameters or sizes.divides(self.local_size, self.global_to_launch))

    @property
    def can_stand(self) -> bool:
        if not self.warrant or self.withdrawn or self.specialization or (self.parameters and self.stands_alone):
            return False
        return not sizes.why_unfit(self.local_size, self.launch_size or self.global_size, self._need_not_divide)

    @property
    def _need_not_divide(self) -> bool:
        return self.non_uniform or (self.guarded and self.stands_alone)

    def why_illegal(self, guarded: bool, limits: sizes.Limits) -> str | None:
        """A size that does not divide is right only as it was checked: rounded up, or with a smaller last group."""
        size, extents = self.local_size, self.launch_size or self.global_size
        if not self.non_uniform:
            return sizes.why_illegal(size, extents, guarded, limits._replace(non_uniform=False))
        if guarded or not limits.non_uniform:
            return f"{sizes.show(size)} needs non-uniform work-groups, which this launch is not known to have"
        return sizes.why_illegal(size, extents, False, limits)

    @property
    def rank(self) -> tuple[int, str, str]:
        """The greatest is served: the more thorough, then the newer."""
        return self.effort, self.tuned_at, self.uid


def in_serving_order(rows: Iterable[Row], driver: str, guarded: bool) -> list[Row]:
    """Rows that fit a launch, the one to serve first. A reader takes the first that is legal on its device."""

    def preference(row: Row) -> tuple[object, ...]:
        on_this_driver = row.driver == driver
        return on_this_driver, row.guarded == guarded, "" if on_this_driver else row.wanted_at, row.rank

    return sorted(rows, key=preference, reverse=True)


def settle(rows: Iterable[Row]) -> list[Row]:
    """The rows that stand, with their `standing` and `wanted_at`. Those left out are history.

    With each row, pass all others of its device, config_id and launch.
    """
    rivals = defaultdict(list)
    for row in rows:
        if row.can_stand:
            conditions = row.warrant == "declared", row.guarded, row.sharing, row.checked, row.reordered
            rivals[row.device, row.config_id, row.key, conditions].append(row)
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
