"""Reading an exchange file line by line, within stated limits."""

from collections.abc import Iterator
from pathlib import Path

from lwstune.errors import InputError
from lwstune.textfile import open_text

MAX_FILE_BYTES = 2 << 30


def numbered_lines(path: Path, max_line: int) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped."""
    with open_text(path, MAX_FILE_BYTES) as file:
        for number, line in enumerate(iter(lambda: file.readline(max_line + 1), ""), 1):
            if len(line) > max_line:
                raise InputError(
                    f"{path}: line {number}: over the limit of {max_line} characters; check the file's format"
                )
            if line.strip():
                yield number, line.strip()
