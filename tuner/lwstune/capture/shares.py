"""Each recorded launch's device time, from a replay: the program's own queues seldom have profiling on."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from lwstune.errors import LwstuneError

Notify = Callable[[str], None]


def device_times(folder: Path, launches: Sequence[dict[str, Any]], notify: Notify) -> list[float]:
    """One launch's time in ns, times their number. 0 where it cannot be replayed; `tune` will say why."""
    # Here, so that `run`, which shares a module with `record`, starts the program at once.
    from lwstune.measure.devices import choose
    from lwstune.measure.lock import exclusive
    from lwstune.measure.runner import time_today
    from lwstune.measure.session import DeviceSession
    from lwstune.suite import load_entry

    times = [0.0] * len(launches)
    with DeviceSession() as session, suppress(LwstuneError):
        devices = session.devices()
        for index, launch in enumerate(launches):
            device = next((d for d in devices if list(d.id) == launch["device"]), None) or choose(devices, None)
            session.use(device)
            with exclusive(device, notify), suppress(LwstuneError):
                (workload,) = load_entry(launch["entry"], folder, "")
                times[index] = launch["count"] * time_today(session, workload)
    return times
