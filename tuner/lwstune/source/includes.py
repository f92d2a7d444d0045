"""Kernel source and build options in the one form that is hashed, stored and built."""

import re
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from lwstune.errors import InputError
from lwstune.textfile import read_text

MAX_SOURCE_BYTES = 16 << 20

# Comments and strings are matched too, so that an #include inside one is passed over.
_INCLUDE = re.compile(
    r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"'
    r'|^[ \t]*#[ \t]*include\b[ \t]*(?:["<](?P<name>[^">\n]+)[">]|(?P<macro>\w+))',
    re.DOTALL | re.MULTILINE,
)
_PRAGMA_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.MULTILINE)


def resolve_includes(text: str, folders: Iterable[str | Path]) -> str:
    """Inline each #include found in `folders` or among pyopencl's headers.

    One that is not found stays: it may be the driver's own, or sit in a branch that is not compiled.
    """
    search = [Path(folder) for folder in folders]
    if (spec := find_spec("pyopencl")) and spec.origin:
        search.append(Path(spec.origin).parent / "cl")
    only_once: set[Path] = set()

    def expand(text: str, open_files: tuple[Path, ...]) -> str:
        def replace(match: re.Match[str]) -> str:
            if match["macro"]:
                raise InputError(f"`#include {match['macro']}` cannot be followed; name the file in quotes")
            if not match["name"]:
                return match[0]
            places = [folder / match["name"] for folder in [*(f.parent for f in open_files[-1:]), *search]]
            path = next((place.resolve() for place in places if place.is_file()), None)
            if path is None:
                return match[0]
            if path in open_files or path in only_once:
                return ""
            body, pragmas = _PRAGMA_ONCE.subn("", read_text(path, MAX_SOURCE_BYTES))
            if pragmas:
                only_once.add(path)
            return expand(body, (*open_files, path))

        expanded = _INCLUDE.sub(replace, text)
        if len(expanded) > MAX_SOURCE_BYTES:
            raise InputError(f"the source with its includes is over the limit of {MAX_SOURCE_BYTES >> 20} MiB")
        return expanded

    return expand(text.removeprefix("\ufeff").replace("\r\n", "\n"), ())
