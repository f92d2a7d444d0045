"""Measuring one Job on one device. It needs no database."""

import heapq
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from math import inf
from statistics import median

from lwstune.errors import CannotRun, InputError, LwstuneError
from lwstune.measure.devices import DeviceInfo
from lwstune.measure.protocol import TODAY, Trial
from lwstune.measure.runner import ClockChanged, WorkloadRunner
from lwstune.measure.session import ChildLost, DeviceSession
from lwstune.search.ledger import Choice
from lwstune.search.modes import effort, mode_for
from lwstune.search.search import Problem, search
from lwstune.tuning.jobs import Job
from lwstune.workload import sizes
from lwstune.workload.arguments import Local
from lwstune.workload.key import Size
from lwstune.workload.problem import Workload
from lwstune.workload.results import TIMESTAMP_FORMAT, Failure, Tuning, workload_fields

_SEED_POOL = 300  # the likeliest sizes, among which a similar launch's winner is fitted

_REMEMBERED_PROGRAMS = 256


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


def check_signatures(session: DeviceSession, workloads: Sequence[Workload]) -> None:
    """Refuse users' mismatched arguments before anything is measured. A failed build waits for its turn."""
    for workload in workloads:
        try:
            if not workload.built_in:
                session.call("validate", workload)
        except InputError as error:
            raise InputError(f"{workload.label}: {error}") from None
        except CannotRun:
            raise
        except (LwstuneError, ChildLost):
            continue


class _Today:
    """A WorkloadRunner as the search sees it."""

    def __init__(self, runner: WorkloadRunner, deadline: float) -> None:
        self._runner, self._deadline = runner, deadline

    def time(self, sizes: Sequence[Choice], seconds: float) -> list[int | Failure]:
        # The search sets no limit on the one sample that it cannot do without: the default's first.
        self._runner.deadline = inf if seconds == inf else self._deadline
        try:
            return self._runner.time([Trial(TODAY, size) for size in sizes], seconds)
        finally:
            self._runner.deadline = self._deadline

    def verify(self, size: Choice) -> Failure | None:
        return self._runner.verify(Trial(TODAY, size))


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


def measure(session: DeviceSession, device: DeviceInfo, job: Job, upcoming: Sequence[Workload] = ()) -> Tuning:
    """Search on the session's device. The caller holds the device's lock."""
    workload, options = job.workload, job.options
    session.build_ahead([workload, *upcoming])
    runner = WorkloadRunner(session, workload, options.timeout, options.cold_cache)
    if problem := runner.unexpected():
        raise LwstuneError(f"at its default size, {problem}")
    program = workload.launch.code, workload.options
    compiled = session.launched.pop(program, set())
    session.launched = dict(list(session.launched.items())[-_REMEMBERED_PROGRAMS:]) | {program: compiled}
    deadline = time.monotonic() + (options.budget or inf)
    while True:
        with suppress(ClockChanged):
            task = _problem(job, runner.limits[TODAY], compiled)
            mode = mode_for(options.mode, workload.global_size)
            result = search(task, _Today(runner, deadline), mode, max(deadline - time.monotonic(), 0))
            break
    compiled.update(candidate.local_size for candidate in result.candidates if candidate.local_size)
    yardstick: list[int] = []
    with suppress(ClockChanged):
        if time.monotonic() < deadline:
            yardstick = [ns for ns in runner.time([runner.yardstick()] * 8)[1:] if isinstance(ns, int)]
    return Tuning(
        **workload_fields(workload),
        **device.id._asdict(),
        local_size=result.local_size,
        time_ns=result.time_ns,
        default_time_ns=result.default_time_ns,
        mode=options.mode,
        effort=effort(options.mode, len(result.candidates) - 1, result.cut_short),
        tuned_at=datetime.now(UTC).strftime(TIMESTAMP_FORMAT),
        yardstick_ns=round(median(yardstick)) if yardstick else None,
        cut_short=result.cut_short,
        budget_s=options.budget and float(options.budget),
        timer="wall" if runner.wall_clock else "events",
        cache="cold" if options.cold_cache else "warm",
        candidates=result.candidates,
    )


def attempt(session: DeviceSession, device: DeviceInfo, job: Job, upcoming: Sequence[Workload] = ()) -> Tuning | str:
    """A tuning, or why this workload has none. A device that cannot run anything still raises."""
    try:
        return measure(session, device, job, upcoming)
    except CannotRun:
        raise
    except (LwstuneError, ChildLost) as error:
        return str(error)
