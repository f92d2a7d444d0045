"""Which workloads are worth the time, and what tuning them gained for their program."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from lwstune.errors import InputError
from lwstune.tuning.jobs import Outcome
from lwstune.workload.problem import Workload


def narrow(workloads: Sequence[Workload], kernels: Sequence[str] = (), min_share: float = 0.0) -> list[Workload]:
    """`kernels` are glob patterns. `min_share` is from 0 to 1, and spares workloads that were not recorded."""
    for pattern in kernels:
        if not any(fnmatchcase(workload.kernel, pattern) for workload in workloads):
            names = ", ".join(list(dict.fromkeys(workload.kernel for workload in workloads))[:20])
            raise InputError(f"--kernel {pattern}: matches no kernel; there are {names}")
    named = [w for w in workloads if not kernels or any(fnmatchcase(w.kernel, pattern) for pattern in kernels)]
    chosen = [workload for workload in named if workload.share is None or workload.share >= min_share]
    if named and not chosen:
        largest = max(workload.share or 0 for workload in named)
        raise InputError(f"--min-share: leaves nothing, as the largest share is {largest:.1%}; give less")
    return chosen


class Gain(NamedTuple):
    """What `run` should do to one recorded program's device time. Shares are from 0 to 1."""

    program: str
    speedup: float
    faster_share: float  # of its device time, in launches that get another size

    def __str__(self) -> str:
        if not self.faster_share:
            return f"{self.program}: no gain is expected, as `run` would change none of these launches."
        return (
            f"{self.program}: expected gain in device time {self.speedup:.2f}x, weighted by share; "
            f"launches with {self.faster_share:.0%} of that time get a faster size."
        )


def expected_gains(outcomes: Iterable[Outcome]) -> list[Gain]:
    """For each recorded program among one device's outcomes. Time that was not tuned counts as unchanged."""
    improved: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for outcome in outcomes:
        workload, served = outcome.workload, outcome.served
        if workload.share is None:
            continue
        shares = improved[workload.program or "The recorded program"]
        if served and not served.kept_default and run_may_change(workload, bool(served.group_blind)):
            shares.append((workload.share, served.speedup))
    gains = []
    for program, shares in improved.items():
        faster = sum(share for share, _ in shares)
        whole = max(faster, 1.0)
        after = whole - faster + sum(share / speedup for share, speedup in shares)
        gains.append(Gain(program, whole / after, faster / whole))
    return gains


def run_may_change(workload: Workload, group_blind: bool) -> bool:
    return workload.default_size is None or group_blind or workload.override
