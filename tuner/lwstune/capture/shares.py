"""Each recorded launch's device time, from a replay: the program's own queues seldom have profiling on."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any

from lwstune.errors import LwstuneError

Notify = Callable[[str], None]


def device_times(folder: Path, launches: Sequence[dict[str, Any]], notify: Notify) -> list[float]:
    """One launch's time in ns, times their number. 0 where it cannot be replayed; `tune` will say why."""
    # Here, so that `run`, which shares a module with `record`, starts the program at once.
    from lwstune.measure.bench import DEFAULT_TIMEOUT_S, Bench, ClockChanged
    from lwstune.measure.devices import choose
    from lwstune.measure.lock import exclusive
    from lwstune.measure.protocol import TODAY, Trial
    from lwstune.measure.session import Session
    from lwstune.suite import load_entry

    times = [0.0] * len(launches)
    with Session() as session, suppress(LwstuneError):
        devices = session.devices()
        for index, launch in enumerate(launches):
            device = next((d for d in devices if list(d.id) == launch["device"]), None) or choose(devices, None)
            session.use(device)
            with exclusive(device, notify), suppress(LwstuneError, ClockChanged):
                (workload,) = load_entry(launch["entry"], folder, "")
                samples = Bench(session, workload, DEFAULT_TIMEOUT_S, False).time(
                    [Trial(TODAY, workload.default_size)] * 3
                )
                times[index] = launch["count"] * median(ns if isinstance(ns, int) else 0 for ns in samples)
    return times
