"""The answer to a lookup."""

from typing import NamedTuple

from lwstune.workload.key import Size


class Hit(NamedTuple):
    """The answer to a lookup. Launch with `global_size` and `local_size` as they stand."""

    status: str  # "exact", "stale", "nearest" or "miss"
    local_size: Size | None = None  # None: let the driver choose
    global_size: Size | None = None
    reason: str = ""
    time_ns: int | None = None
    default_time_ns: int | None = None


def miss(reason: str) -> Hit:
    return Hit("miss", reason=reason)
