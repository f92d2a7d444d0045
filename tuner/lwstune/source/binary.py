"""A program that exists only as a binary, written as comments so that it is stored and hashed like any source."""

import re

from lwstune.errors import InputError

# A suite may have put lines of its own before the title.
_TITLE = re.compile(r"(?:(?://lwstune|#line) .*\n)*// lwstune: program binary\n")


def binary_of(source: str) -> bytes | None:
    """None for ordinary source."""
    if not (title := _TITLE.match(source)):
        return None
    try:
        return bytes.fromhex(source[title.end() :].replace("//", ""))
    except ValueError:
        raise InputError("source: this recorded binary was edited; record the program again") from None
