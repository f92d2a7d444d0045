"""The code of a source: the hash of its text with every #include replaced by the file, whatever surrounds it.

Stored rows are filed under this hash and the native layer computes it too, so the rule cannot change. The text is
only hashed, never built, as the rule knows nothing of guards and conditionals.
"""

import re
from hashlib import sha256

from lwstune.errors import InputError
from lwstune.source.headers import MAX_SOURCE_BYTES, Headers, SourceFile

_MAX_INCLUDES = 1_000_000
# Comments and strings are matched too, so that an #include inside one is passed over.
_INCLUDE = re.compile(
    r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"'
    r'|^[ \t]*#[ \t]*include\b[ \t]*(?:["<](?P<name>[^">\n]+)[">]|(?P<macro>\w+))',
    re.DOTALL | re.MULTILINE,
)
_PRAGMA_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.MULTILINE)


class _NoFlatText(Exception):
    pass


def flat_code(main: SourceFile, headers: Headers, compiled: set[SourceFile]) -> str | None:
    """None if there is no such text within the limits, or if it lacks one of the `compiled` files."""
    hashed, length, includes = sha256(), 0, 0
    parts: dict[SourceFile, list[str | SourceFile]] = {}
    only_once: set[SourceFile] = set()
    open_files: set[SourceFile] = set()

    def add(file: SourceFile) -> None:
        nonlocal length, includes
        if file not in parts:
            text, pragmas = (file.text, 0) if file is main else _PRAGMA_ONCE.subn("", file.text)
            only_once.update([file] if pragmas else [])
            parts[file] = _split(text, file, headers)
        open_files.add(file)
        includes += len(parts[file]) // 2
        for part in parts[file]:
            if isinstance(part, str):
                length += len(part)
                hashed.update(part.encode())
            elif part not in open_files and part not in only_once:
                add(part)
        open_files.remove(file)
        if length > MAX_SOURCE_BYTES or includes > _MAX_INCLUDES:
            raise _NoFlatText

    try:
        add(main)
    except (_NoFlatText, InputError, RecursionError):
        return None
    return hashed.hexdigest()[:32] if compiled <= parts.keys() else None


def _split(text: str, file: SourceFile, headers: Headers) -> list[str | SourceFile]:
    parts: list[str | SourceFile] = []
    position = 0
    for match in _INCLUDE.finditer(text):
        if match["macro"]:
            raise _NoFlatText
        if match["name"] and (header := headers.find(match["name"], file)):
            parts += [text[position : match.start()], header]
            position = match.end()
    return [*parts, text[position:]]
