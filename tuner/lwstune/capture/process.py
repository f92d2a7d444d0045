"""Running the user's program as if lwstune were not in between: its streams, its signals, and its way of ending."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn

from lwstune.errors import InputError

_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM)
_PR_SET_PDEATHSIG = 1


def require_program(command: Sequence[str]) -> None:
    if shutil.which(command[0]) is None:
        raise InputError(f"{command[0]}: no such program; give the whole command after --, as in `-- python app.py`")


def _in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _dying_with_us() -> Callable[[], object] | None:
    """SIGKILL cannot be passed on, so the kernel is asked to."""
    if sys.platform != "linux":
        return None
    from ctypes import CDLL

    prctl = CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))


def wait_for(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """The program's exit status, negative for a signal. We outlast it, to report on it."""
    try:
        process = subprocess.Popen(command, env=environment, close_fds=False, preexec_fn=_dying_with_us())
    except OSError as error:
        raise InputError(f"{command[0]}: cannot be started ({error.strerror}); check that it runs by itself") from None

    def pass_on(number: int, _: object) -> None:
        if not (number in _FROM_KEYBOARD and _in_foreground()):  # the terminal has sent it to the program too
            process.send_signal(number)

    previous = {number: signal.signal(number, pass_on) for number in _PASSED_ON}
    try:
        return process.wait()
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def end_like(status: int) -> NoReturn:
    """Exit, or die, as the program did."""
    if status < 0:
        sys.stderr.flush()
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status)
