"""Keeping other tuners off a device."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from lwstune.errors import CannotRun
from lwstune.measure.devices import DeviceInfo
from lwstune.workload.key import digest

Notify = Callable[[str], None]


@contextmanager
def exclusive(device: DeviceInfo, notify: Notify) -> Iterator[float]:
    """One tuner to a device, among all users of this machine. Gives the seconds that it had to wait."""
    folder = Path(os.environ.get("LWSTUNE_LOCK_DIR") or Path(tempfile.gettempdir()) / "lwstune-locks")
    lock = FileLock(folder / f"{digest(device.hardware)}.lock", mode=0o666)
    waited = 0.0
    try:
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            folder.chmod(0o777)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            notify(f"Waiting for another lwstune process on {device.name}: two at once would spoil both timings.")
            asked = time.monotonic()
            lock.acquire()
            waited = time.monotonic() - asked
    except OSError as error:
        raise CannotRun(f"{folder}: cannot lock the device ({error.strerror}); set LWSTUNE_LOCK_DIR") from None
    try:
        yield waited
    finally:
        lock.release()
