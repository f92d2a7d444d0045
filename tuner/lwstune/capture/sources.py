"""The source of a recorded program, as one text that compiles as its files did.

A journal has sources/CODE.cl, the text that was hashed. That text knows nothing of guards and conditionals, so if the
program has includes or was linked from several units, the C library also writes what it read, as sources/CODE.jsonl:

    {path, text}                      a file; an empty path starts a unit, and is its main text
    {includer, name, quoted, found}   an #include in that unit, and the path that it led to, or null
"""

import json
import re
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from lwstune.capture import journal
from lwstune.capture.units import Unit, join_units
from lwstune.errors import InputError
from lwstune.source.binary import binary_of
from lwstune.source.markers import OF_THE_LINE, is_stamped, stamp, without_markers
from lwstune.workload.key import code_of

_DEPENDS_ON_FILES = re.compile(r"pragma\W+once\b|__has_include")


def read_source(folder: Path, code: str, options: Sequence[str]) -> str:
    files = folder / "sources" / f"{code}.jsonl"
    try:
        text = files.with_suffix(".cl").read_text("utf-8")
        lines = list(map(json.loads, files.read_bytes().splitlines())) if files.exists() else []
    except (OSError, ValueError):
        raise InputError("its source could not be saved") from None
    if lines:
        units = _units(lines)
        joined = join_units(units, options)
        # The hashed text is preferred, since a plan takes variants only from text that it can check against the code.
        is_exact = len(units) == 1 and (_lines(without_markers(joined)) == _lines(text) or _drops_nothing(units[0]))
        text = text if is_exact and not OF_THE_LINE.search(text) else joined
    elif not is_stamped(text) and binary_of(text) is None:
        join_units([Unit({"": text}, {})], options)  # refuses an #include that the library passed over
    return text if code_of(text) == code else stamp(text, code)


def _lines(text: str) -> list[str]:
    return [line for line in text.split("\n") if line.strip()]


def _drops_nothing(unit: Unit) -> bool:
    """The hashed text leaves out a header that is open already, or that has `#pragma once` and was met before."""
    if any(_DEPENDS_ON_FILES.search(text) for text in unit.texts.values()):
        return False
    order: TopologicalSorter[str | None] = TopologicalSorter()
    for (includer, _, _), path in unit.includes.items():
        order.add(includer, path)
    try:
        order.prepare()
    except CycleError:
        return False
    return True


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
