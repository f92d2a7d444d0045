"""A program's speed over its run: how many launches it had made at each of a bounded number of moments."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lwstune.capture import journal, ledger
from lwstune.capture.summary import Outcome, launches_in

MOST_POINTS = 120
_FIRST_INTERVAL_S = 0.05
_IDLE_PER_WORK = 500  # a script may start thousands of processes, each with counters to read

Point = tuple[float, int, int, int]  # as in gains.Run


class Pace:
    def __init__(self, folder: Path) -> None:
        self._folder, self._start, self._interval = folder, time.monotonic(), _FIRST_INTERVAL_S
        self.points: list[Point] = [(0.0, 0, 0, 0)]

    @contextmanager
    def watching(self) -> Iterator[None]:
        done = threading.Event()

        def watch() -> None:
            work_s = 0.0
            while not done.wait(max(self._interval, _IDLE_PER_WORK * work_s)):
                began = time.thread_time()
                self.sample()
                work_s = time.thread_time() - began

        thread = threading.Thread(target=watch, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            self.sample()

    def sample(self) -> None:
        if len(self.points) >= MOST_POINTS:  # the counts are running totals, so no launch is lost
            self.points = self.points[::2]
            self._interval = 2 * self.points[-1][0] / MOST_POINTS
        with suppress(OSError):
            counters = list(journal.read(self._folder))
            changed = sum(each.values[Outcome.CHANGED] for each in counters if not each.first.get("reason"))
            counts = sum(map(launches_in, counters)), changed, ledger.read(self._folder).trials
            self.points.append((round(time.monotonic() - self._start, 3), *counts))
