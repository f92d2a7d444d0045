"""The folder through which a program's processes tell what they launched. It survives their being killed.

Each process maps NAME.counts, an array of counters, and appends to NAME.jsonl lines that each name a counter:

    kernel   {name, reason}               with no reason, its values are summary.Outcome's; else LAUNCHES and its times
    verdict  {reason}                     why that kernel is not group-blind
    code     {digest, device}             a code of that kernel, or no digest, and where it ran
    row      {digest, device}             the key of a stored launch that it made
    launch   {identity, code, device}     one distinct launch; `identity` is what its key is the digest of
    values   {values: {position: hex}}    all its scalars, as one launch passed them
    sample   {ns, arguments, regions}     what its arguments held before one launch; contents are in data/
    failure  {reason}                     why it has no sample

An empty file, `refused`, says that a cached binary was refused. Sources are in sources/, as sources.py describes.
"""

import json
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

LAUNCHES, TIMED_LAUNCHES, NANOSECONDS = range(3)
_VALUES = 16
_COUNTER = struct.Struct(f"={_VALUES}Q")
_OUTCOMES = struct.Struct(f"={4 * _VALUES}Q")  # several counters in a row
NO_FALLBACK = (
    "the program failed after its cached binary was refused, so it may not fall back on its source. "
    "Empty its cache instead, and leave out --rebuild"
)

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
        by_counter = defaultdict(list)
        for text in path.read_bytes().splitlines():
            with suppress(ValueError):  # cut short by a kill or a full disk
                line = json.loads(text)
                by_counter[line["counter"]].append(line)
        with path.with_suffix(".counts").open("rb") as file:  # most of it is unused
            counts = file.read(max(by_counter, default=0) * _COUNTER.size + _OUTCOMES.size)
        for number, (first, *later) in by_counter.items():
            if first["type"] in ("kernel", "launch"):
                layout = _OUTCOMES if first.get("reason") == "" else _COUNTER
                yield Counted(layout.unpack_from(counts, number * _COUNTER.size), first, later)
