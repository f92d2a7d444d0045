"""`record`: running a program, and writing what it launched as a suite."""

import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from lwstune.capture import journal, native, process
from lwstune.capture.launches import OVER_CAP, Launches, read_launches
from lwstune.capture.samples import as_workload
from lwstune.capture.shares import Notify, events_lie, replayed_times
from lwstune.capture.signatures import examine
from lwstune.capture.sources import read_source
from lwstune.capture.suite_file import Entry, array_name, save_files, write_suite
from lwstune.errors import CannotRun, InputError
from lwstune.source.binary import binary_of
from lwstune.suite import load_suites
from lwstune.textfile import one_line, write_error
from lwstune.workload.device import DeviceId
from lwstune.workload.gains import why_left_alone
from lwstune.workload.problem import Workload

SUITE_NAME = "suite.toml"
_MOST_REASONS = 10


@dataclass(frozen=True)
class Options:
    max_bytes: int
    overwrite: bool = False
    rebuild: bool = False  # refuse binaries of unknown source, so that a program with a cache builds its source
    overrides: Sequence[str] = ()  # patterns for the kernels that the user declares


@dataclass(frozen=True)
class Recording:
    exit_status: int  # the program's; negative for a signal
    was_seen: bool
    entries: Sequence[Entry]  # in the suite's order
    skipped: Counter[str]
    refused_binary: bool = False
    overrides: Sequence[str] = ()

    def why_sizes_stay(self) -> list[str]:
        """For the heaviest kernels that `run` leaves alone."""
        reasons = {entry.workload.kernel: entry.analysis.reason for entry in self.entries if not entry.can_change}
        heaviest = list(reasons.items())[:_MOST_REASONS]
        return [f"{kernel}: {one_line(why_left_alone(kernel, reason))}" for kernel, reason in heaviest]

    def notes(self) -> list[str]:
        notes = [f"skipped {count} of {reason}" for reason, count in self.skipped.items()]
        for pattern in self.overrides:
            if not any(fnmatchcase(entry.workload.kernel, pattern) for entry in self.entries):
                notes.append(f"--override {pattern}: matches no kernel that was recorded")
        if self.refused_binary and self.exit_status:
            notes.append(
                "the program failed after its cached binary was refused, so it may not fall back on its source. "
                "Empty its cache instead, and leave out --rebuild"
            )
        if not self.entries:
            why = "" if self.skipped else f": {native.why_no_launches(self.was_seen)}"
            return [*notes, f"recorded no launches, so wrote no suite{why}"]
        launches = sum(entry.recorded.count for entry in self.entries)
        notes.append(f"recorded {launches} launches as {len(self.entries)} workloads")
        if share := sum(entry.workload.share or 0 for entry in self.entries):
            free = sum(entry.workload.share or 0 for entry in self.entries if entry.can_change)
            notes[-1] += f", {share:.0%} of the device time. `run` could change {free:.0%} of it"
        if binaries := sum(e.recorded.count for e in self.entries if binary_of(e.workload.source) is not None):
            notes.append(
                f"{binaries} launches came from binaries, which cannot be judged, so they are left alone. "
                "If the program builds from source when its cached binary is refused, add --rebuild"
            )
        return notes


def record(command: Sequence[str], folder: Path, options: Options, notify: Notify) -> Recording:
    if (folder / SUITE_NAME).exists() and not options.overwrite:
        raise InputError(f"{folder / SUITE_NAME} exists, and may hold your edits; name another folder, or pass --force")
    process.require_program(command)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(dir=folder.absolute(), prefix=".recording-", ignore_cleanup_errors=True)
    except OSError as error:
        raise write_error(folder, error, "choose another folder") from None
    with scratch as name:
        status = process.wait_for(command, _environment(command, Path(name), options))
        was_seen, launches = journal.was_seen(Path(name)), read_launches(Path(name), options.max_bytes)
        entries = _within_cap(_entries(launches, Path(name), options.overrides), options.max_bytes, launches.skipped)
        tables = save_files(entries, folder, options.overwrite)
        refused_binary = options.rebuild and journal.refused_binary(Path(name))
    times = [entry.recorded.ns for entry in entries]
    total = sum(recorded.ns for recorded in launches.recorded) + launches.skipped_ns
    if entries and (not total or (len(entries) > 1 and events_lie(launches.recorded))):
        times = replayed_times(folder, [entry.recorded for entry in entries], tables, notify)
        total = sum(times)
    ranked = []
    for ns, entry, table in sorted(zip(times, entries, tables, strict=True), key=lambda triple: -triple[0]):
        workload = replace(entry.workload, program=_name_of(command), share=float(f"{ns / total:.4g}") if ns else None)
        weight = {"program": workload.program} | ({"share": workload.share} if ns else {})
        ranked.append((entry._replace(workload=workload), table | weight))
    if ranked:
        write_suite(folder / SUITE_NAME, ranked, launches.skipped)
    return Recording(
        status, was_seen, [entry for entry, _ in ranked], launches.skipped, refused_binary, options.overrides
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


def _environment(command: Sequence[str], scratch: Path, options: Options) -> dict[str, str]:
    rebuild = {"LWSTUNE_REBUILD": "1"} if options.rebuild else {}
    return native.with_library(scratch, {"LWSTUNE_RECORD": str(min(options.max_bytes, 2**60)), **rebuild}, command)


def _name_of(command: Sequence[str]) -> str:
    """The program and its script. Its other arguments may be private, and this name is exported."""
    scripts = [word for word in command[1:2] if os.path.isfile(word)]
    return " ".join(os.fsencode(Path(word).name).decode(errors="replace") for word in [command[0], *scripts])


def _entries(launches: Launches, scratch: Path, overrides: Sequence[str]) -> list[Entry]:
    """Those that took the most time come first. The others are added to `launches.skipped`."""
    entries, source_of = [], cache(read_source)
    for recorded in sorted(launches.recorded, key=lambda recorded: (-recorded.ns, -recorded.count)):
        try:
            source = source_of(scratch, recorded.launch.code, recorded.launch.options)
            analysis = examine(source, recorded.launch, recorded.devices[0])
            workload = as_workload(recorded, source, analysis, scratch / "data")
            override = not analysis.group_blind and any(fnmatchcase(workload.kernel, each) for each in overrides)
            entries.append(Entry(replace(workload, override=override), recorded, analysis))
        except InputError as error:
            launches.skipped[f"{recorded.launch.kernel}: {error}"] += recorded.count
    return entries


def _within_cap(entries: list[Entry], max_bytes: int, skipped: Counter[str]) -> list[Entry]:
    kept = []
    arrays: dict[str, int] = {}
    for entry in entries:
        needed = arrays | {array_name(memory): memory.nbytes for memory in entry.workload.memories if memory.file}
        if sum(needed.values()) > max_bytes:
            skipped[f"{entry.workload.kernel}: {OVER_CAP.format(cap=max_bytes / 2**20)}"] += entry.recorded.count
        else:
            arrays = needed
            kept.append(entry)
    return kept
