"""What stored tunings gain for the program that they were recorded from."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lwstune.workload.results import StoredVariant, Tuning

UNNAMED_PROGRAM = "The recorded program"


class Skipped(NamedTuple):
    """A recorded launch that was not tuned, as `run` may not change it."""

    program: str
    share: float
    reason: str


class Gain(NamedTuple):
    """What `run` should do to one recorded program's device time. Shares are from 0 to 1."""

    program: str
    speedup: float  # once every variant is built
    sizes_speedup: float  # in a run too short to build any
    faster_share: float  # of its device time, in launches that get another size
    unchanged: dict[str, float]  # the share of the other tuned launches, by reason
    has_variants: bool = False

    def __str__(self) -> str:
        if not self.faster_share:
            return f"{self.program}: no gain is expected, as `run` would change none of these launches."
        later = f", and {self.speedup:.2f}x in a run long enough to repay the variants' builds" * self.has_variants
        return (
            f"{self.program}: expected gain in device time {self.sizes_speedup:.2f}x, weighted by share{later}; "
            f"launches with {self.faster_share:.0%} of that time get a faster size{' or variant' * self.has_variants}."
        )


def why_size_stays(kernel: str, group_reason: str) -> str:
    return f"{kernel} is not group-blind: {group_reason}"


def expected_gains(tunings: Iterable[Tuning], skipped: Sequence[Skipped] = ()) -> list[Gain]:
    """For each recorded program among one device's served tunings. Time that was not tuned counts as unchanged."""
    by_program = defaultdict(list)
    for tuning in tunings:
        if tuning.share is not None:
            by_program[tuning.program or UNNAMED_PROGRAM].append(tuning)
    return [
        _gain(program, launches, [each for each in skipped if (each.program or UNNAMED_PROGRAM) == program])
        for program, launches in by_program.items()
    ]


def _gain(program: str, tunings: list[Tuning], skipped: list[Skipped]) -> Gain:
    shares = [*(tuning.share or 0 for tuning in tunings), *(each.share for each in skipped)]
    whole = max(1.0, sum(shares))  # more, if it was recorded on several inputs
    faster = saved = saved_by_sizes = 0.0
    unchanged: dict[str, float] = defaultdict(float)
    for each in skipped:
        unchanged[each.reason] += each.share / whole
    for tuning in tunings:
        share = (tuning.share or 0) / whole
        if reason := _why_unchanged(tuning):
            unchanged[reason] += share
        else:
            faster += share
            variant_gain = variant.gain if (variant := _served_variant(tuning)) else 1
            saved += share - share / (tuning.speedup * variant_gain)
            saved_by_sizes += share - share / tuning.speedup
    speedup, sizes_speedup = (1 / max(1 - part, 1e-9) for part in (saved, saved_by_sizes))
    return Gain(program, speedup, sizes_speedup, faster, dict(unchanged), any(map(_served_variant, tunings)))


def _served_variant(tuning: Tuning) -> StoredVariant | None:
    return None if tuning.specialized is None or tuning.specialized.kernel_only else tuning.specialized.winner


def _why_unchanged(tuning: Tuning) -> str:
    if not (tuning.group_blind or tuning.override):
        return why_size_stays(tuning.kernel, tuning.group_reason)
    if _served_variant(tuning):
        return ""
    if tuning.kept_because:
        return f"{tuning.kernel}: {tuning.kept_because}"
    if tuning.kept_default and tuning.stored_variant:
        return f"{tuning.kernel} has a variant that `run` cannot serve"
    return "nothing beat today's size" if tuning.kept_default else ""
