"""Finding and reading source files."""

import os
from collections.abc import Iterable
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

from lwstune.errors import InputError
from lwstune.source.directives import Directive, find_directives, without_comments
from lwstune.textfile import decode

MAX_SOURCE_BYTES = 16 << 20


class SourceTooLarge(InputError):
    def __init__(self) -> None:
        super().__init__(f"the source with its includes is over the limit of {MAX_SOURCE_BYTES >> 20} MiB")


class SourceFile:
    """The main text has no `path`."""

    def __init__(self, text: str, path: Path | None = None) -> None:
        self.text, self.path = text, path

    @cached_property
    def uncommented(self) -> str:
        return without_comments(self.text)

    @cached_property
    def directives(self) -> list[Directive]:
        return find_directives(self.uncommented)


def source_file(raw: bytes, path: Path | None = None, from_disk: bool = True) -> SourceFile:
    text = decode(raw).replace("\r\n", "\n")
    return SourceFile(text.replace("\r", "\n") if from_disk else text, path)


def read_bytes(path: Path, room: int = MAX_SOURCE_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            raw = b"" if path.stat().st_size > room else file.read(room + 1)
        if max(len(raw), path.stat().st_size) > room:
            raise InputError(f"{path}: takes the source over the limit of {MAX_SOURCE_BYTES >> 20} MiB; split it")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from None
    return raw


class Headers:
    """The headers in some folders and pyopencl's own. Each is read once."""

    def __init__(self, folders: Iterable[str | Path]) -> None:
        self._folders = [Path(folder) for folder in folders]
        if (spec := find_spec("pyopencl")) and spec.origin:
            self._folders.append(Path(spec.origin).parent / "cl")
        self._found: dict[tuple[str, SourceFile, bool], SourceFile | None] = {}
        self._files: dict[Path, SourceFile] = {}
        self._room = MAX_SOURCE_BYTES

    def find(self, name: str, includer: SourceFile, quoted: bool = True) -> SourceFile | None:
        key = name, includer, quoted
        if key not in self._found:
            beside = [includer.path.parent] if includer.path else []
            folders = beside + self._folders if quoted else self._folders + beside
            path = next((folder / name for folder in folders if os.path.isfile(folder / name)), None)
            self._found[key] = self._read(path.resolve()) if path else None
        return self._found[key]

    def _read(self, path: Path) -> SourceFile:
        if path not in self._files:
            raw = read_bytes(path, self._room)
            self._room -= len(raw)
            self._files[path] = source_file(raw, path)
        return self._files[path]
