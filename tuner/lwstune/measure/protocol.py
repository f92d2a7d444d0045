"""What parent and child say to each other."""

import struct
from typing import NamedTuple

from lwstune.workload.key import Size

# The child keeps these in shared memory: a count of its steps, and the index of the trial that it waits for.
PROGRESS = struct.Struct("=qq")
NO_TRIAL = -1  # building or copying, which the deadline for a size does not cover

TODAY, BASELINE, YARDSTICK = "today", "baseline", "yardstick"


class Trial(NamedTuple):
    """One launch: of which kernel, at which local size."""

    version: str
    local_size: Size | None


class Baseline(NamedTuple):
    """An earlier version of a workload's kernel, to run on the same arguments."""

    source: str
    kernel: str
    options: tuple[str, ...]
    global_size: Size
    guarded: bool
    default_size: Size | None
