"""The standard streams of a process that is the agent, or leads to it. Nothing here waits without a limit."""

import os
import select
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from lwstune.errors import CannotRun
from lwstune.textfile import decode, printable

POLL_S = 0.02
_CHUNK_BYTES = 1 << 20
_LONGEST_PREAMBLE = 1 << 16  # bytes that a shell's start-up files may print
_CONNECT_S = 180.0  # a person may be typing a password
_GOODBYE_S = 3.0


class Closed(Exception):
    """The other end has gone, or has fallen silent."""


class Link:
    def __init__(self, command: Sequence[str], is_remote: bool, environment: Mapping[str, str] | None = None) -> None:
        self.received = bytearray()
        self._is_remote = is_remote
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            # ssh needs the terminal, to ask about a host key. A local agent must not get its Ctrl-C.
            self._process = subprocess.Popen(
                command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=environment,
                start_new_session=not is_remote,
            )
        except OSError as error:
            self._log.close()
            raise CannotRun(f"{command[0]}: cannot be started ({error.strerror})") from None
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        os.set_blocking(self._input.fileno(), False)

    def pump(self, unsent: memoryview, seconds: float = POLL_S) -> tuple[int, int]:
        """Waits until some bytes move. Returns how many of `unsent` went out, and how many came in."""
        waiting = select.poll()
        waiting.register(self._output, select.POLLIN)
        if unsent:
            waiting.register(self._input, select.POLLOUT)
        ready = dict(waiting.poll(1000 * seconds))
        if self._output.fileno() in ready:
            if not (chunk := self._output.read(_CHUNK_BYTES)):
                raise Closed
            self.received += chunk
            return 0, len(chunk)
        if not ready:
            return 0, 0
        try:
            return self._input.write(unsent) or 0, 0
        except BrokenPipeError:  # what it said before it went is still to be read
            return len(unsent), 0

    def nudge(self, data: bytes) -> None:
        """A few bytes, which go out whole or not at all."""
        with suppress(OSError, ValueError):
            self._input.write(data)

    def line_starting(self, *starts: bytes) -> bytes:
        """Skips any other lines."""
        end, skipped = time.monotonic() + _CONNECT_S, 0
        while skipped + len(self.received) < _LONGEST_PREAMBLE + _CHUNK_BYTES and time.monotonic() < end:
            line, newline, _ = self.received.partition(b"\n")
            if not newline:
                self.pump(memoryview(b""))
                continue
            del self.received[: len(line) + 1]
            if line.startswith(starts):
                return bytes(line)
            skipped += len(line) + 1
        raise Closed

    def feed(self, data: bytes, seconds: float) -> int:
        """Gives it this as its whole input, and returns its exit status."""
        unsent, end = memoryview(data), time.monotonic() + seconds
        with suppress(Closed):
            while time.monotonic() < end:
                unsent = unsent[self.pump(unsent)[0] :]
                self.received.clear()
                if not unsent:
                    self._input.close()
        with suppress(subprocess.TimeoutExpired):
            return self._process.wait(_GOODBYE_S)
        return 1

    def kill(self) -> None:
        """From any thread. The agent's watchdog then ends the rest."""
        self._process.terminate()

    def close(self) -> str:
        """Returns the last lines of its standard error."""
        if self._log.closed:
            return ""
        self._input.close()
        self._output.close()
        if not self._is_remote:  # a process that the caller forked may hold its input open
            self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_GOODBYE_S if self._is_remote else None)
        self._process.kill()
        self._process.wait()
        with self._log:
            self._log.seek(max(self._log.seek(0, os.SEEK_END) - 600, 0))
            return printable(" ".join(decode(self._log.read()).split()))
