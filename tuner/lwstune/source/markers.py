"""The lines that a self-contained source gains: where its parts came from, and the code that it is filed under."""

import re

from lwstune.workload.key import STAMP, code_of, digest

UNNAMED = "<source>"
# A text that has these needs its line markers, as its code is the same wherever the headers begin and end.
OF_THE_LINE = re.compile("__LINE__|__builtin_LINE")

# Earlier releases also wrote a `header` line for each file.
_MARKER = re.compile(rf'^(?:{STAMP}|//lwstune header |#line \d+ "[^"\n]*" //lwstune).*\n', re.MULTILINE)


def line_marker(line: int, name: str) -> str:
    """Makes a compiler's messages about the next line name the user's file and line."""
    plain = "".join(c if c.isprintable() and c not in '"?' else "_" for c in name.replace("\\", "/"))
    return f'#line {line} "{plain}" //lwstune\n'


def without_markers(text: str) -> str:
    return _MARKER.sub("", text)


def stamp(text: str, code: str) -> str:
    """The text, such that `code_of` gives `code`."""
    checksum = digest(f"{STAMP}{code}\n{text}")
    return f"{STAMP}{code} {checksum}\n{text}"


def is_stamped(text: str) -> bool:
    """False once the text has been edited."""
    return text.startswith(STAMP) and code_of(text) != digest(text)
