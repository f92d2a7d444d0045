"""What is asked of a tuning run, what one workload needs, and what came of it."""

import time
from dataclasses import dataclass, field
from math import inf
from typing import Literal

from lwstune.errors import InputError
from lwstune.measure.runner import DEFAULT_TIMEOUT_S
from lwstune.search.modes import ModeName
from lwstune.tuning.many_shapes import ManyShapes
from lwstune.workload.config import Config
from lwstune.workload.device import DeviceId
from lwstune.workload.key import Size
from lwstune.workload.problem import Workload
from lwstune.workload.results import Candidate, Failure, Tuning

OUT_OF_TIME = "the total budget was spent; run again to go on"


@dataclass(frozen=True)
class Options:
    mode: ModeName = "normal"
    budget: float | None = None  # seconds of searching for each workload
    timeout: float = DEFAULT_TIMEOUT_S  # seconds for each launch
    force: bool = False
    cold_cache: bool = False
    total_budget: float | None = None  # seconds for the whole run
    started: float = field(default_factory=time.monotonic)  # when the total budget began to run
    unchangeable_too: bool = False  # also tune recorded launches that `run` will leave alone
    specialize: bool = False  # also search for a variant of the kernel
    trust_learned: bool = False  # a size that `run` has learned needs no search

    @property
    def build_timeout(self) -> float:
        """Seconds for the build of a config other than the default."""
        return max(4 * self.timeout, 10.0)

    def __post_init__(self) -> None:
        for name, seconds in (("budget", self.budget), ("timeout", self.timeout), ("total_budget", self.total_budget)):
            if seconds is not None and not 0 < seconds < inf:
                raise InputError(f"{name}: must be a number of seconds above 0, not {seconds}")


@dataclass(frozen=True)
class Job:
    """All that measuring needs, so that it can happen on another machine than the database's."""

    workload: Workload
    options: Options  # their total budget is what is left of it
    stored: tuple[Config, ...] = ()
    imported: tuple[Size, ...] = ()
    neighbours: tuple[tuple[Size, Size], ...] = ()
    many_shapes: ManyShapes | None = None
    plain: Tuning | None = None  # a stored search of the sizes that needs no repeating, only a variant
    resumed: tuple[Candidate, ...] = ()  # measured by an earlier search of its builds


@dataclass(frozen=True)
class Outcome:
    workload: Workload
    device: DeviceId
    status: Literal["tuned", "cached", "skipped", "failed"]
    served: Tuning | None = None  # what lookups get from now on; without candidates
    sizes_measured: int = 0
    rejected: tuple[tuple[Config, Failure], ...] = ()
    note: str = ""

    @property
    def out_of_time(self) -> bool:
        return self.note == OUT_OF_TIME
