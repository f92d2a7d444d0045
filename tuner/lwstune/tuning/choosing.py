"""Which workloads are worth the time."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from lwstune.errors import InputError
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
