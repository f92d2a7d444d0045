"""What a variant, chosen at one value of the integers that vary, gains over all their values.

One launch often stands for unlike work, such as the three passes of a separable filter.
"""

import random
from collections.abc import Sequence
from statistics import fmean, median

from lwstune.errors import CannotRun, LwstuneError
from lwstune.measure.protocol import Trial
from lwstune.measure.runner import SamplesVoid, WorkloadRunner
from lwstune.measure.session import DeviceSession
from lwstune.search.rounds import time_in_rounds
from lwstune.search.variants import Best
from lwstune.tuning.jobs import Options
from lwstune.workload.config import Config
from lwstune.workload.problem import Workload

_ROUNDS, _LEAST_ROUNDS = 27, 3  # over all values, and at each


def over_all_values(
    session: DeviceSession, others: Sequence[Workload], plain: Config, best: Best, options: Options, deadline: float
) -> Best:
    """With its mean times, as if each value were launched equally often. Raises TimeoutError at the deadline."""
    original, variant = trials = Trial("subject", plain), Trial("subject", best.config)
    medians: dict[Trial, list[float]] = {original: [best.plain_time_ns], variant: [best.time_ns]}
    count = max(_ROUNDS // len(others), _LEAST_ROUNDS)
    for workload in others:
        try:
            runner = WorkloadRunner(session, workload, options.timeout, options.cold_cache)
            runner.deadline = deadline
            rounds = time_in_rounds(runner.time, trials, 1 + count, random.Random(0))
        except CannotRun:
            raise
        except (LwstuneError, SamplesVoid):  # these values may not go with the recorded buffers
            continue
        if original in rounds.failures:
            continue
        if failure := rounds.failures.get(variant):
            raise LwstuneError(f"at other values of the integers that vary, the best one failed: {failure.reason}")
        for trial in trials:
            times = rounds.series.get(trial, [])[1:]  # the first may include a compile
            if len(times) < count:
                raise TimeoutError
            medians[trial].append(median(times))
    return best._replace(time_ns=round(fmean(medians[variant])), plain_time_ns=round(fmean(medians[original])))
