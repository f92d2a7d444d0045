"""Running the user's program as if lwstune were not in between: its streams, its signals, and its way of ending."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NoReturn

from lwstune.errors import InputError
from lwstune.textfile import decode

PASSED_ON = (
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGHUP,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
)
_PR_SET_PDEATHSIG = 1


def require_program(command: Sequence[str], on: str = "") -> None:
    if not on and shutil.which(command[0]) is None:
        raise InputError(f"{command[0]}: no such program; give the whole command after --, as in `-- python app.py`")


def name_of(command: Sequence[str]) -> str:
    """The program and its script. Its other arguments may be private, and this name is exported."""
    scripts = [word for word in command[1:2] if os.path.isfile(word)]
    return " ".join(decode(os.fsencode(Path(word).name)) for word in [command[0], *scripts])


class _GroupWatch:
    """Tells a signal sent to our whole process group, as a terminal's are, from one sent to us alone.

    The signal does not say which it is. So an idle process waits in the group, and dies of the first kind.
    """

    def __init__(self) -> None:
        self._idler = self._start()

    @staticmethod
    def _start() -> subprocess.Popen[bytes] | None:
        def prepare() -> None:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            for number in PASSED_ON:
                signal.signal(number, signal.SIG_DFL)

        cat = shutil.which("cat", path=os.defpath) or shutil.which("cat")
        if cat is None:
            return None
        return subprocess.Popen([cat], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, preexec_fn=prepare)

    def group_got(self, number: int) -> bool:
        idler, self._idler = self._idler, self._start()
        return self._end(idler) == -number

    def close(self) -> None:
        self._end(self._idler)

    @staticmethod
    def _end(idler: subprocess.Popen[bytes] | None) -> int:
        if idler is None:
            return 0
        idler.communicate()
        return idler.returncode


def _dying_with_us() -> Callable[[], object] | None:
    """SIGKILL cannot be passed on, so the kernel is asked to."""
    if sys.platform != "linux":
        return None
    from ctypes import CDLL

    prctl = CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))


def wait_for(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """The program's exit status, negative for a signal. We outlast it, to report on it."""
    with closing(_GroupWatch()) as watch:
        return _wait_for(command, environment, watch)


def _wait_for(command: Sequence[str], environment: Mapping[str, str], watch: _GroupWatch) -> int:
    try:
        process = subprocess.Popen(command, env=environment, close_fds=False, preexec_fn=_dying_with_us())
    except OSError as error:
        raise InputError(f"{command[0]}: cannot be started ({error.strerror}); check that it runs by itself") from None

    def pass_on(number: int, _: object) -> None:
        with suppress(ProcessLookupError):
            if not (watch.group_got(number) and os.getpgid(process.pid) == os.getpgrp()):
                process.send_signal(number)

    previous = {number: signal.signal(number, pass_on) for number in PASSED_ON}
    try:
        return process.wait()
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def end_like(status: int) -> NoReturn:
    """Exit, or die, as the program did."""
    if status < 0:
        if sys.stderr:
            sys.stderr.flush()
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status)
