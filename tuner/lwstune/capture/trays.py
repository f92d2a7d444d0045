"""A folder of the journal in which the library leaves work for helper processes, the most urgent first by name."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lwstune.capture import ledger

_IDLE_S, _LONGEST_IDLE_S = 3.0, 30.0
_POLL_S, _LONGEST_POLL_S = 0.02, 0.5


def waiting(tray: Path) -> list[Path]:
    return sorted(path for path in tray.iterdir() if not path.suffix)


def pause_after(idle_s: float) -> float:
    """Until the next look. Each takes a processor from a CPU's kernels, and work that comes late is in less hurry."""
    return min(_POLL_S + idle_s / 25, _LONGEST_POLL_S)


def taken_from(tray: Path, priority_digits: int) -> Iterator[Path]:
    """Work that kills this process is not given to the next. It ends when idle, to give back memory and the device.

    While it does that, a driver may hold up other processes that allocate, so it waits for the trials to end too.
    """
    parent, trials = os.getppid(), 0
    idle_since = tried_at = time.monotonic()
    while os.getppid() == parent:
        now, before, trials = time.monotonic(), trials, ledger.read(tray.parent).trials
        tried_at = now if trials != before else tried_at
        if now > min(max(idle_since, tried_at) + _IDLE_S, idle_since + _LONGEST_IDLE_S):
            return
        taken = None
        for first in waiting(tray)[:1]:
            with suppress(FileNotFoundError):  # another was quicker
                taken = first.rename(tray.with_name("taken") / first.name[priority_digits:])
        if taken:
            yield taken
            idle_since = time.monotonic()
        else:
            time.sleep(pause_after(now - idle_since))
