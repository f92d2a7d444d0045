"""The parent's hold on the child process: requests with a deadline, and a new child when one is lost."""

import math
import mmap
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from contextlib import ExitStack
from multiprocessing import Pipe
from typing import Any, Self

from lwstune.errors import CannotRun
from lwstune.measure.devices import DeviceInfo
from lwstune.measure.protocol import NO_TRIAL, PROGRESS
from lwstune.workload.key import Size
from lwstune.workload.problem import Workload

SETUP_TIMEOUT_S = 600.0  # for a build or a copy
LOOK_AHEAD = 100  # workloads
_PROGRAMS_AHEAD = 10  # well under what the child keeps
_POLL_S = 0.02


class ChildLost(Exception):
    """The child died or was killed. `trial` is the index of the trial it was running, or NO_TRIAL."""

    def __init__(self, cause: str, detail: str, trial: int) -> None:
        super().__init__(detail)
        self.cause = cause  # "crashed", "timeout" or "budget"
        self.trial = trial


class _Child:
    def __init__(self) -> None:
        self._resources = ExitStack()
        self._log = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._connection, theirs = Pipe()
        self._resources.enter_context(self._connection)
        with theirs, tempfile.TemporaryFile() as shared:
            shared.write(PROGRESS.pack(0, NO_TRIAL))
            shared.flush()
            self._progress = self._resources.enter_context(mmap.mmap(shared.fileno(), PROGRESS.size))
            # Not multiprocessing: a fork hangs once OpenCL is loaded, and Dask's workers may not use it.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "lwstune.measure.child", str(theirs.fileno()), str(shared.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=self._log,
                pass_fds=(theirs.fileno(), shared.fileno()),
                start_new_session=True,
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1", "LWSTUNE_HOOK": ""},
            )
        self._resources.enter_context(self._process)
        self._resources.callback(self._process.kill)

    def stop(self) -> None:
        self._resources.close()

    def call(self, method: str, arguments: tuple[Any, ...], timeout: float, deadline: float) -> Any:
        try:
            self._connection.send((method, arguments))
            seen, since = None, 0.0
            while not self._connection.poll(_POLL_S):
                now, progress = time.monotonic(), PROGRESS.unpack_from(self._progress)
                if progress != seen:
                    seen, since = progress, now
                limit = SETUP_TIMEOUT_S if progress[1] == NO_TRIAL else timeout
                if now - since > limit:
                    raise ChildLost("timeout", f"did not finish within {limit:g} s", progress[1])
                if now > deadline:
                    raise ChildLost("budget", "the budget ran out", progress[1])
            result, error = self._connection.recv()
        except (EOFError, ConnectionError):
            raise ChildLost("crashed", self._last_words(), PROGRESS.unpack_from(self._progress)[1]) from None
        if error is not None:
            raise error
        return result

    def _last_words(self) -> str:
        status = self._process.wait()
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - 400, 0))
        lines = [line for line in self._log.read().decode(errors="replace").splitlines() if "generated." not in line]
        ending = f"the process died ({signal.strsignal(-status)})" if status < 0 else "the driver failed"
        return ": ".join([ending, *lines[-1:]])


class DeviceSession:
    """One child for many workloads. It starts at once, so that its imports overlap the caller's."""

    def __init__(self) -> None:
        self._child: _Child | None = _Child()
        self._opened = False
        self.device: DeviceInfo | None = None
        # The sizes that each program has been launched at, which a recompiling driver has ready.
        self.launched: dict[tuple[str, tuple[str, ...]], set[Size]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._child is not None:
            self._child.stop()
        self._child, self._opened = None, False

    def devices(self) -> list[DeviceInfo]:
        try:
            return list(self._call("devices", (), math.inf, math.inf))
        except ChildLost as lost:
            raise CannotRun(f"listing the OpenCL devices failed: {lost}; check the installed drivers") from None

    def probe(self) -> None:
        """Raises CannotRun unless the device can launch a kernel."""
        self.call("probe")

    def use(self, device: DeviceInfo) -> None:
        if self._opened and device != self.device:
            self.close()
        self.device = device

    def call(self, method: str, *arguments: Any, timeout: float = math.inf, deadline: float = math.inf) -> Any:
        """Ask the child's RequestHandler. `timeout` is for each launch, and `deadline` is a time.monotonic()."""
        if not self._opened and self.device is not None:
            try:
                self._call("open", (self.device.address,), math.inf, math.inf)
                self._call("probe", (), math.inf, math.inf)
            except ChildLost as lost:
                raise CannotRun(f"{self.device.name} cannot launch a kernel: {lost}; check its driver") from None
            self._opened = True
        return self._call(method, arguments, timeout, deadline)

    def build_ahead(self, workloads: Iterable[Workload]) -> None:
        """Let the child start on the next programs, where that cannot disturb timing."""
        programs = dict.fromkeys((workload.source, workload.options) for workload in workloads)
        self.call("build_ahead", list(programs)[:_PROGRAMS_AHEAD])

    def _call(self, method: str, arguments: tuple[Any, ...], timeout: float, deadline: float) -> Any:
        self._child = self._child or _Child()
        try:
            return self._child.call(method, arguments, timeout, deadline)
        except (ChildLost, KeyboardInterrupt):
            self.close()
            raise
