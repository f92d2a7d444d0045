"""Keeping other tuners off a device."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lwstune.device.agent import Agent, Answer
from lwstune.device.wire import Op
from lwstune.errors import CannotRun
from lwstune.measure.devices import DeviceInfo
from lwstune.textfile import decode, one_line
from lwstune.workload.key import digest

Notify = Callable[[str], None]
_RETRY_S = 0.05


@contextmanager
def exclusive(device: DeviceInfo, notify: Notify) -> Iterator[float]:
    """One tuner to a device, among all users of its machine. Gives the seconds that it had to wait.

    An agent of its own holds the lock, since the one that measures may be lost to a kernel.
    """
    with Agent(device.on) as holder:

        def take() -> bool:
            return _taken(holder.ask(Op.LOCK, data=digest(device.hardware).encode() + b"\0"), device)

        if take():
            yield 0.0
            return
        notify(f"Waiting for another lwstune process on {device.name}: two at once would spoil both timings.")
        asked = time.monotonic()
        while not take():
            time.sleep(_RETRY_S)
        yield time.monotonic() - asked


def _taken(answer: Answer, device: DeviceInfo) -> bool:
    if answer.status > 0 and answer.given:
        folder = f"{device.on}: " * bool(device.on) + one_line(decode(answer.given[1]))
        raise CannotRun(f"{folder}: cannot lock the device ({os.strerror(answer.status)}); set LWSTUNE_LOCK_DIR there")
    return bool(answer.data())
