"""Whether a device's event times can be believed. A short kernel cannot tell, so a long one is launched, once."""

from collections.abc import Callable
from itertools import pairwise

from lwstune.device.wire import Batch

_LONG_NS = 2e6
_ATTEMPTS = 6  # a busy host can only make the wall clock read more, so one good reading is enough
_FURTHEST = 4  # times, either way. Apple's events read about 42 times too short


def why_events_lie(occupy_twice: Callable[[float], Batch], round_trip_ns: int) -> str:
    """Empty if they do not. `occupy_twice` runs two launches of about so many ns on an in-order queue."""
    problem = ""
    for attempt in range(1, _ATTEMPTS + 1):
        _, wall_ns, timings = occupy_twice(attempt * max(_LONG_NS, 4 * round_trip_ns))
        if any(timing.start == timing.end == -1 for timing in timings):
            return "the driver gives no event times"
        # Launches on one queue run in turn. clvk gives each the interval of its whole batch.
        if any(2 * (first.end - later.start) > first.ns > 0 for first, later in pairwise(timings)):
            return "the events of launches that ran in turn overlap"
        share = sum(timing.ns for timing in timings) / wall_ns
        if 1 / _FURTHEST < share < _FURTHEST:
            return ""
        problem = f"events read {share:.2g} times what the wall clock does"
    return problem
