"""Writing a recording's folder: its suite, its sources and its buffers."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tomlkit

from lwstune.capture.entries import DATA_FOLDER, suite_entry
from lwstune.capture.launches import Recorded
from lwstune.source.facts import Analysis
from lwstune.textfile import one_line, replace_text, replacing
from lwstune.workload.arguments import Memory
from lwstune.workload.dtypes import DTYPES
from lwstune.workload.key import digest
from lwstune.workload.problem import Workload


class Entry(NamedTuple):
    workload: Workload
    recorded: Recorded
    analysis: Analysis

    @property
    def can_change(self) -> bool:
        """Whether `run` may give it another size."""
        return self.workload.override or self.analysis.group_blind


def array_name(memory: Memory) -> str:
    """Equal contents of one type and shape are stored once."""
    contents = Path(memory.file or "").name
    return digest(f"{contents} {memory.dtype} {memory.shape}")[:16] + ".npy"


def _save_array(memory: Memory, folder: Path) -> Memory:
    if memory.file is None:
        return memory
    path = folder / DATA_FOLDER / array_name(memory)
    if not path.exists():
        raw: Any = np.memmap(memory.file, np.uint8, "r")
        if raw.size < memory.nbytes:
            raw = np.pad(raw, (0, memory.nbytes - raw.size))
        with replacing(path) as draft:
            path.parent.mkdir(exist_ok=True)
            with draft.open("wb") as file:
                np.save(file, raw.view(DTYPES[memory.dtype].numpy).reshape(memory.shape))
    return replace(memory, file=str(path))


def _save_source(workload: Workload, stem: str, folder: Path, overwrite: bool) -> str:
    """Returns the file's name. One that holds anything else may hold the user's edits."""
    path, text = folder / f"{stem}.cl", workload.source.encode()
    numbers = itertools.count(2)
    while not overwrite and path.exists() and path.read_bytes() != text:
        path = folder / f"{stem}-{next(numbers)}.cl"
    with replace_text(path) as file:
        file.write(workload.source)
    return path.name


def save_files(entries: Sequence[Entry], folder: Path, overwrite: bool) -> list[dict[str, Any]]:
    """Write the sources and buffers, and return each entry's table."""
    names: dict[str, str] = {}
    tables = []
    for workload, recorded, _ in entries:
        code = recorded.launch.code
        if code not in names:
            names[code] = _save_source(workload, f"{workload.kernel[:100]}-{code[:8]}", folder, overwrite)
        memories = tuple(_save_array(memory, folder) for memory in workload.memories)
        tables.append({"source": names[code], **suite_entry(replace(workload, memories=memories))})
    return tables


def _inline(table: dict[str, Any]) -> Any:
    inline = tomlkit.inline_table()
    inline.update({key: _inline(value) if isinstance(value, dict) else value for key, value in table.items()})
    return inline


def _commented(entry: Entry, fields: dict[str, Any]) -> Any:
    table, share = tomlkit.table(), fields.get("share")
    table.add(tomlkit.comment("Could not be timed" if share is None else f"{share:.1%} of device time"))
    table.add(tomlkit.comment(f"Launches: {entry.recorded.count}"))
    if not entry.can_change:
        table.add(tomlkit.comment(f"`run` leaves it alone: {one_line(entry.analysis.reason)}"))
    for key, value in fields.items():
        if key != "args":
            table[key] = _inline(value) if key == "buffers" else value
    args, parameters = tomlkit.array(), entry.analysis.parameters
    for index, arg in enumerate(fields["args"]):
        args.add_line(_inline(arg), indent="  ", comment=(parameters and parameters[index].name) or None)
    args.add_line(indent="")
    table["args"] = args
    return table


def write_suite(path: Path, entries: Sequence[tuple[Entry, dict[str, Any]]], skipped: Counter[str]) -> None:
    document, tables = tomlkit.document(), tomlkit.aot()
    document.add(tomlkit.comment("Recorded by lwstune, in order of device time. Edit or delete entries as you like."))
    for reason, count in skipped.items():
        document.add(tomlkit.comment(f"Skipped {count} of {one_line(reason)}"))
    for entry, fields in entries:
        tables.append(_commented(entry, fields))
    document["workload"] = tables
    with replace_text(path) as file:
        file.write(tomlkit.dumps(document))
