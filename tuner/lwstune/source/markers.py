"""The lines that a self-contained source gains: where its parts came from, and the code that it is filed under."""

import re
from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple
from urllib.parse import quote, unquote

from lwstune.workload.key import STAMP, code_of, digest

UNNAMED = "<source>"
# A text that has these needs its line markers, as its code is the same wherever the headers begin and end.
OF_THE_LINE = re.compile("__LINE__|__builtin_LINE")

_HEADER = "//lwstune header "
_MARKER = re.compile(rf'^(?:{STAMP}|{_HEADER}|#line \d+ "[^"\n]*" //lwstune).*\n', re.MULTILINE)


class Origin(NamedTuple):
    """The main text, or a header that was inlined into it."""

    name: str  # as the #include gives it; empty for the main text
    includer: int | None  # a position among the origins
    sha256: str  # of the raw bytes


def line_marker(line: int, name: str) -> str:
    """Makes a compiler's messages about the next line name the user's file and line."""
    plain = "".join(c if c.isprintable() and c not in '"?' else "_" for c in name.replace("\\", "/"))
    return f'#line {line} "{plain}" //lwstune\n'


def without_markers(text: str) -> str:
    return _MARKER.sub("", text)


def stamp(text: str, code: str, parts: Sequence[Origin]) -> str:
    """The text, such that `code_of` gives `code` and `origins` gives `parts`."""
    headers = [f"{_HEADER}{part.includer} {part.sha256} {quote(part.name)}\n" for part in parts[1:]]
    first, rest = f"{STAMP}{parts[0].sha256} {code}", "".join([*headers, text])
    checksum = digest(f"{first}\n{rest}")
    return f"{first} {checksum}\n{rest}"


def is_stamped(text: str) -> bool:
    """False once the text has been edited."""
    return text.startswith(STAMP) and code_of(text) != digest(text)


def origins(text: str) -> tuple[Origin, ...]:
    """What a self-contained text was made from: the main text first, and each header after its includer."""
    if not is_stamped(text):
        return (Origin("", None, sha256(text.encode(errors="surrogatepass")).hexdigest()),)
    main = Origin("", None, text[len(STAMP) :].partition(" ")[0])
    headers = re.findall(rf"^{_HEADER}(\d+) (\w+) (\S+)$", text, re.MULTILINE)
    return main, *(Origin(unquote(name), int(includer), raw) for includer, raw, name in headers)
