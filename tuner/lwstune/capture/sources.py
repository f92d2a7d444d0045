"""The source of a recorded program, as one text that compiles as its files did.

A journal has sources/CODE.cl, the text that was hashed. That text knows nothing of guards and conditionals, so if the
program has includes or was linked from several units, the C library also writes what it read, as sources/CODE.jsonl:

    {path, text}                      a file; an empty path starts a unit, and is its main text
    {includer, name, quoted, found}   an #include in that unit, and the path that it led to, or null
"""

import json
from collections.abc import Sequence
from pathlib import Path

from lwstune.capture import journal, native
from lwstune.capture.units import Unit, join_units
from lwstune.errors import InputError
from lwstune.source.binary import binary_of
from lwstune.source.markers import Origin, is_stamped, stamp
from lwstune.workload.key import code_of


def read_source(folder: Path, code: str, options: Sequence[str]) -> str:
    files = folder / "sources" / f"{code}.jsonl"
    try:
        text = files.with_suffix(".cl").read_text("utf-8")
        lines = list(map(json.loads, files.read_bytes().splitlines())) if files.exists() else []
    except (OSError, ValueError):
        raise InputError("its source could not be saved") from None
    if lines:
        text = join_units(_units(lines), options)
    elif not is_stamped(text) and binary_of(text) is None and native.has_library():
        join_units([Unit({"": text}, {})], options)  # refuses an #include that the library passed over
    return text if code_of(text) == code else stamp(text, code, [Origin("", None, code)])


def _units(lines: Sequence[journal.Line]) -> list[Unit]:
    units = []
    for line in lines:
        if line.get("path") == "":
            units.append(Unit({}, {}))
        if "path" in line:
            units[-1].texts[line["path"]] = line["text"]
        else:
            units[-1].includes[line["includer"], line["name"], line["quoted"]] = line["found"]
    return units
