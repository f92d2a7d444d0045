"""Whether a device's event times can be believed. A short kernel cannot tell, so a long one is launched, once."""

import time
from collections.abc import Callable
from itertools import pairwise

import pyopencl as cl

_LONG_NS = 2e6
_ATTEMPTS = 6  # a busy host can only make the wall clock read more, so one good reading is enough
_FURTHEST = 4  # times, either way. Apple's events read about 42 times too short


def interval(event: cl.Event) -> tuple[int, int]:
    return int(event.profile.start), int(event.profile.end)


def why_events_lie(occupy: Callable[[float], cl.Event], round_trip_ns: int) -> str:
    """Empty if they do not. `occupy` enqueues a launch of about so many ns on an in-order queue."""
    problem = ""
    for attempt in range(1, _ATTEMPTS + 1):
        began = time.perf_counter_ns()
        events = [occupy(attempt * max(_LONG_NS, 4 * round_trip_ns)) for _ in range(2)]
        cl.wait_for_events(events)
        wall_ns = time.perf_counter_ns() - began
        try:
            intervals = [interval(event) for event in events]
        except cl.Error:
            return "the driver gives no event times"
        # Launches on one queue run in turn. clvk gives each the interval of its whole batch.
        if any(2 * (end - later) > end - start > 0 for (start, end), (later, _) in pairwise(intervals)):
            return "the events of launches that ran in turn overlap"
        share = sum(end - start for start, end in intervals) / wall_ns
        if 1 / _FURTHEST < share < _FURTHEST:
            return ""
        problem = f"events read {share:.2g} times what the wall clock does"
    return problem
