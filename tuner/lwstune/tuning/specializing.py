"""Searching for a variant of a workload whose best plain size is known."""

import time
from contextlib import suppress
from dataclasses import astuple
from math import inf

from msgspec.structs import replace

from lwstune.errors import CannotRun, LwstuneError
from lwstune.measure.protocol import Trial
from lwstune.measure.runner import SamplesVoid, WorkloadRunner
from lwstune.measure.session import ChildLost, DeviceSession
from lwstune.search.variants import LEAST_GAIN, VariantProblem, VariantResult, search_variants
from lwstune.source.stored_variants import text_for_a_plan
from lwstune.source.variants import Template, constant_positions, make_variant, refusals
from lwstune.tuning.bridge import Bridge
from lwstune.tuning.jobs import Job, Options
from lwstune.tuning.other_values import over_all_values
from lwstune.tuning.round_numbers import why_rounding_is_hidden
from lwstune.workload.config import Config
from lwstune.workload.problem import Workload
from lwstune.workload.recipe import LEVERS, Recipe
from lwstune.workload.results import Failure, Specialized, StoredVariant, Tuning, now_after
from lwstune.workload.sizes import Limits

_SEARCH_SHARE = 0.8  # of the time left, where the winner must also be timed at other values
_OUT_OF_TIME = "the budget ran out before one proved faster; run again, with a larger budget if this repeats"


def with_variant(session: DeviceSession, job: Job, plain: Tuning, spent_s: float) -> Tuning:
    """The sizes have had first call on the budget, so that whoever cannot use a variant loses nothing."""
    workload, deadline = job.workload, time.monotonic() + (job.options.budget or inf) - spent_s
    if reason := _why_no_variant(workload, plain):
        specialized = Specialized(reason=reason)
    elif time.monotonic() >= deadline:
        specialized = Specialized(reason=_OUT_OF_TIME, cut_short=True)
    else:
        specialized = _specialize(session, workload, plain.config, job.options, deadline)
    tuned_at = now_after(plain.tuned_at)
    return replace(plain, specialized=replace(specialized, tolerance=workload.tolerance), tuned_at=tuned_at)


def _why_no_variant(workload: Workload, plain: Tuning) -> str:
    if workload.built_in:
        return "it is one of lwstune's own kernels"
    if workload.space:
        return "it has parameters, restrictions or size expressions"
    if workload.comparison:
        return "its outputs are not compared element by element"
    return "" if plain.group_blind else "it is not group-blind"


def _specialize(
    session: DeviceSession, workload: Workload, plain: Config, options: Options, deadline: float
) -> Specialized:
    """Whatever goes wrong here leaves the plain result as it is."""
    try:
        template = session.template(workload)
        refused = {"restrict": "two arguments share memory"} if workload.sharing else {}
        refused |= refusals(template, workload.launch, exact=not workload.tolerance)
        if len(refused) == len(LEVERS):
            return Specialized(reason=refused["padding"])
        if reason := why_rounding_is_hidden(workload, template.parameters):
            return Specialized(reason=reason)
        runner = WorkloadRunner(session, workload, options.timeout, options.cold_cache)
        runner.why_unverifiable()  # makes the test data, so that no variant's build is charged for them
        constants = constant_positions(template, workload.launch)
        problem = VariantProblem(plain, workload.global_size, workload.guarded, constants, refused)
        others = workload.at_other_values()
        until = time.monotonic() + (_SEARCH_SHARE if others else 1) * (deadline - time.monotonic())
        result: VariantResult
        while True:
            with suppress(SamplesVoid):
                bridge = _Variants(runner, until)
                result = search_variants(problem, bridge, options.mode, until - time.monotonic(), idle=bridge.idle)
                break
        if others and result.winner:
            best = over_all_values(session, others, plain, result.winner, options, deadline)
            # The levers' own gains were measured at one value, and no run would get them.
            result = VariantResult(best, {}, result.candidates, result.cut_short)
            if best.gain < LEAST_GAIN:
                reason = f"the best one is {best.gain:.2f}x as fast once other values of its integers are counted"
                return Specialized(reason=reason, refused=tuple(sorted(refused.items())), cut_short=result.cut_short)
    except TimeoutError:
        return Specialized(reason=_OUT_OF_TIME, cut_short=True)
    except CannotRun:
        raise
    except (LwstuneError, ChildLost) as error:
        return Specialized(reason=f"the search for one failed: {error}", cut_short=True)
    winner = _winner(result, template, workload)
    return Specialized(
        winner=winner,
        kernel_only=winner is not None and not _fits_a_plan(winner, workload),
        reason="" if result.winner else _why_no_winner(result),
        refused=tuple(sorted(refused.items())),
        rejected=tuple(candidate for candidate in result.candidates if candidate.status != "ok"),
        cut_short=result.cut_short,
    )


class _Variants(Bridge):
    """A WorkloadRunner as the search for variants sees it."""

    def build(self, recipe: Recipe) -> Limits | Failure:
        self._runner.deadline = self._deadline
        return self._runner.build_variant(Trial("subject", Config(specialization=recipe.specialization)))


def _winner(result: VariantResult, template: Template, workload: Workload) -> StoredVariant | None:
    if (best := result.winner) is None:
        return None
    recipe = Recipe.read(best.config.specialization)
    return StoredVariant(
        specialization=recipe.specialization,
        local_size=best.config.local_size,
        time_ns=best.time_ns,
        plain_time_ns=best.plain_time_ns,
        build_ns=best.build_ns,
        gains=tuple((lever, round(gain, 3)) for lever, gain in result.gains.items()),
        fingerprint=make_variant(template, workload.launch, recipe).fingerprint,
        address_bits=template.target.address_bits,
        has_double=template.target.has_double,
        macros=tuple(map(astuple, template.target.macros)),
    )


def _fits_a_plan(winner: StoredVariant, workload: Workload) -> bool:
    is_proven = text_for_a_plan(workload.source, workload.launch.code) is not None
    return is_proven and not winner.why_unfit(workload.global_size, guarded=False)


def _why_no_winner(result: VariantResult) -> str:
    if result.cut_short:
        return _OUT_OF_TIME
    if all(candidate.status != "ok" for candidate in result.candidates):
        return "each one that was tried was rejected"
    return "none was faster"
