"""How much each mode spends."""

from math import inf, prod
from typing import Literal, NamedTuple

from lwstune.workload.key import Size

ModeName = Literal["rapid", "normal", "exhaustive"]


class Mode(NamedTuple):
    effort: int  # stored with the result; a lower effort never replaces a higher one
    least_sizes: float  # tried whatever they cost
    most_sizes: float
    seconds: float  # more are tried, up to the most, while this lasts
    contenders: int  # that go on to the race
    least_builds: float  # where configs need builds of their own
    most_builds: float
    least_gain: float  # that a build past the least must be expected to bring


MODES: dict[ModeName, Mode] = {
    "rapid": Mode(10, 8, 8, 0.0, 3, 8, 8, 1.0),
    "normal": Mode(20, 14, 160, 0.015, 12, 32, 300, 0.004),
    "exhaustive": Mode(30, inf, inf, inf, 96, 2000, 2000, 0.0),
}


def mode_for(name: ModeName, global_size: Size) -> Mode:
    mode = MODES[name]
    if name != "rapid":
        return mode
    # No more than ACL's rapid rule tries: x in 1, 2 and 8, y and z in 1 and 2, but not all ones.
    widths = sum(x <= global_size[0] for x in (1, 2, 8))
    count = min(mode.most_sizes, max(2, widths * prod(min(extent, 2) for extent in global_size[1:]) - 1))
    return mode._replace(least_sizes=count, most_sizes=count)


def effort(name: ModeName, sizes_tried: int, cut_short: bool) -> int:
    """A search that was cut short ranks just above the last mode whose sizes it had time for."""
    if not cut_short:
        return MODES[name].effort
    reached = [
        mode.effort for mode in MODES.values() if mode.effort < MODES[name].effort and sizes_tried >= mode.most_sizes
    ]
    return max(reached, default=0) + 5
