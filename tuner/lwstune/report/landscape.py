"""A tuning's candidates as a grid of times, and its figures as people read them."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from lwstune.workload.key import Size
from lwstune.workload.results import Candidate, Tuning
from lwstune.workload.sizes import show


class Cell(NamedTuple):
    candidate: Candidate
    relative: float | None  # its time over the served size's; None if it was rejected
    mark: str  # "winner", "default", "rejected" or ""


class Grid(NamedTuple):
    columns: list[int]  # x
    rows: list[Size]  # y and z
    cells: dict[tuple[int, Size], Cell]


def median_ns(candidate: Candidate) -> float | None:
    samples = candidate.final_samples or candidate.samples[1:] or candidate.samples  # the first may be cold
    return median(samples) if samples and candidate.status == "ok" else None


def cell(tuning: Tuning, candidate: Candidate) -> Cell:
    ns = median_ns(candidate)
    marks = {tuning.default_size: "default", tuning.local_size: "winner"}
    return Cell(
        candidate, ns and ns / tuning.time_ns, "rejected" if ns is None else marks.get(candidate.local_size, "")
    )


def grid(tuning: Tuning) -> Grid:
    """The driver's choice has no place in it, as the driver does not say what it chose."""
    cells = {(c.local_size[0], c.local_size[1:]): cell(tuning, c) for c in tuning.candidates if c.local_size}
    return Grid(sorted({x for x, _ in cells}), sorted({rest for _, rest in cells}, key=lambda rest: rest[::-1]), cells)


def duration(ns: float) -> str:
    unit, scale = ("s", 1e9) if ns >= 1e9 else ("ms", 1e6) if ns >= 1e6 else ("us", 1e3)
    return f"{ns / scale:.{2 if ns < 10 * scale else 1}f} {unit}"


def speedup(tuning: Tuning) -> str:
    return "-" if tuning.kept_default else f"{tuning.speedup:.2f}x"


def gigabytes_per_second(tuning: Tuning) -> float:
    return tuning.bytes_moved / tuning.time_ns


def copy_share(tuning: Tuning) -> float | None:
    """Its bandwidth over that of a plain copy of as many bytes, timed just after it."""
    return tuning.yardstick_ns and tuning.yardstick_ns / tuning.time_ns


def caveats(tuning: Tuning) -> Sequence[str]:
    notes = {
        "cut short by the budget": tuning.cut_short,
        "wall clock": tuning.timer == "wall",
        "cold cache": tuning.cache == "cold",
    }
    return [note for note, applies in notes.items() if applies]


def today(tuning: Tuning) -> str:
    """What a tuning was compared with."""
    return "the driver's choice" if tuning.default_size is None else f"your size {show(tuning.default_size)}"


def group_verdict(tuning: Tuning) -> str:
    if tuning.group_blind is None:
        return "stored by release 0.1, which did not judge whether it is group-blind; tune it again"
    if tuning.group_blind:
        return "group-blind: it cannot see its work-group, so any legal size is right"
    return f"not group-blind: {tuning.group_reason}"
