"""The folder that an agent keeps on its device for a program under the library, and carrying files to and from it."""

import errno
import os
import re
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Self

from lwstune.device.agent import Agent, Answer, ChildLost
from lwstune.device.wire import Op
from lwstune.errors import CannotRun
from lwstune.textfile import replacing

_CHUNK_BYTES = 4 << 20
_LONGEST_LISTING = 32 << 20
# All that the library writes has such a name. Any other could lead out of the folder that it is copied to.
_ENTRY = re.compile(rb"(\d{1,15}) (\d{1,20}) ((?:\w[\w.-]{0,99}/){0,4}\w[\w.-]{0,99})")

Listing = dict[str, tuple[int, int]]  # each file's size and inode


def read_listing(data: bytes) -> Listing:
    matches = map(_ENTRY.fullmatch, data.split(b"\0"))
    return {match[3].decode(): (int(match[1]), int(match[2])) for match in matches if match}


class DeviceFolder:
    """It is removed, and the program in it killed, when the agent ends for whatever reason."""

    def __init__(self, on: str, most_bytes: int) -> None:
        self.on, self.name = on, f"run-{secrets.token_hex(8)}"
        self.agent = Agent(on, self.name)
        self.path = f"{self.agent.place.folder}/{self.name}"
        self._allowed = most_bytes  # that may still come home
        self._fetched: Listing = {}
        self._puts: list[Answer] = []
        self._queued_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, _: object) -> None:
        self.agent.close()
        if isinstance(error, ChildLost):
            raise CannotRun(f"{self.on}: the agent failed: {error}") from None

    def put(self, name: str, contents: bytes) -> None:
        """It is sent with the next `flush`, at the latest."""
        self._puts.append(self.agent.ask(Op.PUT, data=name.encode() + b"\0" + contents))
        self._queued_bytes += len(contents)
        if self._queued_bytes > _CHUNK_BYTES:
            self.flush()

    def flush(self) -> None:
        puts, self._puts, self._queued_bytes = self._puts, [], 0
        for status in (answer.status for answer in puts if answer.status):
            why = "its disk is full; make room" if status == errno.ENOSPC else os.strerror(min(abs(status), 999))
            raise CannotRun(f"{self.on}: cannot write to {self.path}: {why}")

    def listing(self, under: str) -> Listing:
        return read_listing(self.agent.ask(Op.LIST, data=under.encode() + b"\0", most=_LONGEST_LISTING).data())

    def read(self, name: str, nbytes: int) -> bytes | None:
        """Of a small file. None if it is not there."""
        answer = self._get(name, 0, nbytes)
        return None if answer.status else answer.data()

    def fetch(self, files: Listing, under: str, into: Path, again: bool = False) -> list[Path]:
        """Those that have changed since they were last fetched, or all `again`. Each appears whole, and is returned."""
        wanted = {name: state for name, state in files.items() if again or self._fetched.get(name) != state}
        self._allowed -= sum(size - self._fetched.get(name, (0, 0))[0] + 1 for name, (size, _) in wanted.items())
        if self._allowed < 0:
            raise CannotRun(f"{self.on}: the program left far more in {self.path} than the library writes")
        names, paths = list(wanted), []
        while names:
            asked, nbytes = [], 0
            while names and nbytes < _CHUNK_BYTES:  # many small files in one round trip
                name = names.pop(0)
                asked.append((name, self._get(name, 0, size := min(wanted[name][0], _CHUNK_BYTES))))
                nbytes += size + 64
            for name, first in asked:
                with suppress(FileNotFoundError):  # a draft, which the library has renamed since
                    self._save(name, first, wanted[name][0], path := into / name.removeprefix(under).lstrip("/"))
                    self._fetched[name] = wanted[name]
                    paths.append(path)
        return paths

    def has_new(self, files: Listing) -> bool:
        return not files.keys() <= self._fetched.keys()

    def _get(self, name: str, offset: int, nbytes: int) -> Answer:
        return self.agent.ask(Op.GET, offset, nbytes, data=name.encode() + b"\0", most=nbytes)

    def _save(self, name: str, first: Answer, size: int, path: Path) -> None:
        if first.status:
            raise FileNotFoundError
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft, draft.open("wb") as file:
            file.write(first.data())
            for offset in range(_CHUNK_BYTES, size, _CHUNK_BYTES):
                file.write(self._get(name, offset, min(_CHUNK_BYTES, size - offset)).data())
