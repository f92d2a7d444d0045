"""How each Config that was tried compares with the winner, like with like.

A size's first launch may take many times as long as its later ones, and a clear loser is launched only once. So a
single sample is compared only with other first samples, screening with screening, and the final round with itself.
"""

from statistics import median
from typing import Literal, NamedTuple

from lwstune.workload.config import Parameters, Specialization
from lwstune.workload.key import Size
from lwstune.workload.results import Candidate, Tuning


class Cell(NamedTuple):
    candidate: Candidate
    time_ns: float | None  # None if it was rejected, or checked but never timed
    relative: float | None  # its time over the winner's
    timed_once: bool
    mark: Literal["winner", "today", "rejected", ""]


class Grid(NamedTuple):
    """Local sizes with the winner's parameters. The driver does not say what it chose, so its choice has no place."""

    columns: list[int]  # x
    rows: list[Size]  # y and z
    cells: dict[tuple[int, Size], Cell]


def median_ns(candidate: Candidate) -> float | None:
    samples = candidate.final_samples or candidate.samples[1:] or candidate.samples
    return median(samples) if samples and candidate.status == "ok" else None


def compare(tuning: Tuning) -> list[Cell]:
    """A cell for each candidate, in the order they were tried."""
    best, today = tuning.config, tuning.default_size
    winner = next((c for c in tuning.candidates if c.local_size == best.local_size and c.config == best), None)
    screened_ns = max(median(winner.samples[1:]), 1) if winner and winner.samples[1:] else tuning.time_ns
    cells = []
    for index, candidate in enumerate(tuning.candidates):
        ns = median_ns(candidate)
        once = ns is not None and not candidate.final_samples and len(candidate.samples) == 1
        relative = None if ns is None else ns / (tuning.time_ns if candidate.final_samples else screened_ns)
        # Today's Config is always tried first.
        is_today = index == 0 if candidate.parameters or candidate.specialization else candidate.local_size == today
        mark: Literal["winner", "today", "rejected", ""] = (
            "rejected" if candidate.status != "ok" else "winner" if candidate is winner else "today" if is_today else ""
        )
        cells.append(Cell(candidate, ns, relative, once, mark))
    # What the winner's first launch takes, judged from every size that was also timed later.
    firsts = [
        c.candidate.samples[0] / c.relative for c in cells if c.relative and c.candidate.samples and not c.timed_once
    ]
    first_ns = max(median(firsts), 1) if firsts else tuning.time_ns
    return [cell._replace(relative=(cell.time_ns or 0) / first_ns) if cell.timed_once else cell for cell in cells]


def grid(tuning: Tuning, cells: list[Cell]) -> Grid:
    build = _build(tuning)
    placed = {
        (size[0], size[1:]): cell
        for cell in cells
        if (size := cell.candidate.local_size) and _build(cell.candidate) == build
    }
    if len(placed) == 1 and best_of_each_build(cells):  # that list shows the one size already
        placed = {}
    return Grid(
        sorted({x for x, _ in placed}), sorted({rest for _, rest in placed}, key=lambda rest: rest[::-1]), placed
    )


def best_of_each_build(cells: list[Cell]) -> list[Cell]:
    """For each setting of the parameters and specialization its fastest size, fastest first. Empty if there is one."""
    timed = [cell for cell in cells if cell.relative is not None]
    if len({_build(cell.candidate) for cell in timed}) < 2:
        return []
    best: dict[tuple[Parameters, Specialization], Cell] = {}
    for cell in sorted(timed, key=lambda c: (c.mark != "winner", c.relative)):
        best.setdefault(_build(cell.candidate), cell)
    return list(best.values())


def drivers_choice(tuning: Tuning, cells: list[Cell]) -> Cell | None:
    """The timed cell that the grid has no place for."""
    unplaced = (cell for cell in cells if cell.relative and not cell.candidate.local_size)
    return next((cell for cell in unplaced if _build(cell.candidate) == _build(tuning)), None)


def _build(tried: Candidate | Tuning) -> tuple[Parameters, Specialization]:
    """As Config.build, which is too slow to make for every cell of a large report."""
    return tried.parameters, tried.specialization
