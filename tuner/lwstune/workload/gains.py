"""What stored tunings gain for the program that they were recorded from."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from lwstune.workload.problem import Workload
from lwstune.workload.results import StoredVariant, Tuning

UNNAMED_PROGRAM = "The recorded program"


class Gain(NamedTuple):
    """What `run` should do to one recorded program's device time. Shares are from 0 to 1."""

    program: str
    speedup: float
    faster_share: float  # of its device time, in launches that get another size
    unchanged: dict[str, float]  # the share of the other tuned launches, by reason
    has_variants: bool = False

    def __str__(self) -> str:
        if not self.faster_share:
            return f"{self.program}: no gain is expected, as `run` would change none of these launches."
        change = "size or, once it has repaid its build, a variant" if self.has_variants else "size"
        return (
            f"{self.program}: expected gain in device time {self.speedup:.2f}x, weighted by share; "
            f"launches with {self.faster_share:.0%} of that time get a faster {change}."
        )


def run_may_change(launch: Workload | Tuning, group_blind: bool) -> bool:
    return launch.default_size is None or group_blind or launch.override


def expected_gains(tunings: Iterable[Tuning]) -> list[Gain]:
    """For each recorded program among one device's served tunings. Time that was not tuned counts as unchanged."""
    by_program = defaultdict(list)
    for tuning in tunings:
        if tuning.share is not None:
            by_program[tuning.program or UNNAMED_PROGRAM].append(tuning)
    return [_gain(program, launches) for program, launches in by_program.items()]


def _gain(program: str, tunings: list[Tuning]) -> Gain:
    whole = max(1.0, sum(tuning.share or 0 for tuning in tunings))  # more, if it was recorded on several inputs
    faster = saved = 0.0
    unchanged: dict[str, float] = defaultdict(float)
    for tuning in tunings:
        share = (tuning.share or 0) / whole
        if reason := _why_unchanged(tuning):
            unchanged[reason] += share
        else:
            faster += share
            variant_gain = variant.gain if (variant := _served_variant(tuning)) else 1
            saved += share - share / (tuning.speedup * variant_gain)
    return Gain(program, 1 / max(1 - saved, 1e-9), faster, dict(unchanged), any(map(_served_variant, tunings)))


def _served_variant(tuning: Tuning) -> StoredVariant | None:
    return None if tuning.specialized is None or tuning.specialized.kernel_only else tuning.specialized.winner


def _why_unchanged(tuning: Tuning) -> str:
    if not run_may_change(tuning, bool(tuning.group_blind)):
        return f"{tuning.kernel} passes its own size and is not group-blind: {tuning.group_reason}"
    if _served_variant(tuning):
        return ""
    if tuning.kept_because:
        return f"{tuning.kernel}: {tuning.kept_because}"
    if tuning.kept_default and tuning.stored_variant:
        return f"{tuning.kernel} has a variant that `run` cannot serve"
    return "nothing beat today's size" if tuning.kept_default else ""
