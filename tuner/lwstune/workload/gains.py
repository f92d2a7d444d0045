"""Where a program's device time goes, and what was gained. The report and the terminal both print these figures.

`run` loads this, so it imports nothing heavy.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from math import inf
from typing import Literal

UNNAMED_PROGRAM = "The recorded program"
NOTHING_FASTER = "no other size was faster"
_ELSEWHERE = "they could not be recorded, were deleted from the suite, or ran on another device"
_ROUNDING = 0.0005  # of the shares in a suite
_MOST_REASONS = 5

# "kept": its own size is the best. "waiting": it may change, and is not tuned yet. "left": it may not change.
State = Literal["changed", "kept", "waiting", "left"]


@dataclass(frozen=True)
class Part:
    """Launches of one kernel that fared alike."""

    kernel: str
    state: State
    reason: str = ""  # why they were not changed
    share: float = 0.0  # of the program's device time at its own sizes; 0 if they were not timed
    launches: int = 0  # 0 if it is not known
    saved: float = 0.0  # of that same time
    variants: int = 0  # launches that run one
    cure: str = ""  # what the user can do about the reason
    # A recorded part is one launch:
    config_id: str = ""
    launch: str = ""  # a digest; or its key, if it never became a workload and so has no config_id
    code: str = ""

    def __post_init__(self) -> None:
        if not 0 <= self.saved <= self.share <= 1 or min(self.launches, self.variants) < 0:
            raise ValueError("`share` must be from 0 to 1, `saved` no more than it, and counts 0 or more")

    @property
    def speedup(self) -> float:
        return _speedup(self.saved / self.share) if self.share else 1.0


@dataclass(frozen=True)
class Run:
    """What else is known of a program that ran under `run`."""

    seconds: float = 0.0
    untimed: int = 0  # launches
    trials: int = 0
    learned: int = 0
    taken_back: int = 0
    cost_s: float = 0.0  # of learning
    wall_gain: float = 0.0  # 0 if it was not measured
    codes: tuple[str, ...] = ()  # that it launched
    keys: tuple[str, ...] = ()  # of the stored launches that it made
    pace: tuple[tuple[float, int, int, int], ...] = ()  # seconds, and the launches, changes and trials until then

    def __post_init__(self) -> None:
        counts = self.untimed, self.trials, self.learned, self.taken_back
        figures = self.seconds, self.cost_s, self.wall_gain, *counts, *(each for point in self.pace for each in point)
        if not all(0 <= figure < inf for figure in figures):
            raise ValueError("a run's figures must be 0 or more")


def _speedup(saved: float) -> float:
    return 1 / max(1 - saved, 1e-9)


class Account:
    """All of a program's device time, the largest part first."""

    def __init__(self, parts: Iterable[Part], untimed: int = 0) -> None:
        """`untimed` counts the launches that no share covers."""
        parts = list(parts)
        whole = sum(part.share for part in parts)  # over 1 if it was recorded on several inputs
        if 0 < whole < 1 - _ROUNDING:
            parts, whole = [*parts, Part("other launches", "left", _ELSEWHERE, 1 - whole)], 1
        scaled = (replace(p, share=p.share / whole, saved=p.saved / whole) if whole else p for p in parts)
        self.parts = sorted(scaled, key=lambda part: (-part.share, -part.launches))
        self.is_timed = whole > 0
        self.speedup = _speedup(sum(part.saved for part in self.parts))
        self.launches = sum(part.launches for part in self.parts)
        timed = {part.kernel for part in self.parts if part.share}
        unseen = sum(part.launches for part in self.parts if part.kernel not in timed)
        # A kernel's first few launches are never timed, which hardly moves its share.
        self.is_partial = not self.is_timed or 2 * untimed > self.launches or 50 * unseen > self.launches
        self.tenths = self._tenths()

    def _tenths(self) -> list[int]:
        """Each part's share in tenths of a percent, rounded so that they make 100%."""
        tenths = [int(1000 * part.share) for part in self.parts]
        wronged = sorted(range(len(tenths)), key=lambda at: tenths[at] - 1000 * self.parts[at].share)
        for at in wronged[: (1000 - sum(tenths)) * self.is_timed]:
            tenths[at] += 1
        return tenths

    def percent(self, parts: Iterable[int]) -> str:
        """Of the parts at these positions together."""
        parts = list(parts)
        tenths = sum(self.tenths[at] for at in parts)
        if tenths == 1000 and any(self.parts[at].share for at in set(range(len(self.parts))).difference(parts)):
            return ">99.9%"
        if tenths:
            return f"{tenths / 10:g}%"
        return "<0.1%" if any(self.parts[at].share for at in parts) else "untimed" if parts else "0%"

    def having(self, *states: State) -> list[int]:
        return [at for at, part in enumerate(self.parts) if part.state in states]

    def reasons(self, *states: State) -> list[list[int]]:
        """The parts in these states, grouped by kernel and reason, the largest group first."""
        groups: dict[tuple[str, str], list[int]] = {}
        shares: Counter[tuple[str, str]] = Counter()
        for at in self.having(*states):
            groups.setdefault(key := (self.parts[at].kernel, self.parts[at].reason), []).append(at)
            shares[key] += self.tenths[at]
        return [groups[key] for key, _ in shares.most_common()]

    def why(self, group: list[int]) -> str:
        part, percent = self.parts[group[0]], self.percent(group)
        return f"{percent} in {part.kernel}: {part.reason}".removeprefix("untimed in ")

    def expectation(self, program: str) -> Iterator[str]:
        """For a program that was recorded."""
        if not (changed := self.having("changed")):
            yield f"{program}: no gain is expected, as `run` would change none of its launches."
        elif self.is_timed:
            what = "a faster size or variant" if any(part.variants for part in self.parts) else "a faster size"
            share = self.percent(changed)
            yield f"{program}: expected gain in device time {self.speedup:.2f}x; {share} of it gets {what}."
        else:
            yield f"{program}: {len(changed)} of its launches get a faster size, but their shares could not be timed."
        groups = self.reasons("kept", "waiting", "left")
        yield from (f"  left alone: {self.why(group)}" for group in groups[:_MOST_REASONS])
        if rest := [at for group in groups[_MOST_REASONS:] for at in group]:
            yield f"  left alone: {self.percent(rest)} in {len(rest)} more, which `lwstune report` lists"
        if part := next((part for part in self.parts if part.cure), None):
            yield f"  {part.kernel}: {part.cure}"
