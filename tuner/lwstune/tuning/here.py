"""Tuning on one device of this machine."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, nullcontext
from functools import partial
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


def tune(
    session: DeviceSession,
    device: DeviceInfo,
    store: "Store",
    workloads: Sequence[Workload],
    options: Options,
    notify: Notify,
) -> Iterator[Outcome]:
    """An outcome for each workload, stored before it is yielded. Under a total budget the largest share goes first."""
    for workload in workloads:
        check_fit(workload, device)
    session.use(device)
    run = SuiteRun(store, device.id, workloads, options, session.analyse)
    pending = [workload for workload in run.order if run.needs_measuring(workload)]
    with exclusive(device, notify) if pending else nullcontext(), ExitStack() as stack:
        run.start_clock()
        builders = warm_builders(session, device, pending[0], options.build_timeout) if pending else None
        if builders:
            stack.callback(builders.close)
        # A recorded launch has run, so its arguments fit, and building it here would spend the budget of others.
        check_signatures(session, [workload for workload in pending if workload.share is None])
        for workload in run.order:
            warm = None
            if pending and pending[0] is workload:
                del pending[0]
                warm, builders = builders, None
            # Asked again: the tuner that we waited for, or an earlier entry, may have done it.
            step = run.next_step(workload)
            if isinstance(step, Job):
                keep = partial(run.keep, workload)
                step = run.record(workload, attempt(session, device, step, pending[:LOOK_AHEAD], keep, warm))
            if warm:  # it may have had nothing to build after all
                warm.close()
            yield step
