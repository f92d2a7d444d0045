"""The folder through which a program's processes tell what they launched. It survives their being killed.

Each process maps NAME.counts, an array of counters, and appends to NAME.jsonl lines that each name a counter:

    kernel   {name, reason}               with no reason, its values are summary.Outcome's; else LAUNCHES and its times
    launch   {identity, code, device}     one distinct launch; `identity` is what its key is the digest of
    values   {values: {position: hex}}    all its scalars, as one launch passed them
    sample   {ns, arguments, regions}     what its arguments held before one launch; contents are in data/
    failure  {reason}                     why it has no sample

An empty file, `refused`, says that a cached binary was refused. Sources are in sources/, as sources.py describes.
The C library writes this, and so does `Writer`, for the pyopencl hooks.
"""

import json
import mmap
import os
import struct
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

LAUNCHES, TIMED_LAUNCHES, NANOSECONDS = range(3)
_VALUES = 16
_COUNTER = struct.Struct(f"={_VALUES}Q")
_COUNTERS = 16384

Line = dict[str, Any]


class Counted(NamedTuple):
    """A counter, the line that introduced it, and the later lines about it."""

    values: tuple[int, ...]
    first: Line
    later: list[Line]


def was_seen(folder: Path) -> bool:
    return any(folder.glob("*.counts"))


def refused_binary(folder: Path) -> bool:
    return (folder / "refused").exists()


def read(folder: Path) -> Iterator[Counted]:
    for path in sorted(folder.glob("*.jsonl")):
        counts = path.with_suffix(".counts").read_bytes()
        by_counter = defaultdict(list)
        for text in path.read_bytes().splitlines():
            with suppress(ValueError):  # cut short by a kill or a full disk
                line = json.loads(text)
                by_counter[line["counter"]].append(line)
        for number, (first, *later) in by_counter.items():
            if first["type"] in ("kernel", "launch"):
                yield Counted(_COUNTER.unpack_from(counts, number * _COUNTER.size), first, later)


class Writer:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        descriptor, name = tempfile.mkstemp(".counts", dir=folder)
        with os.fdopen(descriptor, "r+b") as file:
            file.write(bytes(_COUNTERS * _COUNTER.size))
            file.flush()
            self._values = memoryview(mmap.mmap(file.fileno(), 0)).cast("Q")
        self._lines = Path(name).with_suffix(".jsonl")
        self._named: dict[tuple[str, str], int] = {}

    def new_counter(self, first: Line) -> int:
        """The first counter holds how many are in use. Once they run out, the last is shared."""
        number = self._values[0] = min(self._values[0] + 1, _COUNTERS - 1)
        self.write(number, first)
        return number

    def named_counter(self, kernel: str, reason: str = "") -> int:
        if (kernel, reason) not in self._named:
            self._named[kernel, reason] = self.new_counter({"type": "kernel", "name": kernel, "reason": reason})
        return self._named[kernel, reason]

    def add(self, counter: int, value: int = LAUNCHES) -> None:
        self._values[counter * _VALUES + value] += 1

    def write(self, counter: int, line: Line) -> None:
        # The program must go on, even if it has outlived the folder.
        with suppress(OSError), self._lines.open("a") as file:
            file.write(json.dumps(line | {"counter": counter}) + "\n")
