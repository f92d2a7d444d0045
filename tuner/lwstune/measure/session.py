"""The parent's hold on the child process: requests with a deadline, and a new child when one is lost."""

import math
import mmap
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from multiprocessing import Pipe
from threading import Thread
from typing import TYPE_CHECKING, Literal, Self, cast

from lwstune.errors import CannotRun
from lwstune.measure.devices import DeviceInfo
from lwstune.measure.protocol import NO_TRIAL, PROGRESS, MemoryDamaged, Outputs, Remote, Request, Verifier
from lwstune.source.access_pattern import as_built_on, stages_on
from lwstune.source.facts import Analysis
from lwstune.textfile import decode
from lwstune.workload.config import Config, Parameters, build_options
from lwstune.workload.problem import Workload

if TYPE_CHECKING:
    from lwstune.measure.child import RequestHandler

SETUP_TIMEOUT_S = 600.0  # for a build or a copy
LOOK_AHEAD = 100  # workloads
_PROGRAMS_AHEAD = 10  # well under what the child keeps
_REMEMBERED_PROGRAMS = 256
_POLL_S = 0.02
# A program under `run` may tune. Given these, the C library would change or count the launches that are measured.
_LIBRARY_SETTINGS = ("LWSTUNE_PLAN", "LWSTUNE_LEARN", "LWSTUNE_JOURNAL", "LWSTUNE_RECORD")


class ChildLost(Exception):
    """The child died or was killed. `trial` is the index of the trial it was running, or NO_TRIAL."""

    def __init__(self, cause: Literal["crashed", "timeout"], detail: str, trial: int) -> None:
        super().__init__(detail)
        self.cause = cause
        self.trial = trial


class VerifyRaised(Exception):
    """The caller's `verify` raised the error that is this one's cause."""


def handler_behind(send: Callable[[Request], object]) -> "RequestHandler":
    return cast("RequestHandler", Remote(send))


class Child:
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
                env={k: v for k, v in os.environ.items() if k not in _LIBRARY_SETTINGS} | {"OPENBLAS_NUM_THREADS": "1"},
            )
        self._resources.enter_context(self._process)
        self._resources.callback(self._process.kill)

    def stop(self) -> None:
        self._resources.close()

    def kill(self) -> None:
        """From any thread. A request under way then raises ChildLost."""
        self._process.kill()

    def ask(
        self, request: Request, timeout: float = math.inf, deadline: float = math.inf, verify: Verifier | None = None
    ) -> object:
        reply = self._exchange(request, timeout, deadline)
        while isinstance(reply, Outputs):
            assert verify is not None
            try:
                agree = bool(verify(reply.wanted, reply.got))
            except Exception as error:  # whatever the user's function raises must not pass for one of ours
                raise VerifyRaised from error
            reply = self._exchange(agree, timeout, deadline)
        return reply

    def _exchange(self, message: object, timeout: float, deadline: float) -> object:
        try:
            self._connection.send(message)
            seen, since = None, 0.0
            while not self._connection.poll(_POLL_S):
                now, progress = time.monotonic(), PROGRESS.unpack_from(self._progress)
                if progress != seen:
                    seen, since = progress, now
                limit = SETUP_TIMEOUT_S if progress[1] == NO_TRIAL else timeout
                if now - since > limit:
                    raise ChildLost("timeout", f"did not finish within {limit:g} s", progress[1])
                if now > deadline:
                    raise TimeoutError
            reply = self._connection.recv()
        except (EOFError, ConnectionError):
            raise ChildLost("crashed", self._last_words(), PROGRESS.unpack_from(self._progress)[1]) from None
        if isinstance(reply, MemoryDamaged):
            raise ChildLost("crashed", str(reply), NO_TRIAL)
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _last_words(self) -> str:
        status = self._process.wait()
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - 400, 0))
        lines = [line for line in decode(self._log.read()).splitlines() if "generated." not in line]
        ending = f"the process died ({signal.strsignal(-status)})" if status < 0 else "the driver failed"
        return ": ".join([ending, *lines[-1:]])


@dataclass
class ProgramNotes:
    """What is worth keeping about a program from one of its workloads to the next."""

    analyses: dict[tuple[str, Parameters], Analysis] = field(default_factory=dict)  # by kernel and parameters
    launched: set[Config] = field(default_factory=set)  # which a driver that compiles for each size has ready
    binaries: dict[Config, bytes] = field(default_factory=dict)  # by `Config.build`


class DeviceSession:
    """One child for many workloads. It starts at once, so that its imports overlap the caller's."""

    def __init__(self, verify: Verifier | None = None) -> None:
        self._verify = verify  # for workloads that the caller verifies
        self._child: Child | None = Child()
        self._opened = False
        self._notes: dict[tuple[str, tuple[str, ...]], ProgramNotes] = {}
        self._clean_ups: list[Thread] = []
        self._deadline = math.inf
        self.device: DeviceInfo | None = None
        self.loads = 0  # workloads that the present child has been given
        self.child = handler_behind(self.ask_afresh)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._child and any(thread.is_alive() for thread in self._clean_ups):  # it would queue behind them
            self._child.kill()
            self.clean_up_in_background(self._child.stop)
            self._child = None
        self.close()

    def close(self) -> None:
        """End the child. A later request starts a new one."""
        if self._child is not None:
            self._child.stop()
        self._child, self._opened, self.loads = None, False, 0

    @contextmanager
    def until(self, deadline: float) -> Iterator[None]:
        """Within it, whatever the child is still doing at this time.monotonic() is abandoned with a TimeoutError."""
        outer, self._deadline = self._deadline, min(deadline, self._deadline)
        try:
            yield
        finally:
            self._deadline = outer

    def clean_up_in_background(self, work: Callable[[], None]) -> None:
        """The next workload waits for it, so that it disturbs no timing. The end of the process does not."""
        self._clean_ups.append(Thread(target=work, daemon=True))
        self._clean_ups[-1].start()

    def devices(self) -> list[DeviceInfo]:
        try:
            return handler_behind(self._send).devices()
        except ChildLost as lost:
            raise CannotRun(f"listing the OpenCL devices failed: {lost}; check the installed drivers") from None

    def use(self, device: DeviceInfo) -> None:
        if device != self.device:
            self._notes.clear()
            if self._opened:
                self.close()
        self.device = device

    def probe(self) -> None:
        """Raises CannotRun unless the device can launch a kernel."""
        if self._opened or self.device is None:
            return
        try:
            handler_behind(self._send).open(self.device.address)
        except ChildLost as lost:
            raise CannotRun(f"{self.device.name} cannot launch a kernel: {lost}; check its driver") from None
        self._opened = True

    def build_ahead(self, workloads: Iterable[Workload]) -> None:
        """Let the child start on the next programs, where that cannot disturb timing."""
        built = (as_built_on(self.device, workload) for workload in workloads)
        programs = dict.fromkeys((workload.source, workload.default_options) for workload in built)
        self.child.build_ahead(tuple(programs)[:_PROGRAMS_AHEAD])

    def analyse(self, workload: Workload, parameters: Parameters = ()) -> Analysis:
        """With these parameters, or else the default ones."""
        if workload.built_in:  # the tests prove this, and a parse would add a sixth to a GPU's tuning time
            if stages_on(self.device, workload):
                return Analysis(False, True, "transposes its output in local memory, which is right at any local size")
            return Analysis(group_blind=True, judged=True)
        analyses, key = self.notes(workload).analyses, (workload.kernel, parameters or workload.default_parameters)
        if key not in analyses:
            try:
                analyses[key] = self.child.analyse(
                    workload.source, workload.options + build_options(key[1]), workload.kernel
                )
            except ChildLost as lost:
                analyses[key] = Analysis(False, False, f"could not be read: {lost}")
        return analyses[key]

    def notes(self, workload: Workload) -> ProgramNotes:
        program = workload.source, workload.options
        notes = self._notes[program] = self._notes.pop(program, ProgramNotes())
        if len(self._notes) > _REMEMBERED_PROGRAMS:
            del self._notes[next(iter(self._notes))]
        return notes

    def ask(self, request: Request, timeout: float = math.inf, deadline: float = math.inf) -> object:
        """`timeout` is for each launch, and `deadline` is as for `until`."""
        if time.monotonic() >= min(deadline, self._deadline):
            raise TimeoutError
        self.probe()
        if request.method == "load":
            self.loads += 1
            while self._clean_ups:
                self._clean_ups.pop().join()
        return self._send(request, timeout, deadline)

    def ask_afresh(self, request: Request, timeout: float = math.inf, deadline: float = math.inf) -> object:
        """For a request that needs nothing loaded. If the child dies, perhaps of an earlier workload, ask a new one."""
        used = self.loads > 0
        try:
            return self.ask(request, timeout, deadline)
        except ChildLost as lost:
            if lost.cause != "crashed" or not used:
                raise
        return self.ask(request, timeout, deadline)

    def _send(self, request: Request, timeout: float = math.inf, deadline: float = math.inf) -> object:
        self._child = self._child or Child()
        try:
            return self._child.ask(request, timeout, min(deadline, self._deadline), self._verify)
        except (ChildLost, TimeoutError, KeyboardInterrupt, VerifyRaised):
            self.close()
            raise
