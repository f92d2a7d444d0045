"""Tuning on one device of this machine."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import islice, takewhile
from typing import TYPE_CHECKING

from lwstune.measure.devices import DeviceInfo
from lwstune.measure.lock import Notify, exclusive
from lwstune.measure.session import LOOK_AHEAD, DeviceSession
from lwstune.tuning.explorer import warm_builders
from lwstune.tuning.jobs import Job, Options, Outcome
from lwstune.tuning.measuring import attempt, check_fit, check_signatures
from lwstune.tuning.suite_run import SuiteRun
from lwstune.workload.problem import Workload

if TYPE_CHECKING:
    from lwstune.store.database import Store

_SEARCH_SHARE = 0.8  # of a total budget, that checking arguments ahead must leave


def tune(
    session: DeviceSession,
    device: DeviceInfo,
    store: "Store",
    workloads: Sequence[Workload],
    options: Options,
    notify: Notify,
) -> Iterator[Outcome]:
    """An outcome for each workload, stored before it is yielded. Under a total budget the largest share goes first."""
    check_fit(workloads, device)
    session.use(device)
    run = SuiteRun(store, device.id, workloads, options, session.analyse)
    pending = run.pending.values()  # it shrinks with each step
    with ExitStack() as stack:
        first, builders = next(iter(pending), None), None
        if first:
            run.deadline += stack.enter_context(exclusive(device, notify))  # a wait costs none of the budget
            if builders := warm_builders(session, device, first, options.build_timeout):
                stack.callback(builders.close)
        # A recorded launch has run, so its arguments fit. Those that there is no time for are checked in their turn.
        written, reserve = [each for each in pending if each.share is None], _SEARCH_SHARE * run.seconds_left
        check_signatures(session, takewhile(lambda _: run.seconds_left >= reserve, written))
        for workload in run.order:
            # Asked again: the tuner that we waited for, or an earlier entry, may have done it.
            step = run.next_step(workload)
            if isinstance(step, Job):
                keep, warm = partial(run.keep, workload), builders if workload is first else None
                step = run.record(workload, attempt(session, device, step, [*islice(pending, LOOK_AHEAD)], keep, warm))
            yield step
