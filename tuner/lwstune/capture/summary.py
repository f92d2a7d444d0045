"""What became of a program's launches under `run`."""

from collections import Counter
from collections.abc import Mapping
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from lwstune.capture import journal

OWN_SIZE = "the program chose its own local size"
_MOST_LINES = 20


class Outcome(IntEnum):
    CHANGED = 0
    KEPT = 1


# The outcomes that follow those two in tuner/layer/counts.h.
_MISSES = (
    f"{OWN_SIZE}, and no tuning may replace it",
    "its source is unknown: a binary that was not tuned, or an #include that cannot be followed",
    "an argument is a shared virtual memory pointer, or another kind that is not supported",
    "device differs: it was tuned on another",
    "launch differs: the kernel is not tuned",
    "code differs: only another source with this kernel's name was tuned",
    "launch differs: tuned with other build options",
    "launch differs: tuned at other sizes, and no size can be fitted to this one",
    "launch differs: tuned with other values of its integer arguments",
    "the stored size is not legal here",
    "the driver refused the stored size",
    "it is not known to be group-blind, and nobody has declared that its size may change",
    "its size was checked only on another driver, or with other arguments sharing memory",
)


class Summary(NamedTuple):
    changed: int
    kept: int  # hits whose best size was already in use
    misses: Mapping[tuple[str, str], int]  # by kernel and reason

    @property
    def totals(self) -> dict[str, int]:
        missed = sum(self.misses.values())
        launches = self.changed + self.kept + missed
        return {"launches": launches, "changed": self.changed, "kept": self.kept, "missed": missed}

    def lines(self, database: str) -> list[str]:
        hits = f"{self.changed + self.kept} of {self.totals['launches']} launches hit a stored size in {database}"
        lines = [f"lwstune: {hits}"]
        if self.changed or self.kept:
            lines.append(f"  {self.changed} changed, {self.kept} kept the size in use")
        misses = Counter(self.misses).most_common()
        lines += [f"  {count} missed in {name}: {reason}" for (name, reason), count in misses[:_MOST_LINES]]
        if rest := misses[_MOST_LINES:]:
            lines.append(f"  and {sum(count for _, count in rest)} more, in rarer kernels")
        return lines


def read_summary(folder: Path) -> Summary:
    """Summed over the program's processes."""
    changed = kept = 0
    misses: Counter[tuple[str, str]] = Counter()
    for values, line, _ in journal.read(folder):
        if line["reason"]:
            misses[line["name"], line["reason"]] += values[journal.LAUNCHES]
            continue
        changed += values[Outcome.CHANGED]
        kept += values[Outcome.KEPT]
        for reason, count in zip(_MISSES, values[len(Outcome) :], strict=False):
            misses[line["name"], reason] += count
    return Summary(changed, kept, +misses)
