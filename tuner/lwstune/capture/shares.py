"""Device times from a replay, for a recording whose own are missing or false."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median

from lwstune.capture.launches import Recorded
from lwstune.capture.suite_file import Entry
from lwstune.errors import LwstuneError
from lwstune.measure.devices import choose
from lwstune.measure.lock import Notify, exclusive
from lwstune.measure.runner import SamplesVoid, WorkloadRunner
from lwstune.measure.session import ChildLost, DeviceSession
from lwstune.suite import load_entry


def events_lie(launches: Sequence[Recorded], on: str) -> bool:
    """Whether any device that they ran on gives event times that cannot be believed, as rusticl does."""
    used = {device for recorded in launches for device in recorded.devices}
    with DeviceSession(on=on) as session, suppress(LwstuneError, ChildLost):
        for device in session.devices():
            if device.id in used:
                session.use(device)
                if session.why_events_lie():
                    return True
    return False


def replayed_times(folder: Path, entries: Sequence[Entry], notify: Notify, deadline: float, on: str) -> list[float]:
    """One launch's time in ns, times their number. 0 where it cannot be replayed; `tune` will say why."""
    times = [0.0] * len(entries)
    with DeviceSession(on=on) as session, suppress(LwstuneError, TimeoutError), session.until(deadline):
        devices = session.devices()
        for index, (recorded, _, _, table, _) in enumerate(entries):
            device = next((d for d in devices if d.id in recorded.devices), None) or choose(devices, None)
            session.use(device)
            with exclusive(device, notify), suppress(LwstuneError, SamplesVoid):
                (workload,) = load_entry(table, folder, "")
                runner = WorkloadRunner(session, workload)
                samples = runner.time([runner.default] * 3)
                times[index] = recorded.count * median([ns for ns in samples if isinstance(ns, int)] or [0])
    return times
