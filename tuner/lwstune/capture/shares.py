"""Device times from a replay, for a recording whose own are missing or false. The pyopencl hooks take none."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from lwstune.capture.launches import Recorded
from lwstune.errors import LwstuneError
from lwstune.measure.devices import choose
from lwstune.measure.lock import exclusive
from lwstune.measure.protocol import CheckClock
from lwstune.measure.runner import time_default
from lwstune.measure.session import ChildLost, DeviceSession
from lwstune.suite import load_entry

Notify = Callable[[str], None]

_CLOCK_CHECK_S = 30


def events_lie(launches: Sequence[Recorded]) -> bool:
    """Whether any device that they ran on gives event times that cannot be believed, as rusticl does."""
    used = {device for recorded in launches for device in recorded.devices}
    with DeviceSession() as session, suppress(LwstuneError, ChildLost):
        for device in session.devices():
            if device.id in used:
                session.use(device)
                if session.ask(CheckClock(), timeout=_CLOCK_CHECK_S):
                    return True
    return False


def replayed_times(
    folder: Path, launches: Sequence[Recorded], tables: Sequence[dict[str, Any]], notify: Notify
) -> list[float]:
    """One launch's time in ns, times their number. 0 where it cannot be replayed; `tune` will say why."""
    times = [0.0] * len(launches)
    with DeviceSession() as session, suppress(LwstuneError):
        devices = session.devices()
        for index, (recorded, table) in enumerate(zip(launches, tables, strict=True)):
            device = next((d for d in devices if d.id in recorded.devices), None) or choose(devices, None)
            session.use(device)
            with exclusive(device, notify), suppress(LwstuneError):
                (workload,) = load_entry(table, folder, "")
                times[index] = recorded.count * time_default(session, workload)
    return times
