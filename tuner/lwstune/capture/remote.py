"""A program on another device, under the library. The files through which the two talk are carried over the link.

So all that reads a journal, judges kernels or stores what was learned works here as it does for a local program.
"""

import os
import re
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from lwstune.capture import ledger, process
from lwstune.device import binaries, targets
from lwstune.device.folder import DeviceFolder, Listing
from lwstune.device.wire import Fact
from lwstune.errors import CannotRun, InputError
from lwstune.textfile import decode

_POLL_S, _LEARNED_EVERY_S = 0.05, 5.0
_SPARE_BYTES = 1 << 30  # beside recorded buffers: sources, notes and journals
_LAST_WORDS_S = 3.0
# What may come home. Verdicts are made here, so none does.
_JOURNAL = re.compile(r"journal/(\w+\.counts|\w+\.jsonl|ledger|refused|data/\w+)")
_LEARNED = re.compile(r"home/(sites/\w+/\w+\.(json|part|varying)|crashes/[\w-]+)")
_SOURCE = re.compile(r"\w+/sources/[0-9a-f]{32}\.(cl|jsonl)")
_QUESTION = re.compile(r"journal/questions/\w+")


def load_library(folder: DeviceFolder) -> dict[str, str]:
    """Copies the C library there. Returns the settings under which a program uses it."""
    agent = folder.agent
    layers, search_path, named = (
        agent.fact(Fact.SETTING, name) for name in ("OPENCL_LAYERS", "LD_LIBRARY_PATH", "LWSTUNE_OPENCL")
    )
    loader, has_layers = agent.fact(Fact.LOADER), agent.fact(Fact.HAS_LAYERS)
    stands_in = bool(named.text() or not has_layers.text())
    names = ["libOpenCL.so.1", "libOpenCL.so"] if stands_in else ["liblwstune.so"]
    for name in names:
        folder.put(f"lib/{name}", binaries.library_for(agent.place.machine).read_bytes())
    folder.put("journal/questions/.keep", b"")
    settings = {"OPENCL_LAYERS": ":".join(filter(None, [f"{folder.path}/lib/{names[0]}", layers.text()]))}
    if stands_in:
        settings["LD_LIBRARY_PATH"] = ":".join(filter(None, [f"{folder.path}/lib", search_path.text()]))
        settings["LWSTUNE_OPENCL"] = loader.text()
    return settings | {"LWSTUNE_JOURNAL": f"{folder.path}/journal"}


def _only(pattern: re.Pattern[str], files: Listing) -> Listing:
    return {name: state for name, state in files.items() if pattern.fullmatch(name)}


def fetch_journal(folder: DeviceFolder, journal: Path) -> None:
    files = folder.listing("journal")
    _fetch_sources(folder, files, "journal", journal)
    folder.fetch(_only(_JOURNAL, files), "journal", journal, again=True)


def _fetch_sources(folder: DeviceFolder, files: Listing, under: str, into: Path) -> None:
    """A verdict is kept under the hash that names its source, so a source that has another hash is dropped."""
    for path in folder.fetch(_only(_SOURCE, files), under, into):
        if path.suffix == ".cl" and not sha256(path.read_bytes()).hexdigest().startswith(path.stem):
            path.unlink()


class _Courier:
    """`settings` are the library's, with paths of this machine."""

    def __init__(self, folder: DeviceFolder, journal: Path, settings: Mapping[str, str]) -> None:
        self._folder, self._journal = folder, journal
        self._answers, self._home = (
            Path(settings[name]) if name in settings else None for name in ("LWSTUNE_ANSWERS", "LWSTUNE_LEARN")
        )
        self._answered: set[str] = set()
        self._lent: list[Path] = []  # what earlier runs left unfinished
        self._learned_at = time.monotonic()
        self.settings = {name: value for name, value in settings.items() if name != "LWSTUNE_PLAN_OF"}
        self.settings |= load_library(folder)
        for name, there in ("LWSTUNE_PLAN", "plan"), ("LWSTUNE_ANSWERS", "answers"), ("LWSTUNE_LEARN", "home"):
            if name in settings:
                self.settings[name] = f"{folder.path}/{there}"
        if "LWSTUNE_PLAN" in settings:
            folder.put("plan", Path(settings["LWSTUNE_PLAN"]).read_bytes())
        for path in self._home.rglob("*") if self._home else ():
            with suppress(OSError):
                if self._home and _LEARNED.fullmatch(name := f"home/{path.relative_to(self._home)}"):
                    folder.put(name, path.read_bytes())
                    self._lent.append(path)
        self._send_answers()
        folder.flush()
        clock = folder.agent.fact(Fact.CLOCK).text()[:18]
        folder.put("journal/ledger", ledger.started_at(int(clock) if clock.isdecimal() else 0))

    def _send_answers(self) -> None:
        for path in self._answers.iterdir() if self._answers else ():
            with suppress(OSError):
                if path.name not in self._answered and "." not in path.name:
                    self._folder.put(f"answers/{path.name}", path.read_bytes())
                    self._answered.add(path.name)

    def carry(self) -> None:
        """While the program runs."""
        self._send_answers()
        questions = _only(_QUESTION, self._folder.listing("journal/questions"))
        self._folder.flush()
        if self._answers and self._folder.has_new(questions):
            _fetch_sources(self._folder, self._folder.listing("journal/sources"), "journal", self._journal)
            self._folder.fetch(questions, "journal", self._journal)
        if self._home and time.monotonic() > self._learned_at + _LEARNED_EVERY_S:
            # The marks of a living process must not come home: they would pass for those of one that crashed.
            self._fetch_learned(self._home, self._folder.listing("home/sites"))

    def _fetch_learned(self, home: Path, files: Listing) -> None:
        _fetch_sources(self._folder, self._folder.listing("home/sources"), "home", home)
        self._folder.fetch(_only(_LEARNED, files), "home", home)
        self._learned_at = time.monotonic()

    def bring_home(self) -> None:
        fetch_journal(self._folder, self._journal)
        if self._home:
            self._fetch_learned(self._home, files := self._folder.listing("home"))
            for path in self._lent:
                if f"home/{path.relative_to(self._home)}" not in files:
                    path.unlink(missing_ok=True)


@contextmanager
def _catching_signals() -> Iterator[list[int]]:
    caught: list[int] = []
    previous = {number: signal.signal(number, lambda got, _: caught.append(got)) for number in process.PASSED_ON}
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def wait_for(on: str, command: Sequence[str], journal: Path, settings: Mapping[str, str]) -> int:
    """As `process.wait_for`. The program's streams are those of a second connection, which we never touch."""
    with DeviceFolder(on, int(settings.get("LWSTUNE_RECORD", 0)) + _SPARE_BYTES) as folder:
        courier = _Courier(folder, journal, settings)
        # In a file, so that no shell reads them.
        words = [*map("=".join, courier.settings.items()), "", *command]
        folder.put("command", b"".join(os.fsencode(word) + b"\0" for word in words))
        folder.flush()
        script = f'exec "$d/{folder.agent.place.name}" run "$d/{folder.name}"'
        with _catching_signals() as caught, subprocess.Popen(targets.shell_command(on, script)) as link:
            try:
                while link.poll() is None:
                    if caught:
                        folder.put("signal", b"%d" % targets.linux_signal(caught.pop(0)))
                    courier.carry()
                    with suppress(subprocess.TimeoutExpired):
                        link.wait(_POLL_S)
            finally:
                link.kill()
        status = _exit_status(folder, command)
        courier.bring_home()
        folder.agent.refuse_full_disk(folder.agent.fact(Fact.FULL_FOLDER).text() * ("LWSTUNE_RECORD" in settings))
        return status


def _exit_status(folder: DeviceFolder, command: Sequence[str]) -> int:
    error, status = (decode(folder.read(name, 4) or b"") for name in ("errno", "status"))
    if error.isdecimal():
        raise InputError(
            f"{command[0]}: cannot be started on {folder.on} ({os.strerror(int(error))}); give its path there"
        )
    if not re.fullmatch(r"-?\d+", status) or not -signal.NSIG < int(status) < 256:
        folder.agent.refuse_full_disk(folder.agent.fact(Fact.FULL_FOLDER).text())
        raise CannotRun(f"{folder.on}: the link was lost, and the program was stopped; run the same command again")
    return int(status)
