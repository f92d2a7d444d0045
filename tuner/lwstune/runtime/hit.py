"""The answer to a lookup."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from lwstune.workload.config import Parameters, build_options
from lwstune.workload.key import Size

if TYPE_CHECKING:
    from lwstune.workload.results import Candidate, Tuning


class Hit(NamedTuple):
    """The answer to a lookup. Launch with `global_size` and `local_size` as they stand."""

    status: str  # "exact", "stale", "nearest" or "miss"
    local_size: Size | None = None  # None: let the driver choose
    global_size: Size | None = None
    reason: str = ""
    time_ns: int | None = None
    default_time_ns: int | None = None
    setting: Parameters = ()  # `parameters` as sorted pairs
    row_id: int | None = None  # of its tuning, if the launch may get a variant of that

    @property
    def parameters(self) -> Mapping[str, int | str]:
        """The macros that these sizes are right with. Empty for a kernel that has none."""
        return dict(self.setting)

    @property
    def build_options(self) -> list[str]:
        return list(build_options(self.setting))


class TunedHit(Hit):
    """What `Kernel.tune` returns: a Hit, and what the search behind it found."""

    candidates: "tuple[Candidate, ...]" = ()  # every size tried, each with its samples, status and reason
    rejected: "tuple[Candidate, ...]" = ()
    group_blind = False
    group_reason = ""  # why it is not
    kept_because = ""  # why no other size could be used, if none could

    @classmethod
    def of(cls, hit: Hit, tuning: "Tuning") -> "TunedHit":
        tuned = cls(*hit)
        tuned.candidates, tuned.rejected, tuned.kept_because = tuning.candidates, tuning.rejected, tuning.kept_because
        tuned.group_blind, tuned.group_reason = bool(tuning.group_blind), tuning.group_reason
        return tuned


def miss(reason: str) -> Hit:
    return Hit("miss", reason=reason)
