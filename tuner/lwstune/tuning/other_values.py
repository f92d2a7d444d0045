"""Whether a variant, chosen at one value of the integers that vary, is also right and faster at their others.

One launch often stands for unlike work, such as the three passes of a separable filter.
"""

import random
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from lwstune.errors import CannotRun, LwstuneError
from lwstune.measure.protocol import Trial
from lwstune.measure.runner import SamplesVoid, WorkloadRunner
from lwstune.measure.session import DeviceSession
from lwstune.search.rounds import time_in_rounds
from lwstune.search.variants import Best
from lwstune.source.facts import Parameter
from lwstune.tuning.jobs import Options
from lwstune.workload.arguments import Scalar
from lwstune.workload.config import Config
from lwstune.workload.dtypes import DTYPES
from lwstune.workload.problem import Workload
from lwstune.workload.recipe import LEVERS

_MOST_TURNS, _ROUNDS = 3, 9
_FREE_ROUNDING = {"-cl-fast-relaxed-math", "-cl-unsafe-math-optimizations"}


def refused_for_untried_branches(workload: Workload, parameters: Sequence[Parameter]) -> dict[str, str]:
    """The levers that could change the rounding in a branch which only an unchecked value takes, with the reason.

    A variant is served for any value. Constants let a compiler fold and fuse; with fast math, any change does.
    """
    names = [
        parameter.name
        for arg, parameter in zip(workload.args, parameters, strict=False)
        if isinstance(arg, Scalar) and arg.varies and not DTYPES[arg.dtype].is_float and parameter.use.steers_branch
    ]
    if workload.tolerance or not names:
        return {}
    reason = f"`{names[0]}` varies and may take a branch that no check reaches, where {{}} could change the rounding"
    if flags := sorted(_FREE_ROUNDING.intersection(workload.options)):
        return dict.fromkeys(LEVERS, f"{reason.format(flags[0])}; give a `tolerance`, or build without that option")
    return {"constants": reason.format("constants")}


def at_other_values(workload: Workload) -> list[Workload]:
    """A few, spread evenly. As in the output check, the nth other values of all integers go together."""
    count = max((len(arg.other_values) for arg in workload.args if isinstance(arg, Scalar)), default=0)
    turns = sorted({(count - 1) * step // (_MOST_TURNS - 1) for step in range(_MOST_TURNS)}) if count else []
    return [
        replace(
            workload,
            args=tuple(
                replace(arg, value=arg.other_values[turn % len(arg.other_values)])
                if isinstance(arg, Scalar) and arg.other_values
                else arg
                for arg in workload.args
            ),
        )
        for turn in turns
    ]


def gain_over_all(
    session: DeviceSession, others: Sequence[Workload], plain: Config, best: Best, options: Options, deadline: float
) -> float:
    """If each value is launched equally often. Raises TimeoutError if the deadline comes first."""
    original, variant = trials = Trial("subject", plain), Trial("subject", best.config)
    totals: dict[Trial, float] = {original: best.plain_time_ns, variant: best.time_ns}
    for workload in others:
        try:
            runner = WorkloadRunner(session, workload, options.timeout, options.cold_cache)
            runner.deadline = deadline
            rounds = time_in_rounds(runner.time, trials, 1 + _ROUNDS, random.Random(0))
        except CannotRun:
            raise
        except (LwstuneError, SamplesVoid):  # these values may not go with the recorded buffers
            continue
        if rounds.failures:
            continue
        for trial in trials:
            times = rounds.series.get(trial, [])[1:]  # the first may include a compile
            if len(times) < _ROUNDS:
                raise TimeoutError
            totals[trial] += median(times)
    return totals[original] / totals[variant]
