"""Attending on the library while a program runs: having its questions answered, and storing what it learns."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from lwstune.capture import ledger, native, trays
from lwstune.errors import InputError, LwstuneError
from lwstune.source.release import release
from lwstune.workload.key import digest

LOCK_WAIT_S = 2.0  # a program must not wait long for a database that another holds
_BOOKED_NS = 5_000_000  # of processor time, at the least
_STORE_EVERY_S = 10.0
_MOST_JUDGES, _QUESTIONS_FOR_A_JUDGE, _MOST_WORKSHOPS = 4, 4, 12
_DEVICE_BYTES_FOR_A_WORKSHOP = 8 << 30  # its context takes some hundred MiB of a GPU's memory from the program
_KEPT_UNUSED_S = 30 * 24 * 3600


def home_for(database: str, spare: Path) -> Path:
    """Where unfinished work and verdicts wait for the next run on this database."""
    homes = native.user_cache().absolute() / "lwstune" / "learning"
    home = homes / digest(database)
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.utime(home)
    except OSError:
        return spare
    with suppress(OSError):
        for other in homes.iterdir():
            if time.time() - other.stat().st_mtime > _KEPT_UNUSED_S:
                shutil.rmtree(other)
    return home if os.access(home, os.W_OK) else spare


def _spare_processors() -> int:
    return max(len(os.sched_getaffinity(0)) - 4, 1)


class Attendant:
    def __init__(self, journal: Path, database: str, program: str, learns: bool, on: str = "") -> None:
        self._on = on
        self._journal, self._database, self._program, self._learns = journal, database, program, learns
        self._home = home_for(database + on, journal / "home")
        self._answers = self._home / f"answers-{release()}"
        self._has_spare_processors = bool(on) or len(os.sched_getaffinity(0)) > 4
        self._judges: list[subprocess.Popen[bytes]] = []
        self._workshops: list[subprocess.Popen[bytes]] = []
        self._stored: dict[Path, int] = {}  # with the time of the version that was
        self._done = threading.Event()
        self.problem = ""  # why what was learned could not be stored
        self.has_stored = False

    @property
    def settings(self) -> dict[str, str]:
        return {"LWSTUNE_ANSWERS": str(self._answers)} | ({"LWSTUNE_LEARN": str(self._home)} if self._learns else {})

    @contextmanager
    def attending(self) -> Iterator[None]:
        self._prepare()
        thread = threading.Thread(target=self._attend, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._done.set()
            thread.join()
            for helper in (*self._judges, *self._workshops):
                helper.kill()  # and no wait, as a driver takes long to let go of a process
            self._tidy_up()

    def _prepare(self) -> None:
        # A new database must hear of each kernel again, for the plans that it exports.
        for old in self._home.glob("answers-*"):
            if old != self._answers or not os.path.exists(self._database):
                for answer in old.iterdir():
                    answer.unlink(missing_ok=True)
        names = "questions", "orders", "taken", "judged", "doubted"
        for folder in (self._answers, *(self._journal / name for name in names)):
            folder.mkdir(parents=True, exist_ok=True)
        ledger.start(self._journal)

    def _attend(self) -> None:
        began = stored_at = busy_at = time.monotonic()
        booked = time.process_time_ns()
        storing: threading.Thread | None = None
        with suppress(OSError):
            if self._learns and self._has_spare_processors and not os.listdir(self._answers):
                self._judges.append(self._start("judge", self._on, "early"))
        while not self._done.wait(trays.pause_after(time.monotonic() - busy_at)):
            with suppress(OSError):
                questions, orders = (trays.waiting(self._journal / name) for name in ("questions", "orders"))
                busy_at = time.monotonic() if questions or orders else busy_at
                self._staff_judges(len(questions))
                self._staff_workshops(orders)
            if (used := time.process_time_ns() - booked) > _BOOKED_NS:
                ledger.add_processor_time(self._journal, ledger.ATTENDING, used)
                booked += used
            # Where processors are few, storing takes them from the program. Elsewhere it should be done by the end.
            every = (
                min(0.3 + (stored_at - began) / 20, _STORE_EVERY_S) if self._has_spare_processors else _STORE_EVERY_S
            )
            if time.monotonic() > stored_at + every and not (storing and storing.is_alive()):
                storing = threading.Thread(target=self._store, daemon=True)
                storing.start()
                stored_at = time.monotonic()
        if storing:
            storing.join()

    def _staff_judges(self, questions: int) -> None:
        self._judges = [each for each in self._judges if each.poll() is None]
        most = 1 if self._on else min(_spare_processors(), _MOST_JUDGES)
        if len(self._judges) < min(-(-questions // _QUESTIONS_FOR_A_JUDGE), most):
            self._judges.append(self._start("judge", self._on))

    def _staff_workshops(self, orders: list[Path]) -> None:
        """One for each order that waits, as far as there are processors and device memory to spare."""
        if orders:
            self._workshops = [each for each in self._workshops if each.poll() is None]
            if len(self._workshops) < min(len(orders), _spare_processors(), _MOST_WORKSHOPS):
                room = json.loads(orders[0].read_bytes())["gpu_bytes"] // _DEVICE_BYTES_FOR_A_WORKSHOP
                self._workshops += [self._start("workshop")] if len(self._workshops) < max(room, 1) else []

    def _start(self, module: str, *words: str) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", f"lwstune.capture.{module}", self._journal, self._answers, *words],
            env=native.without_library(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def _new_files(self) -> dict[Path, int]:
        found = {}
        for path in (*self._home.glob("sites/*/*.json"), *self._journal.glob("judged/*")) if self._learns else ():
            with suppress(OSError):
                if self._stored.get(path) != (changed := path.stat().st_mtime_ns):
                    found[path] = changed
        return found

    def _store(self) -> None:
        if not (files := self._new_files()):
            return
        try:
            self._store_files(files)
            self._stored |= files
            self.problem = ""
        except (LwstuneError, OSError) as error:
            self.problem = str(error)

    def _store_files(self, files: dict[Path, int]) -> None:
        # Here, since a run that learns nothing new should not wait for these.
        from lwstune.capture import judge, learned
        from lwstune.opencl import verdicts
        from lwstune.store import warrants
        from lwstune.store.database import open_store

        results, proven, source_in = [], [], cache(learned.source_in)
        for path in files:
            with suppress(InputError):  # what was damaged in the cache is learned again
                if path.suffix:
                    result = learned.read_result(path)
                    source_in(self._home, result.code, result.options)
                    results.append(result)
                    continue
                subject = judge.read_question(path).subject
                if (verdict := verdicts.remembered(subject)) and verdict.group_blind:
                    proven.append((subject, source_in(self._journal, subject.code, subject.options).text, verdict))
        if results or proven:
            with open_store(self._database, create=True, wait_s=LOCK_WAIT_S) as store, store.writing():
                for kernel in proven:
                    warrants.note_proven(store, *kernel)
                learned.store_results(store, self._home, results, self._program)
            self.has_stored = True

    def _tidy_up(self) -> None:
        """Notes stay while the program runs, since its next process starts from the same plan as its first."""
        self._store()
        for path, changed in self._stored.items():
            with suppress(OSError):
                if path.suffix and path.stat().st_mtime_ns == changed:
                    path.unlink()
                    path.parent.rmdir()
        for path in self._journal.glob("doubted/*"):
            (self._answers / path.name).unlink(missing_ok=True)
