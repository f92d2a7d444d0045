"""Writing a recording's folder: its suite, its sources and its buffers."""

import itertools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tomlkit

from lwstune.capture.launches import Recorded
from lwstune.capture.samples import Table, array_file
from lwstune.opencl.verdicts import reason_and_cure, why_left_alone
from lwstune.source.facts import Analysis
from lwstune.textfile import one_line, replace_text, replacing
from lwstune.workload.arguments import Memory
from lwstune.workload.dtypes import DTYPES
from lwstune.workload.gains import Part


class Entry(NamedTuple):
    recorded: Recorded
    analysis: Analysis
    source: str
    table: Table  # gains `source` when that is saved, and `share` once all times are known
    memories: list[Memory]  # those that need a file

    @property
    def kernel(self) -> str:
        return self.recorded.launch.kernel

    @property
    def can_change(self) -> bool:
        """Whether `run` may give it another size."""
        return "override" in self.table or self.analysis.group_blind

    def left_alone(self) -> Part:
        why = reason_and_cure(why_left_alone(self.kernel, self.source, self.analysis))
        launch, counts = self.recorded.launch, (self.table.get("share", 0), self.recorded.count)
        return Part(self.kernel, "left", why["reason"], *counts, cure=why["cure"], launch=launch.key, code=launch.code)


def _save_array(memory: Memory, path: Path) -> None:
    raw: Any = np.memmap(str(memory.file), np.uint8, "r")
    if raw.size < memory.nbytes:
        raw = np.pad(raw, (0, memory.nbytes - raw.size))
    with replacing(path) as draft:
        path.parent.mkdir(exist_ok=True)
        with draft.open("wb") as file:
            np.save(file, raw.view(DTYPES[memory.dtype].numpy).reshape(memory.shape))


def _save_source(source: str, stem: str, folder: Path, overwrite: bool) -> str:
    """Returns the file's name. One that holds anything else may hold the user's edits."""
    path, numbers = folder / f"{stem}.cl", itertools.count(2)
    while not overwrite and path.exists() and path.read_bytes() != source.encode():
        path = folder / f"{stem}-{next(numbers)}.cl"
    with replace_text(path) as file:
        file.write(source)
    return path.name


def save_files(entries: Sequence[Entry], folder: Path, overwrite: bool) -> None:
    names: dict[str, str] = {}
    for entry in entries:
        if (code := entry.recorded.launch.code) not in names:
            names[code] = _save_source(entry.source, f"{entry.kernel[:100]}-{code[:8]}", folder, overwrite)
        entry.table["source"] = names[code]
        for memory in entry.memories:
            if not (path := folder / array_file(memory)).exists():
                _save_array(memory, path)


def _inline(table: dict[str, Any]) -> Any:
    inline = tomlkit.inline_table()
    inline.update({key: _inline(value) if isinstance(value, dict) else value for key, value in table.items()})
    return inline


def _commented(entry: Entry) -> Any:
    table, fields, share = tomlkit.table(), entry.table, entry.table.get("share")
    table.add(tomlkit.comment("Could not be timed" if share is None else f"{share:.1%} of device time"))
    if not entry.can_change:
        table.add(tomlkit.comment(f"`run` leaves it alone: {one_line(entry.analysis.reason)}"))
    for key, value in fields.items():
        if key != "args":
            table[key] = _inline(value) if key == "buffers" else value
    args, parameters = tomlkit.array(), entry.analysis.parameters
    for index, arg in enumerate(fields.get("args", ())):
        args.add_line(_inline(arg), indent="  ", comment=(parameters and parameters[index].name) or None)
    args.add_line(indent="")
    table["args"] = args
    return table


def write_suite(path: Path, entries: Sequence[Entry], skipped: Counter[str]) -> None:
    document, tables = tomlkit.document(), tomlkit.aot()
    document.add(tomlkit.comment("Recorded by lwstune, in order of device time. Edit or delete entries as you like."))
    for reason, count in skipped.items():
        document.add(tomlkit.comment(f"Skipped {count} of {one_line(reason)}"))
    for entry in entries:
        tables.append(_commented(entry))
    document["workload"] = tables
    with replace_text(path) as file:
        file.write(tomlkit.dumps(document))
