"""What learning has cost and saved in one run. It is the file that tuner/layer/learn/allowance.h lays out."""

import os
import struct
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

JUDGING, ATTENDING = range(2)  # the work that is done for the library, each with its processor time
_NUMBER = struct.Struct("=q")


class Ledger(NamedTuple):
    start_ns: int = 0
    spent_ns: int = 0
    saved_ns: int = 0
    trials: int = 0
    learned: int = 0
    taken_back: int = 0
    wall_gain_ppm: int = 0
    judging_ns: int = 0

    @property
    def cost_s(self) -> float:
        return max(self.spent_ns + self.judging_ns, 0) / 1e9


_ENTRIES = struct.Struct(f"={len(Ledger._fields)}q")


def started_at(monotonic_ns: int) -> bytes:
    return _ENTRIES.pack(*Ledger(monotonic_ns)) + bytes(2 * _NUMBER.size)


def start(journal: Path) -> None:
    (journal / "ledger").write_bytes(started_at(time.monotonic_ns()))


def read(journal: Path) -> Ledger:
    with suppress(OSError, struct.error):
        return Ledger._make(_ENTRIES.unpack_from((journal / "ledger").read_bytes()))
    return Ledger()


def add_processor_time(journal: Path, work: int, ns: int) -> None:
    """It counts only beside a CPU device, where each kind of work has one writer."""
    at = _ENTRIES.size + work * _NUMBER.size
    with suppress(OSError), open(journal / "ledger", "r+b") as file:
        (before,) = _NUMBER.unpack(os.pread(file.fileno(), _NUMBER.size, at))
        os.pwrite(file.fileno(), _NUMBER.pack(before + ns), at)
