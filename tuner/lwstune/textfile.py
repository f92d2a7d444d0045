"""Reading users' text files and replacing output files whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from lwstune.errors import InputError


@contextmanager
def open_text(path: Path, max_bytes: int) -> Iterator[TextIO]:
    """Open UTF-8 text, with or without a BOM and with any line ending."""
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path}: over the limit of {max_bytes >> 20} MiB; split it")
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from None


def read_text(path: Path, max_bytes: int) -> str:
    with open_text(path, max_bytes) as file:
        return file.read()


@contextmanager
def replace_text(path: Path) -> Iterator[TextIO]:
    """Write a file that appears whole or not at all."""
    direct = path.exists() and not path.is_file()  # such as /dev/stdout, which must not be replaced
    draft = path if direct else path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("w", encoding="utf-8", newline="\n") as file:
            yield file
        if not direct:
            draft.replace(path.resolve())
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror}); choose another path") from None
    finally:
        if not direct and draft.exists():
            draft.unlink()


def printable(text: str) -> str:
    """Control characters, which would steer a terminal or break XML, as their escapes. Line breaks stay."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)
