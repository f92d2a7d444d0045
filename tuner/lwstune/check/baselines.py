"""Finding each workload's baseline, by workload and device and never by source hash."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from lwstune.runtime.dbfile import database_path
from lwstune.runtime.matching import rows_for
from lwstune.runtime.serving import Standing
from lwstune.store import jsonl
from lwstune.store.database import Store, Stored, read_store, scratch_store
from lwstune.workload.device import DeviceId
from lwstune.workload.problem import Workload
from lwstune.workload.results import Tuning


@contextmanager
def open_baselines(file: Path | None, database: str | None) -> Iterator[Store]:
    """A database that does not exist holds none, so that every workload is reported as missing."""
    path = database_path(database)
    if file is None and os.path.exists(path):
        with read_store(path) as store:
            yield store
    else:
        with scratch_store(str(file or f"{path}, which does not exist")) as store:
            store.merge(jsonl.read(file) if file else ())
            yield store


def same_launch(tuning: Tuning, workload: Workload) -> bool:
    """With this or other code."""
    subject = workload.launch
    return tuning.launch.key == subject.key and tuning.scalars == subject.scalars


def of_another_kernel(tuning: Tuning, workload: Workload, suite: Sequence[Workload]) -> bool:
    """Whether its code is not this workload's before an edit, but that of another kernel with the same name."""
    if tuning.code == workload.launch.code or workload.built_in:
        return False
    in_suite = any(other.config_id == tuning.config_id and other.launch.code == tuning.code for other in suite)
    return in_suite or tuning.source_name not in ("", workload.source_name)


def _earlier_form(tuning: Tuning, workload: Workload) -> bool:
    """Whether an edit to the options or the parameters could have turned that launch into this one."""
    subject = workload.launch
    if workload.built_in:
        return tuning.built_in and tuning.details == workload.built_in.details
    other_values = tuning.arguments == subject.arguments and not subject.problem.allows(tuning.scalars)
    return not tuning.built_in and tuning.global_size == subject.global_size and not other_values


def find_baseline(
    store: Store, device: DeviceId, workload: Workload, suite: Sequence[Workload], any_device: bool
) -> Tuning | None:
    """What was last tuned for this workload, with its candidates. This device's comes before another's."""
    siblings = [other for other in suite if other.config_id == workload.config_id]

    def likeness(found: Stored) -> tuple[object, ...]:
        tuning = found.tuning
        own_file = not of_another_kernel(tuning, workload, siblings)  # if there is none, the file was renamed
        # With no file's name to go by, a row of other code may as well be another kernel's.
        surely_own = own_file and (bool(tuning.source_name) or tuning.code == workload.launch.code)
        return (
            own_file,
            surely_own,
            tuning.guarded == workload.guarded,
            found.wanted_at,
            tuning.code == workload.launch.code,
            found.standing == Standing.CURRENT,
        )

    def a_siblings(tuning: Tuning) -> bool:
        return any(same_launch(tuning, other) and tuning.code == other.launch.code for other in siblings)

    for where in [device, None] if any_device else [device]:
        # With history: a row that is illegal and so never served must be reported, not missed.
        stored = [
            found
            for found in store.stored(config_id=workload.config_id, device=where)
            if not a_siblings(found.tuning) or found.tuning.code == workload.launch.code
        ]
        fitting = [found for found in stored if same_launch(found.tuning, workload)] or [
            found
            for found in stored
            if _earlier_form(found.tuning, workload) and not any(same_launch(found.tuning, w) for w in siblings)
        ]
        if fitting:
            last = max([found for found in fitting if found.standing] or fitting, key=likeness).tuning
            here = last.device._replace(driver=device.driver)
            rows = rows_for(store.reader, here, last.launch.problem, last.config_id, last.guarded)
            return store.tuning(rows[0].id, full=True) if rows else last
    return None
