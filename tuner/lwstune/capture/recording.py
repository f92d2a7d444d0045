"""`record`: running a program, and writing what it launched as a suite."""

import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from math import inf
from pathlib import Path

from lwstune.capture import journal, ledger, native, process
from lwstune.capture.attendant import Attendant
from lwstune.capture.launches import OVER_CAP, Launches, read_launches
from lwstune.capture.samples import array_file, as_table
from lwstune.capture.shares import events_lie, replayed_times
from lwstune.capture.signatures import examine
from lwstune.capture.sources import read_source
from lwstune.capture.suite_file import Entry, save_files, write_suite
from lwstune.errors import CannotRun, InputError
from lwstune.measure.lock import Notify
from lwstune.source.binary import binary_of
from lwstune.suite import load_suites
from lwstune.textfile import write_error
from lwstune.workload.device import DeviceId
from lwstune.workload.gains import Part
from lwstune.workload.problem import Workload

SUITE_NAME = "suite.toml"


@dataclass(frozen=True)
class Options:
    max_bytes: int
    overwrite: bool = False
    rebuild: bool = False  # refuse binaries of unknown source, so that a program with a cache builds its source
    overrides: Sequence[str] = ()  # patterns for the kernels that the user declares
    learn_into: str = ""  # a database, for the sizes of launches that recur
    allowance_s: float = 0  # for that
    seconds: float = inf  # for reading the launches' sources, once the program has ended
    on: str = ""  # the TARGET that the program is on


@dataclass(frozen=True)
class Recording:
    exit_status: int  # the program's; negative for a signal
    was_seen: bool
    entries: Sequence[Entry]  # in the suite's order
    skipped: Counter[str]
    refused_binary: bool = False
    overrides: Sequence[str] = ()
    ended_at: float = 0.0  # the program, by time.monotonic(), less the time that learning added to it
    unrecorded: Sequence[Part] = ()

    def notes(self) -> list[str]:
        notes = [f"skipped {count} of {reason}" for reason, count in self.skipped.items()]
        for pattern in self.overrides:
            if not any(fnmatchcase(entry.kernel, pattern) for entry in self.entries):
                notes.append(f"--override {pattern}: matches no kernel that was recorded")
        if self.refused_binary and self.exit_status:
            notes.append(journal.NO_FALLBACK)
        if not self.entries:
            why = "" if self.skipped else f": {native.why_no_launches(self.was_seen)}"
            return [*notes, f"recorded no launches, so wrote no suite{why}"]
        launches = sum(entry.recorded.count for entry in self.entries)
        notes.append(f"recorded {launches} launches as {len(self.entries)} workloads")
        if share := sum(entry.table.get("share", 0) for entry in self.entries):
            free = sum(entry.table.get("share", 0) for entry in self.entries if entry.can_change)
            notes[-1] += f", {share:.0%} of the device time. `run` could change the sizes of {free:.0%} of it"
        if binaries := sum(e.recorded.count for e in self.entries if binary_of(e.source) is not None):
            notes.append(
                f"{binaries} launches came from binaries, which cannot be judged, so they are left alone. "
                "If the program builds from source when its cached binary is refused, add --rebuild"
            )
        return notes


def record(command: Sequence[str], folder: Path, options: Options, notify: Notify) -> Recording:
    if (folder / SUITE_NAME).exists() and not options.overwrite:
        raise InputError(f"{folder / SUITE_NAME} exists, and may hold your edits; name another folder, or pass --force")
    process.require_program(command, options.on)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(dir=folder.absolute(), prefix=".recording-", ignore_cleanup_errors=True)
    except OSError as error:
        raise write_error(folder, error, "choose another folder") from None
    with scratch as name:
        status = _run(command, Path(name), options)
        ended_at, was_seen = time.monotonic() - ledger.read(Path(name)).cost_s, journal.was_seen(Path(name))
        launches = read_launches(Path(name), options.max_bytes)
        total = sum(recorded.ns for recorded in launches.recorded) + launches.skipped_ns.total()
        entries = _entries(launches, Path(name), options, ended_at + options.seconds)
        save_files(entries, folder, options.overwrite)
        refused_binary = options.rebuild and journal.refused_binary(Path(name))
    times = [entry.recorded.ns for entry in entries]
    if entries and (not total or (len(entries) > 1 and events_lie(launches.recorded, options.on))):
        times = replayed_times(folder, entries, notify, ended_at + options.seconds, options.on)
        total = sum(times)
        launches.skipped_ns.clear()
    for entry, ns in zip(entries, times, strict=True):
        entry.table.update(program=process.name_of(command), launches=entry.recorded.count)
        if ns:
            entry.table["share"] = float(f"{ns / total:.4g}")
    entries.sort(key=lambda entry: -entry.table.get("share", 0))
    if entries:
        write_suite(folder / SUITE_NAME, entries, launches.skipped)
    unrecorded = []
    for text, count in launches.skipped.items():
        kernel, _, reason = text.partition(": ")
        share = min(launches.skipped_ns[text] / (total or 1), 1)
        unrecorded.append(Part(kernel, "left", f"it was not recorded: {reason}", share, count))
    return Recording(
        status, was_seen, entries, launches.skipped, refused_binary, options.overrides, ended_at, unrecorded
    )


def workloads_by_device(recording: Recording, folder: Path, devices: Sequence[DeviceId]) -> dict[int, list[Workload]]:
    """The recording's workloads, by the position among `devices` of each one that they ran on."""
    positions = {device.kind: index for index, device in reversed(list(enumerate(devices)))}
    # Of two installed versions of one driver, the one that the program used.
    exact = {device: index for index, device in reversed(list(enumerate(devices)))}
    found = defaultdict(list)
    for entry, workload in zip(recording.entries, load_suites([str(folder / SUITE_NAME)]), strict=True):
        for device in entry.recorded.devices:
            if device.kind not in positions:
                raise CannotRun(f"the program ran on {device}, which `lwstune devices` does not find")
            found[exact.get(device, positions[device.kind])].append(workload)
    return found


def _run(command: Sequence[str], scratch: Path, options: Options) -> int:
    settings = {"LWSTUNE_RECORD": str(min(options.max_bytes, 2**60))} | (
        {"LWSTUNE_REBUILD": "1"} if options.rebuild else {}
    )
    if not options.learn_into:
        return native.wait_for(command, scratch, settings, options.on)
    attendant = Attendant(scratch, options.learn_into, process.name_of(command), learns=True, on=options.on)
    settings |= attendant.settings | {"LWSTUNE_ALLOWANCE_MS": str(int(min(options.allowance_s, 1e6) * 1000))}
    with attendant.attending():
        return native.wait_for(command, scratch, settings, options.on)


def _entries(launches: Launches, scratch: Path, options: Options, deadline: float) -> list[Entry]:
    """Those that took the most time come first. The others are added to `launches.skipped`."""
    entries: list[Entry] = []
    arrays: dict[str, int] = {}
    source_of = cache(read_source)
    for recorded in sorted(launches.recorded, key=lambda recorded: (-recorded.ns, -recorded.count)):
        launch = recorded.launch
        try:
            if entries and time.monotonic() > deadline:
                raise InputError("the budget left no time for it; give a larger --total-budget")
            source = source_of(scratch, launch.code, launch.options)
            analysis = examine(source, launch, recorded.devices[0], options.on)
            table, memories = as_table(recorded, analysis, scratch / "data")
            needed = arrays | {array_file(memory): memory.nbytes for memory in memories}
            if sum(needed.values()) > options.max_bytes:
                raise InputError(OVER_CAP.format(cap=options.max_bytes / 2**20))
        except InputError as error:
            launches.skipped[f"{launch.kernel}: {error}"] += recorded.count
            launches.skipped_ns[f"{launch.kernel}: {error}"] += round(recorded.ns)
            continue
        if not analysis.group_blind and any(fnmatchcase(launch.kernel, each) for each in options.overrides):
            table["override"] = True
        arrays = needed
        entries.append(Entry(recorded, analysis, source, {"source": ""} | table, memories))
    return entries
