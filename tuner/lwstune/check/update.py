"""Making baselines, which happens only when the user asks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from lwstune.check.baselines import of_another_kernel, same_launch
from lwstune.errors import InputError
from lwstune.measure.devices import DeviceInfo
from lwstune.measure.lock import Notify
from lwstune.measure.session import DeviceSession
from lwstune.store import exchange, jsonl
from lwstune.store.database import Store, scratch_store
from lwstune.store.selection import Selection
from lwstune.textfile import locked_folder, replace_text
from lwstune.tuning.here import tune
from lwstune.tuning.jobs import Options, Outcome
from lwstune.workload.device import DeviceId
from lwstune.workload.problem import Workload
from lwstune.workload.results import Tuning


def update_file(
    path: Path,
    session: DeviceSession,
    device: DeviceInfo,
    workloads: Sequence[Workload],
    options: Options,
    notify: Notify,
) -> Iterator[Outcome]:
    """Replace these workloads' baselines on this device, and keep all others. Nothing is written if one fails."""
    with scratch_store(str(path)) as fresh:
        with _baselines(path) as old:  # a bad file is refused before any time is spent
            fresh.merge(old.acl_rows())
        failed = False
        for outcome in tune(session, device, fresh, workloads, options, notify):
            failed |= outcome.status == "failed"
            yield outcome
        if failed:
            return
        renewed = [workload for workload in workloads if any(fresh.tunings(config_id=workload.config_id))]
        # Read again, since another update may have written the file while we measured.
        with locked_folder(path.resolve().parent), _baselines(path) as store:
            store.delete(_superseded(store, device.id, renewed))
            store.merge(exchange.entries(fresh, Selection()))
            with replace_text(path) as file:
                jsonl.write(exchange.entries(store, Selection()), file)


@contextmanager
def _baselines(path: Path) -> Iterator[Store]:
    with scratch_store(str(path)) as store:
        if not path.resolve().parent.is_dir():
            raise InputError(f"{path}: its folder does not exist; make it, or name another file with --baseline")
        store.merge(jsonl.read(path) if path.exists() else ())
        yield store


def _superseded(store: Store, device: DeviceId, workloads: Sequence[Workload]) -> Iterator[Tuning]:
    for workload in workloads:
        named = list(store.tunings(config_id=workload.config_id, device=device))
        if workload.built_in:
            yield from (tuning for tuning in named if tuning.built_in and tuning.details == workload.built_in.details)
            continue
        alike = [t for t in named if same_launch(t, workload) and not of_another_kernel(t, workload, ())]
        # A row of release 0.1 names no file. It is surely this kernel's if it has its code, or nothing else could be.
        alone = len({tuning.code for tuning in alike}) == 1
        own = [tuning for tuning in alike if tuning.source_name or alone or tuning.code == workload.launch.code]
        yield from [tuning for tuning in own if tuning.guarded == workload.guarded] or [
            tuning for tuning in own if tuning.code != workload.launch.code
        ]
