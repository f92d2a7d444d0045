"""The checks that a warrant asks of a search, and what a row keeps of them."""

from dataclasses import astuple
from math import prod
from typing import Any

from lwstune.measure.protocol import Trial
from lwstune.measure.runner import WorkloadRunner
from lwstune.runtime.warrant import Situation, proof_covers, why_may_race
from lwstune.source.facts import Analysis
from lwstune.workload import sizes
from lwstune.workload.arguments import Scalar
from lwstune.workload.config import Config
from lwstune.workload.key import Size, Values
from lwstune.workload.problem import Workload, stands_alone
from lwstune.workload.results import Failure


def why_orders_are_checked(workload: Workload, analysis: Analysis) -> str:
    """Where a proven kernel may race in this launch. Empty if it cannot, or if no proof is relied on."""
    if workload.built_in or workload.beyond_proof or not analysis.group_blind:
        return ""
    return why_may_race(workload.launch, Situation(analysis, workload.sharing, workload.values))


def failures_in_other_orders(workload: Workload, runner: WorkloadRunner) -> dict[Config, Failure]:
    """Of the size that is longest along each axis, and the smallest one."""
    limits = sizes.safe_limits(runner.limits["subject"], runner.analysis.private_bytes)
    legal = sizes.candidates(workload.global_size, workload.guarded, limits)
    legal = [size for size in legal if not workload.why_illegal(Config(size), limits)] or [()]
    longest = [max(legal, key=lambda size: (size[axis:][:1], -prod(size))) for axis in range(len(workload.global_size))]
    configs = dict.fromkeys(Config(size) for size in (*longest, min(legal, key=prod)) if size)
    verdicts = {each: runner.verify(Trial("subject", each)) for each in configs if each != runner.default.config}
    return {config: failure for config, failure in verdicts.items() if failure}


def _checked_values(workload: Workload, analyses: list[Analysis]) -> tuple[Values, ...]:
    """As in the output check, the nth other values of all scalars go together."""
    scalars = {
        position: arg
        for position, arg in enumerate(workload.args)
        if isinstance(arg, Scalar) and (not arg.keyed or arg.open_lanes)
        if any(each.deciding is None or position in each.deciding for each in analyses)
    }
    if not scalars:
        return ()
    turns = [workload.values, *(each.values for each in workload.at_other_values())]
    return tuple(dict.fromkeys(tuple((position, turn[position].hex()) for position in scalars) for turn in turns))


def warrant_fields(workload: Workload, default: Analysis, winner: Analysis, size: Size | None) -> dict[str, Any]:
    """The analyses are of the two builds, and `size` is the winner's."""
    fields = {"group_blind": winner.group_blind, "group_reason": winner.reason}
    if workload.built_in:
        return fields | {"warrant": "proven"}
    alone = stands_alone(workload.comparison, workload.space)
    if proof_covers(winner, alone, workload.guarded, workload.global_size, size):
        checked = _checked_values(workload, [winner]) if why_orders_are_checked(workload, winner) else ()
        return fields | {"warrant": "proven", "macros": tuple(map(astuple, winner.premises)), "checked": checked}
    if workload.is_declared or winner.group_blind:  # a recording has no parameters or promises but those written in
        return fields | {"warrant": "declared", "checked": _checked_values(workload, [default, winner])}
    return fields
