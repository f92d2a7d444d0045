"""A folder of the journal in which the library leaves work for helper processes, the most urgent first by name."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_IDLE_S = 3.0
_POLL_S = 0.01


def waiting(tray: Path) -> list[Path]:
    return sorted(path for path in tray.iterdir() if not path.suffix)


def taken_from(tray: Path, priority_digits: int) -> Iterator[Path]:
    """Work that kills this process is not given to the next. It ends when idle, to give back memory and the device."""
    parent, idle_since = os.getppid(), time.monotonic()
    while time.monotonic() - idle_since < _IDLE_S and os.getppid() == parent:
        taken = None
        for first in waiting(tray)[:1]:
            with suppress(FileNotFoundError):  # another was quicker
                taken = first.rename(tray.with_name("taken") / first.name[priority_digits:])
        if taken:
            yield taken
            idle_since = time.monotonic()
        else:
            time.sleep(_POLL_S)
