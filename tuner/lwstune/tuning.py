"""Tuning workloads: deciding what needs measuring, measuring it, and storing the result."""

import heapq
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from math import inf
from statistics import median
from typing import TYPE_CHECKING, Literal

from lwstune import matching, sizes
from lwstune.errors import CannotRun, InputError, LwstuneError
from lwstune.identity import DeviceId, Size
from lwstune.measure.bench import DEFAULT_TIMEOUT_S, Bench, ClockChanged
from lwstune.measure.devices import DeviceInfo
from lwstune.measure.lock import Notify, exclusive
from lwstune.measure.protocol import TODAY, Trial
from lwstune.measure.session import LOOK_AHEAD, ChildLost, Session
from lwstune.results import TIMESTAMP_FORMAT, Failure, Source, Tuning
from lwstune.search.ledger import Choice
from lwstune.search.modes import MODES, ModeName, effort, mode_for
from lwstune.search.search import Problem, search
from lwstune.workload import Local, Workload

if TYPE_CHECKING:
    from lwstune.store.database import Store

_SEED_POOL = 300  # the likeliest sizes, among which a similar launch's winner is fitted
_REMEMBERED_PROGRAMS = 256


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
    stored: tuple[Choice, ...] = ()
    imported: tuple[Size, ...] = ()
    neighbours: tuple[tuple[Size, Size], ...] = ()


@dataclass(frozen=True)
class Outcome:
    workload: Workload
    device: DeviceId
    status: Literal["tuned", "cached", "failed"]
    served: Tuning | None = None  # what lookups get from now on; without candidates
    sizes_measured: int = 0
    rejected: tuple[tuple[Choice, Failure], ...] = ()
    note: str = ""


def check_fit(workload: Workload, device: DeviceInfo) -> None:
    largest = max(workload.memories, key=lambda memory: memory.nbytes, default=None)
    total = sum(memory.nbytes for memory in workload.memories)
    if largest is not None and (largest.nbytes + 4096 > device.max_mem_alloc_size or total > device.global_mem_size):
        raise InputError(
            f"{workload.label}: shape: {list(largest.shape)} of {largest.dtype} "
            f"takes {largest.nbytes / 2**20:.0f} MiB, "
            f"and all tensors {total / 2**20:.0f} MiB; {device.name} holds {device.max_mem_alloc_size >> 20} MiB in "
            f"one buffer and {device.global_mem_size >> 20} MiB in all. Use a smaller shape"
        )


def check_signatures(session: Session, workloads: Sequence[Workload]) -> None:
    """Refuse users' mismatched arguments before anything is measured. A failed build waits for its turn."""
    for workload in workloads:
        try:
            if not workload.variant:
                session.call("validate", workload)
        except InputError as error:
            raise InputError(f"{workload.label}: {error}") from None
        except CannotRun:
            raise
        except (LwstuneError, ChildLost):
            continue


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


class _Today:
    """A Bench as the search sees it."""

    def __init__(self, bench: Bench, deadline: float) -> None:
        self._bench, self._deadline = bench, deadline

    def time(self, sizes: Sequence[Choice], seconds: float) -> list[int | Failure]:
        # The search sets no limit on the one sample that it cannot do without: the default's first.
        self._bench.deadline = inf if seconds == inf else self._deadline
        try:
            return self._bench.time([Trial(TODAY, size) for size in sizes], seconds)
        finally:
            self._bench.deadline = self._deadline

    def verify(self, size: Choice) -> Failure | None:
        return self._bench.verify(Trial(TODAY, size))


def default_size(workload: Workload, limits: sizes.Limits) -> Choice:
    return workload.default_size or (limits.required and limits.required[: len(workload.global_size)])


def _problem(job: Job, limits: sizes.Limits, compiled: set[Size]) -> Problem:
    workload = job.workload
    extent, guarded = workload.global_size, workload.guarded
    dense = job.options.mode == "exhaustive" and not limits.is_cpu
    pool = sizes.candidates(extent, guarded, limits, dense)
    misfit = cache(sizes.rule(extent, limits, workload.preferred_width))
    plausible = heapq.nsmallest(_SEED_POOL, pool, key=misfit)
    seeds: list[Choice] = [size[: len(extent)] for size in job.imported]
    for model in job.neighbours[:2]:
        ready = model[0] in compiled and sizes.idle_share(model[0], extent, limits) < 0.1
        seeds.append(model[0] if ready else sizes.best_fit(plausible, [sizes.resemble(*model, extent, limits)]))
    if not any(isinstance(arg, Local) and arg.per_item for arg in workload.args):
        seeds.insert(0, None)  # where today's size is the default, the driver's choice competes too

    def legal(choices: Sequence[Choice]) -> list[Choice]:
        return [size for size in choices if not sizes.why_illegal(size, extent, guarded, limits)]

    return Problem(pool, misfit, default_size(workload, limits), legal(job.stored), legal(seeds), sorted(compiled))


def measure(session: Session, device: DeviceInfo, job: Job, upcoming: Sequence[Workload] = ()) -> Tuning:
    """Search on the session's device. The caller holds the device's lock."""
    workload, options = job.workload, job.options
    session.build_ahead([workload, *upcoming])
    bench = Bench(session, workload, options.timeout, options.cold_cache)
    if problem := bench.unexpected():
        raise LwstuneError(f"at its default size, {problem}")
    program = workload.launch.code, workload.options
    compiled = session.launched.pop(program, set())
    session.launched = dict(list(session.launched.items())[-_REMEMBERED_PROGRAMS:]) | {program: compiled}
    deadline = time.monotonic() + (options.budget or inf)
    while True:
        with suppress(ClockChanged):
            task = _problem(job, bench.limits[TODAY], compiled)
            mode = mode_for(options.mode, workload.global_size)
            result = search(task, _Today(bench, deadline), mode, max(deadline - time.monotonic(), 0))
            break
    compiled.update(candidate.local_size for candidate in result.candidates if candidate.local_size)
    yardstick: list[int] = []
    with suppress(ClockChanged):
        if time.monotonic() < deadline:
            yardstick = [ns for ns in bench.time([bench.yardstick()] * 8)[1:] if isinstance(ns, int)]
    return Tuning(
        **workload.launch._asdict(),
        **device.id._asdict(),
        local_size=result.local_size,
        time_ns=result.time_ns,
        default_time_ns=result.default_time_ns,
        mode=options.mode,
        effort=effort(options.mode, len(result.candidates) - 1, result.cut_short),
        tuned_at=datetime.now(UTC).strftime(TIMESTAMP_FORMAT),
        variant=workload.variant,
        acl_geometry=workload.acl_geometry,
        bytes_moved=workload.bytes_moved,
        yardstick_ns=round(median(yardstick)) if yardstick else None,
        cut_short=result.cut_short,
        budget_s=options.budget and float(options.budget),
        timer="wall" if bench.wall_clock else "events",
        cache="cold" if options.cold_cache else "warm",
        candidates=result.candidates,
    )


def attempt(session: Session, device: DeviceInfo, job: Job, upcoming: Sequence[Workload] = ()) -> Tuning | str:
    """A tuning, or why this workload has none. A device that cannot run anything still raises."""
    try:
        return measure(session, device, job, upcoming)
    except CannotRun:
        raise
    except (LwstuneError, ChildLost) as error:
        return str(error)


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


def tune(
    session: Session,
    device: DeviceInfo,
    store: "Store",
    workloads: Sequence[Workload],
    options: Options,
    notify: Notify,
) -> Iterator[Outcome]:
    """An outcome for each workload in order, each stored before it is yielded."""
    for workload in workloads:
        check_fit(workload, device)
    identity = device.id
    pending = [workload for workload in workloads if not cached(store, identity, workload, options)]
    if not pending:
        yield from filter(None, (cached(store, identity, workload, options) for workload in workloads))
        return
    session.use(device)
    with exclusive(device, notify):
        check_signatures(session, pending)
        for workload in workloads:
            if pending and pending[0] is workload:
                del pending[0]
            # Asked again: the tuner that we waited for, or an earlier entry, may have done it.
            if outcome := cached(store, identity, workload, options):
                yield outcome
            else:
                job = plan_job(store, identity, workload, options)
                yield record(store, identity, workload, attempt(session, device, job, pending[:LOOK_AHEAD]))
