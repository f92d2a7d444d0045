"""The distinct launches in a journal, merged over the program's processes."""

import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lwstune.capture import journal
from lwstune.workload.device import DeviceId
from lwstune.workload.key import Launch, Size

OVER_CAP = "its buffers would pass the size cap of {cap:g} MiB; raise --max-size"
# By the words that the C library writes.
_REASONS = {
    "cap": OVER_CAP,
    "copy": "its buffers could not be copied on the device",
    "limit": "the recording already has 1000 distinct launches",
    "argument": "an argument is a shared virtual memory pointer, or an image of a kind that is not supported",
    "source": "it was not built from source that can be followed; see docs/programs.md",
    "": "the program ended without waiting for it, or its buffers could not be saved",
}


@dataclass
class Recorded:
    """All that was seen of one launch."""

    launch: Launch
    devices: list[DeviceId] = field(default_factory=list)
    count: int = 0
    ns: float = 0  # of all its launches together; 0 if they were not timed
    samples: list[journal.Line] = field(default_factory=list)  # the earliest first
    values: list[dict[int, bytes]] = field(default_factory=list)  # the scalars of some launches, by argument
    failure: str = ""


class Launches(NamedTuple):
    recorded: list[Recorded]  # each has a sample
    skipped: Counter[str]  # launches, by kernel and reason
    skipped_ns: Counter[str]


def _total_ns(values: tuple[int, ...]) -> float:
    """A launch that was still running when its process ended is taken to be like the others."""
    timed = values[journal.TIMED_LAUNCHES]
    return values[journal.NANOSECONDS] * values[journal.LAUNCHES] / timed if timed else 0


def _size(extents: list[int] | None) -> Size | None:
    return tuple(extents) if extents else None


def _launch_of(line: journal.Line) -> Launch:
    kernel, options, global_size, arguments, local_size, offset = line["identity"]
    launch = Launch(None, kernel, line["code"], tuple(options), tuple(global_size), tuple(arguments))
    return launch._replace(default_size=_size(local_size), global_offset=_size(offset))


def _add(recorded: Recorded, counted: journal.Counted) -> None:
    recorded.count += counted.values[journal.LAUNCHES]
    recorded.ns += _total_ns(counted.values)
    if (device := DeviceId(*counted.first["device"])) not in recorded.devices:
        recorded.devices.append(device)
    for line in counted.later:
        if line["type"] == "sample":
            recorded.samples.append(line)
        elif line["type"] == "failure":
            recorded.failure = line["reason"]
        else:
            recorded.values.append({int(position): bytes.fromhex(value) for position, value in line["values"].items()})


def read_launches(folder: Path, max_bytes: int) -> Launches:
    merged: dict[str, Recorded] = {}
    losses: list[tuple[str, str, int, float]] = []
    for counted in journal.read(folder):
        values, line, _ = counted
        if line.get("reason") == "":
            continue  # what learning made of launches that are recorded too
        if line["type"] == "kernel":
            losses.append((line["name"], line["reason"], values[journal.LAUNCHES], _total_ns(values)))
        elif values[journal.LAUNCHES]:  # or else the driver refused them all
            key = json.dumps([line["code"], line["identity"]])
            _add(merged.setdefault(key, Recorded(_launch_of(line))), counted)
    losses += [(one.launch.kernel, one.failure, one.count, one.ns) for one in merged.values() if not one.samples]
    skipped: Counter[str] = Counter()
    skipped_ns: Counter[str] = Counter()
    for kernel, reason, count, ns in losses:
        words = _REASONS[reason].format(cap=max_bytes / 2**20) if reason in _REASONS else reason
        skipped[f"{kernel}: {words}"] += count
        skipped_ns[f"{kernel}: {words}"] += round(ns)
    return Launches([one for one in merged.values() if one.samples], +skipped, skipped_ns)
