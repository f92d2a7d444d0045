"""Deciding what needs measuring, and storing the result."""

from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING, Literal

from lwstune.errors import InputError
from lwstune.measure.runner import DEFAULT_TIMEOUT_S
from lwstune.runtime import matching
from lwstune.search.modes import MODES, ModeName
from lwstune.workload import sizes
from lwstune.workload.device import DeviceId
from lwstune.workload.key import Size
from lwstune.workload.problem import Workload
from lwstune.workload.results import Failure, Source, Tuning

if TYPE_CHECKING:
    from lwstune.store.database import Store


@dataclass(frozen=True)
class Options:
    mode: ModeName = "normal"
    budget: float | None = None  # seconds of searching for each workload
    timeout: float = DEFAULT_TIMEOUT_S  # seconds for each launch
    force: bool = False
    cold_cache: bool = False

    def __post_init__(self) -> None:
        for name, seconds in (("budget", self.budget), ("timeout", self.timeout)):
            if seconds is not None and not 0 < seconds < inf:
                raise InputError(f"{name}: must be a number of seconds above 0, not {seconds}")


@dataclass(frozen=True)
class Job:
    """All that measuring needs, so that it can happen on another machine than the database's."""

    workload: Workload
    options: Options
    stored: tuple[Size | None, ...] = ()
    imported: tuple[Size, ...] = ()
    neighbours: tuple[tuple[Size, Size], ...] = ()


@dataclass(frozen=True)
class Outcome:
    workload: Workload
    device: DeviceId
    status: Literal["tuned", "cached", "failed"]
    served: Tuning | None = None  # what lookups get from now on; without candidates
    sizes_measured: int = 0
    rejected: tuple[tuple[Size | None, Failure], ...] = ()
    note: str = ""


def _stored(store: "Store", device: DeviceId, workload: Workload) -> list[Tuning]:
    """This launch's tunings on any driver and code, the one that is served for today's first."""
    today = workload.launch
    found = store.tunings(config_id=workload.config_id, device=device)
    same = [tuning for tuning in found if tuning.launch._replace(code=today.code) == today]
    return sorted(same, key=lambda t: (t.code == today.code, t.driver == device.driver, t.rank), reverse=True)


def cached(store: "Store", device: DeviceId, workload: Workload, options: Options) -> Outcome | None:
    """The stored answer, if measuring again as `options` ask would add nothing."""
    current = [
        t for t in _stored(store, device, workload) if (t.code, t.driver) == (workload.launch.code, device.driver)
    ]
    wanted = MODES[options.mode].effort
    for tuning in [] if options.force else current:
        as_patient = MODES[tuning.mode].effort >= wanted and (tuning.budget_s or inf) >= (options.budget or inf)
        if (tuning.cache == "cold") == options.cold_cache and (tuning.effort >= wanted or as_patient):
            return Outcome(workload, device, "cached", current[0])
    return None


def plan_job(store: "Store", device: DeviceId, workload: Workload, options: Options) -> Job:
    stored = tuple(tuning.local_size for tuning in _stored(store, device, workload)[:1])
    with store.reading() as db:
        imported = matching.imported_sizes(db, workload.config_id, None)
        neighbours = matching.neighbours(db, device, workload.launch)
    return Job(workload, options, stored, tuple(imported[:3]), tuple(neighbours))


def record(store: "Store", device: DeviceId, workload: Workload, result: Tuning | str) -> Outcome:
    """Store a result, in one transaction."""
    if isinstance(result, str):
        return Outcome(workload, device, "failed", note=result)
    store.merge([Source(result.code, workload.source), result])
    served = _stored(store, device, workload)[0]
    note = ""
    if served.uid != result.uid:
        note = (
            f"this run chose {sizes.show(result.local_size)}, but the more thorough {served.mode} result stays; "
            f"replace it with --force --mode {served.mode}"
        )
    rejected = tuple((c.local_size, Failure(c.status, c.reason)) for c in result.candidates if c.status != "ok")
    return Outcome(workload, device, "tuned", served, len(result.candidates), rejected, note)
