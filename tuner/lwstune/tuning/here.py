"""Tuning on one device of this machine."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from lwstune.measure.devices import DeviceInfo
from lwstune.measure.lock import Notify, exclusive
from lwstune.measure.session import LOOK_AHEAD, DeviceSession
from lwstune.tuning.jobs import Options, Outcome, cached, plan_job, record
from lwstune.tuning.measuring import attempt, check_fit, check_signatures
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
