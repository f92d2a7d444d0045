"""A recorded kernel with many shapes, on a driver that compiles it for each local size.

No one shape of it runs long enough to repay a compile of its own. So they must all make do with one other size.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lwstune.runtime.reader import Neighbour
from lwstune.workload.config import Config
from lwstune.workload.key import Size
from lwstune.workload.problem import Workload
from lwstune.workload.sizes import divides

_FEW_SHAPES = 3
_SMALL_SHARE = 0.1
_LEAST_SHARE = 0.02  # in the launches that a size suits, for it to be worth a compile


class ManyShapes(NamedTuple):
    shares: dict[Size, float]  # of the program's device time, by global size
    in_use: frozenset[Size]  # the sizes that other shapes were given

    def allows(self, config: Config) -> bool:
        """The driver's choice differs from shape to shape, and so costs as many compiles."""
        if (size := config.local_size) is None:
            return False
        if self.in_use:
            return size in self.in_use
        suited = sum(share for shape, share in self.shares.items() if len(shape) == len(size) and divides(size, shape))
        return suited > max(sum(self.shares.values()) / 2, _LEAST_SHARE)


def many_shapes(workload: Workload, suite: Sequence[Workload], tuned: Iterable[Neighbour]) -> ManyShapes | None:
    """None if it may have a size of its own. Without one from its program, every shape costs a compile anyway."""
    if workload.default_size is None or workload.space or (workload.share or 1) >= _SMALL_SHARE:
        return None
    shares: defaultdict[Size, float] = defaultdict(float)
    build = workload.kernel, workload.options, workload.launch.code
    for other in suite:
        if (other.kernel, other.options, other.launch.code) == build:
            shares[other.global_size] += other.share or 0
    if len(shares) <= _FEW_SHAPES:
        return None
    changed = (each for each in tuned if each.options == workload.options and not each.keeps_default)
    in_use = frozenset(each.local_size for each in changed if each.local_size and each.global_size in shares)
    return ManyShapes(dict(shares), in_use)
