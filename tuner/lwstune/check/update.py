"""Making baselines, which happens only when the user asks."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from lwstune.measure.devices import DeviceInfo
from lwstune.measure.lock import Notify
from lwstune.measure.session import DeviceSession
from lwstune.store import exchange, jsonl
from lwstune.store.database import scratch_store
from lwstune.textfile import replace_text
from lwstune.tuning.here import tune
from lwstune.tuning.jobs import Options, Outcome
from lwstune.workload.problem import Workload


def update_file(
    path: Path,
    session: DeviceSession,
    device: DeviceInfo,
    workloads: Sequence[Workload],
    options: Options,
    notify: Notify,
) -> Iterator[Outcome]:
    """Replace these workloads' baselines on this device, and keep all others. Nothing is written if one fails."""
    with scratch_store(str(path)) as store:
        store.merge(jsonl.read(path) if path.exists() else ())
        renewed = {
            (workload.config_id, workload.built_in.details if workload.built_in else workload.launch.key)
            for workload in workloads
        }
        store.delete(
            [t for t in store.tunings(device=device.id) if (t.config_id, t.variant or t.launch.key) in renewed]
        )
        failed = False
        for outcome in tune(session, device, store, workloads, options, notify):
            failed |= outcome.status == "failed"
            yield outcome
        if not failed:
            with replace_text(path) as file:
                jsonl.write(exchange.entries(store, exchange.Selection()), file)
