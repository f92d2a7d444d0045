"""Measuring one Job on one device. It needs no database."""

import heapq
import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache, partial
from math import inf
from statistics import median

from lwstune.errors import CannotRun, InputError, LwstuneError
from lwstune.measure.build_pool import BuildPool
from lwstune.measure.devices import DeviceInfo
from lwstune.measure.launch import concrete_launch, default_config
from lwstune.measure.protocol import YARDSTICK, Trial
from lwstune.measure.runner import ClockChanged, SamplesVoid, WorkloadRunner
from lwstune.measure.session import ChildLost, DeviceSession
from lwstune.search.exploration import Exploration
from lwstune.search.modes import effort, mode_for
from lwstune.search.search import Problem, Result, search
from lwstune.tuning.bridge import Bridge
from lwstune.tuning.evidence import failures_in_other_orders, warrant_fields, why_orders_are_checked
from lwstune.tuning.explorer import Explorer, Keep, configs_of, stored_in_space
from lwstune.tuning.jobs import OUT_OF_TIME, Job
from lwstune.tuning.many_shapes import ManyShapes
from lwstune.tuning.parameter_builds import config_misfit, legal_configs
from lwstune.tuning.specializing import with_variant
from lwstune.tuning.splits import SplitSearch
from lwstune.workload import fitting, sizes
from lwstune.workload.arguments import Local
from lwstune.workload.config import Config
from lwstune.workload.key import Size
from lwstune.workload.problem import Workload, stands_alone
from lwstune.workload.results import Candidate, Failure, Tuning, now_after, workload_fields

_SEED_POOL = 300  # the likeliest sizes, among which a similar launch's winner is fitted


def check_fit(workloads: Iterable[Workload], device: DeviceInfo) -> None:
    for workload in (workload for workload in workloads if workload.memories):
        largest = max(workload.memories, key=lambda memory: memory.nbytes)
        total = sum(memory.nbytes for memory in workload.memories)
        if largest.nbytes + 4096 > device.max_mem_alloc_size or total > device.global_mem_size:
            raise InputError(
                f"{workload.label}: shape: {list(largest.shape)} of {largest.dtype} takes {largest.nbytes / 2**20:.0f} "
                f"MiB, and all tensors {total / 2**20:.0f} MiB; {device.name} holds {device.max_mem_alloc_size >> 20} "
                f"MiB in one buffer and {device.global_mem_size >> 20} MiB in all. Use a smaller shape"
            )


def check_signatures(session: DeviceSession, workloads: Iterable[Workload]) -> None:
    """Refuse users' mismatched arguments before anything is measured. A failed build waits for its turn."""
    for workload in workloads:
        try:
            if not workload.built_in:
                session.check_signature(workload)
        except InputError as error:
            raise InputError(f"{workload.label}: {error}") from None
        except CannotRun:
            raise
        except (LwstuneError, ChildLost):
            continue


def _problem(job: Job, limits: sizes.Limits, compiled: set[Config]) -> Problem:
    workload = job.workload
    default = default_config(workload, limits)
    if workload.space:
        drivers_choice = [] if workload.why_illegal(default.build, limits) else [default.build]
        misfit_in_space = config_misfit(workload, limits)
        return Problem(
            legal_configs(workload, default.build, limits),
            misfit_in_space,
            default,
            stored_in_space(job, limits),
            drivers_choice,
        )
    extent, guarded = workload.global_size, workload.guarded
    dense = job.options.mode == "exhaustive" and not limits.is_cpu
    pool = sizes.candidates(extent, guarded, limits, dense)
    misfit = cache(fitting.search_order(extent, limits).__call__)
    plausible = heapq.nsmallest(_SEED_POOL, pool, key=misfit)
    seeds: list[Size | None] = [size[: len(extent)] for size in job.imported]
    for size, its_extent in job.neighbours[:2]:
        if Config(size) in compiled and fitting.idle_share(size, extent, limits) < 0.1:
            seeds.append(size)
        else:
            seeds.append(fitting.best_fit(plausible, [fitting.resemble(size, its_extent, extent, limits)]))
    if not any(isinstance(arg, Local) and arg.per_item for arg in workload.args):
        seeds.insert(0, None)  # where the program has a size of its own, the driver's choice competes too

    def legal(choices: Sequence[Size | None]) -> list[Config]:
        return [Config(size) for size in choices if not sizes.why_illegal(size, extent, guarded, limits)]

    return Problem(
        configs=[Config(size) for size in pool],
        misfit=lambda config: misfit(config.local_size),
        default=default,
        stored=[config for config in job.stored if not workload.why_illegal(config, limits)],
        seeds=legal(seeds),
        compiled=list(compiled),
    )


def _stored_failures(job: Job, runner: WorkloadRunner) -> dict[Config, Failure]:
    """Whatever the budget: a stored size that is wrong must be recorded so, or its old row would go on being served."""
    failures = {}
    for config in dict.fromkeys(job.stored):
        if config == runner.default.config:
            continue
        illegal = runner.why_illegal(config)
        if failure := Failure("refused", illegal) if illegal else runner.verify(Trial("subject", config)):
            failures[config] = failure
    return failures


def _shapes_to_suit(job: Job, runner: WorkloadRunner) -> ManyShapes | None:
    return job.many_shapes if runner.limits["subject"].compiles_each_size and job.options.mode != "exhaustive" else None


def _search(
    job: Job, runner: WorkloadRunner, compiled: set[Config], deadline: float, exploration: Exploration | None
) -> Result:
    workload = job.workload
    runner.deadline = inf
    # The runner knows of failures if the search is starting over.
    failed = {trial.config: failure for trial, failure in runner.failures.items() if trial.code == "subject"}
    failed |= _stored_failures(job, runner)
    if may_race := why_orders_are_checked(workload, runner.analysis):
        failed |= {} if _differing(failed.values()) else failures_in_other_orders(workload, runner)
    limits = runner.limits["subject"]
    splits = workload.built_in and SplitSearch(job, limits, runner.limits_of)
    problem = replace(splits.problem(compiled) if splits else _problem(job, limits, compiled), failed=failed)
    if shapes := _shapes_to_suit(job, runner):
        lists = problem.configs, problem.stored, problem.seeds
        configs, stored, seeds = ([*filter(shapes.allows, each)] for each in lists)
        problem = replace(problem, configs=configs, stored=stored, seeds=seeds)
    if runner.why_unverifiable() or (may_race and _differing(failed.values())):
        problem = replace(problem, configs=(), stored=(), seeds=())
    elif exploration:
        problem = replace(problem, exploration=exploration, configs_of=partial(configs_of, workload, runner))
    mode = mode_for(job.options.mode, workload.global_size)
    bridge = Bridge(runner, deadline)
    result = search(problem, bridge, mode, max(deadline - time.monotonic(), 0), idle=bridge.idle)
    if may_race and problem.configs and _differing(runner.failures.values()):
        return _search(job, runner, compiled, deadline, exploration)  # the race is real, so the winner was only lucky
    return result


def _differing(failures: Iterable[Failure | Candidate]) -> bool:
    return any(failure.status in ("wrong_output", "crashed") for failure in failures)


def _yardstick_ns(runner: WorkloadRunner) -> int | None:
    with suppress(ClockChanged, TimeoutError):
        if samples := [ns for ns in runner.time([YARDSTICK] * 8)[1:] if isinstance(ns, int)]:
            return round(median(samples))
    return None


def _tried(workload: Workload, result: Result) -> int:
    """Sizes or, where there are parameters, builds."""
    return len({c.config.build if workload.default_parameters else c.config for c in result.candidates}) - 1


def _size_sensitive(workload: Workload, runner: WorkloadRunner, result: Result) -> bool:
    """Whether no size may be guessed for another shape of this code."""
    # No guess is made from a space, and a setting that fails says nothing of the sizes.
    return not workload.space and (runner.died_unexplained or any(c.status != "ok" for c in result.candidates))


def _kept_because(job: Job, runner: WorkloadRunner, result: Result) -> str:
    workload = job.workload
    if runner.limits["subject"].required and not workload.default_parameters:
        return "the kernel requires its size"
    if reason := runner.why_unverifiable():
        if workload.beyond_proof:
            return f"the default stays, since a wrong output could go unnoticed: {reason}"
        return f"the kernel may depend on its work-group, and a wrong size could go unnoticed: {reason}"
    if (race := why_orders_are_checked(workload, runner.analysis)) and _differing(result.candidates):
        return f"its output changes with its local size, through a data race or the like ({race})"
    if len(result.candidates) == 1 and not result.cut_short:
        if _shapes_to_suit(job, runner):
            return "it is one of many shapes, and a size of its own would cost a compile that it cannot repay"
        return "its space holds nothing else" if workload.space else "no other size is legal for this global size"
    return ""


def measure(
    session: DeviceSession,
    device: DeviceInfo,
    job: Job,
    upcoming: Sequence[Workload] = (),
    keep: Keep = lambda _: None,
    builders: BuildPool | None = None,
) -> Tuning:
    """Search on the session's device. The caller holds the device's lock.

    `keep` gets the results of each build. `builders` were started ahead for this workload.
    Raises TimeoutError if the total budget ends before today's size has been timed.
    """
    workload, options = job.workload, job.options
    end = time.monotonic() + (options.total_budget or inf)
    with closing(Explorer(session, device, job, keep, builders)) as explorer, session.until(end):
        session.build_ahead([workload, *upcoming])
        exploration = explorer.start()
        runner = explorer.runner = WorkloadRunner(session, workload, options.timeout, options.cold_cache)
        if problem := runner.loaded.unexpected:
            raise LwstuneError(f"at today's size, {problem}")
        runner.why_unverifiable()  # makes the test data, while no other size has run and outside the search's budget
        compiled = session.notes(workload).launched
        deadline = min(time.monotonic() + (options.budget or inf), end)
        while True:
            with suppress(SamplesVoid):
                result = _search(job, runner, compiled, deadline, exploration)
                yardstick_ns = _yardstick_ns(runner) if time.monotonic() < deadline else None
                break
            exploration = explorer.start()
    analysis = session.analyse(workload, result.config.parameters)
    launch_size = concrete_launch(workload, result.config).global_size
    compiled.update(candidate.config for candidate in result.candidates if candidate.local_size)
    is_plain = stands_alone(workload.comparison, workload.space) and not result.config.parameters
    return Tuning(
        **workload_fields(workload),
        **device.id._asdict(),
        **result.config._asdict(),
        launch_size=None if is_plain else launch_size,
        time_ns=result.time_ns,
        default_time_ns=result.default_time_ns,
        mode=options.mode,
        effort=effort(options.mode, _tried(workload, result), result.cut_short),
        tuned_at=now_after(),
        yardstick_ns=yardstick_ns,
        cut_short=result.cut_short,
        budget_s=options.budget and float(options.budget),
        timer="wall" if runner.wall_clock else "events",
        cache="cold" if options.cold_cache else "warm",
        **warrant_fields(workload, runner.analysis, analysis, result.config.local_size),
        reordered=bool(why_orders_are_checked(workload, analysis)) and not _differing(result.candidates),
        size_sensitive=_size_sensitive(workload, runner, result),
        kept_because=_kept_because(job, runner, result),
        candidates=result.candidates,
    )


def attempt(
    session: DeviceSession,
    device: DeviceInfo,
    job: Job,
    upcoming: Sequence[Workload] = (),
    keep: Keep = lambda _: None,
    builders: BuildPool | None = None,
) -> Tuning | str:
    """A tuning, or why this workload has none. A device that cannot run anything still raises."""
    try:
        began = time.monotonic()
        plain = job.plain or measure(session, device, job, upcoming, keep, builders)
        with session.until(began + (job.options.total_budget or inf)):
            return with_variant(session, job, plain, time.monotonic() - began) if job.options.specialize else plain
    except TimeoutError:
        return OUT_OF_TIME
    except CannotRun:
        raise
    except (LwstuneError, ChildLost) as error:
        return str(error)
