"""Reading an exchange file, which may be a pipe, within stated limits."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from lwstune.errors import InputError
from lwstune.textfile import decode, write_error
from lwstune.workload.results import TIMESTAMP_FORMAT

MAX_FILE_BYTES = 2 << 30


class InputFile(NamedTuple):
    """A file that can be read more than once."""

    name: Path  # as the user gave it
    path: Path  # the same, or a copy of what a pipe held

    def __str__(self) -> str:
        return str(self.name)

    @property
    def saved_at(self) -> str:
        return datetime.fromtimestamp(self.path.stat().st_mtime, UTC).strftime(TIMESTAMP_FORMAT)

    def start(self) -> str:
        with self.path.open("rb") as file:
            return decode(file.read(1024))

    def numbered_lines(self, max_line: int) -> Iterator[tuple[int, str]]:
        """The lines that are not blank. Each is decoded by itself, as files that were joined have a BOM each."""
        with self.path.open(encoding="latin-1") as file:  # bytes, split at any line ending
            for number, raw in enumerate(iter(lambda: file.readline(max_line + 1), ""), 1):
                if "\0" in raw:  # as in UTF-16
                    raise InputError(f"{self}: line {number}: not UTF-8 text; save it as UTF-8")
                if len(raw) > max_line:
                    raise InputError(
                        f"{self}: line {number}: over the limit of {max_line} characters; check the file's format"
                    )
                if (line := decode(raw.encode("latin-1"))).strip():
                    yield number, line.rstrip("\n")


@contextmanager
def input_file(name: Path) -> Iterator[InputFile]:
    too_long = InputError(f"{name}: over the limit of {MAX_FILE_BYTES >> 20} MiB; split it")
    try:
        stream = name.open("rb")
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}; check the path") from None
    with stream:
        if name.is_file():
            if name.stat().st_size > MAX_FILE_BYTES:
                raise too_long
            yield InputFile(name, name)
            return
        with tempfile.NamedTemporaryFile(buffering=0) as copy:
            while chunk := stream.read(1 << 20):
                if copy.tell() + len(chunk) > MAX_FILE_BYTES:
                    raise too_long
                try:
                    while chunk:
                        chunk = chunk[copy.write(chunk) :]
                except OSError as error:
                    raise write_error(f"a copy of {name}", error, "set TMPDIR") from None
            yield InputFile(name, Path(copy.name))
