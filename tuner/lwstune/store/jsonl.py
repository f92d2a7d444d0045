"""JSON Lines: lossless, stably ordered and versioned, fit to keep in git."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

import msgspec

from lwstune.errors import InputError
from lwstune.store.lines import numbered_lines
from lwstune.workload.results import Entry

FORMAT_VERSION = 1
MAX_LINE = 64 << 20


class _Header(msgspec.Struct):
    format: str
    version: int


def write(entries: Iterable[Entry], file: TextIO) -> None:
    print(msgspec.json.encode(_Header("lwstune", FORMAT_VERSION)).decode(), file=file)
    for entry in entries:
        print(msgspec.json.encode(entry).decode(), file=file)


def read(path: Path) -> Iterator[Entry]:
    decoder: msgspec.json.Decoder[Entry] = msgspec.json.Decoder(Entry)
    header = None
    for number, line in numbered_lines(path, MAX_LINE):
        try:
            # A later header is where two files were joined.
            if header is None or line.startswith('{"format"'):
                header = msgspec.json.decode(line, type=_Header)
                if header.format != "lwstune" or header.version > FORMAT_VERSION:
                    raise InputError(
                        f"{path}: line {number}: is format {header.format!r} version {header.version}, and this "
                        f"release reads 'lwstune' up to version {FORMAT_VERSION}; upgrade lwstune"
                    )
            else:
                yield decoder.decode(line)
        except (msgspec.DecodeError, RecursionError) as error:
            expected = "a record" if header else "the header"
            raise InputError(
                f"{path}: line {number}: not {expected} of an lwstune export ({error}); mend it or export again"
            ) from None
    if header is None:
        raise InputError(f"{path}: is empty; make it with `lwstune export`")
