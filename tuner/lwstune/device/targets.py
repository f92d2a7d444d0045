"""Starting an agent: here, or on a TARGET through the user's own ssh or adb."""

import hashlib
import os
import shlex
import shutil
import signal
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from lwstune.device import binaries, wire
from lwstune.device.link import Closed, Link
from lwstune.errors import CannotRun, InputError
from lwstune.textfile import decode, one_line

LEASE_S = 60  # a remote agent that hears nothing for so long takes the host to be gone, and ends
# A program under `run` may tune. Given these, the C library would change or count the launches that are measured.
_LIBRARY_SETTINGS = ("LWSTUNE_PLAN", "LWSTUNE_LEARN", "LWSTUNE_JOURNAL", "LWSTUNE_RECORD")
_COPY_S = 300
# As scp does. What the user's configuration sets up for a login would open ports, or fail our second connection.
_NOT_A_LOGIN = "-oClearAllForwardings=yes", "-oRemoteCommand=none", "-oPermitLocalCommand=no"

# These scripts hold nothing of the user's. Nor a quote, a backslash or a line break, so any login shell passes them on.
_FIND_FOLDER = (
    'for p in ${HOME:+"$HOME/.cache"} "${TMPDIR:-/tmp}" /data/local/tmp; do d=$p/lwstune-agent-$(id -u); '
    'e=$(mkdir -p "$d" 2>&1); [ -L "$d" ] || { [ -O "$d" ] && chmod 700 "$d" 2>/dev/null && break; }; d=; done; '
    '[ "$d" ] || { echo "no folder of its own can be made there: $e" >&2; exit 1; }; '
)
_SERVE = (
    'm=$(uname -s -m); [ -e /lib/ld-linux-aarch64.so.1 ] || { [ -e /lib/ld-linux-armhf.so.3 ] && m="Linux armv7l"; }; '
    'echo; echo "lwstune-place|$(getprop ro.product.cpu.abi 2>/dev/null)|$m|$d"; read -r name size folder; '
    '[ -O "$d/$name" ] && [ $(wc -c <"$d/$name") = "$size" ] && '
    f'exec "$d/$name" serve {LEASE_S} ${{folder:+"$d/$folder"}}; echo lwstune-missing'
)
_COPY = (
    'f=$d/{name}; trap : HUP PIPE; cat >"$f.$$" && [ $(wc -c <"$f.$$") = {size} ] && chmod 700 "$f.$$" && '
    'mv "$f.$$" "$f"; s=$?; rm -f "$f.$$"; exit $s'
)
_CURES = {
    "more than one device": "name one, as in adb:SERIAL; `adb devices` lists them",
    "unauthorized": "unlock the phone, and allow USB debugging from this computer",
    "device offline": "plug it in again, or run `adb reconnect offline`",
    "no devices/emulators": "plug the phone in, and turn on USB debugging",
    "only supports allocating a pty": "lwstune needs Android 7 or later",
    "No space left": "the device's disk is full; make room",
    "lwstune-agent-": "the agent does not run there: it needs glibc 2.17 or Android, and a folder that allows programs",
}


class Place(NamedTuple):
    """Where an agent runs."""

    machine: str  # one of binaries.MACHINES, or empty for this one
    folder: str = ""  # that it was copied to
    name: str = ""


def check_target(on: str) -> str:
    kind, colon, name = on.partition(":")
    if kind not in ("ssh", "adb") or not colon or (kind == "ssh" and not name):
        raise InputError(f"--on {one_line(on)}: give ssh:[USER@]HOST, or adb:[SERIAL]")
    if name.startswith("-") or not name.isprintable():
        raise InputError(f"--on {one_line(on)}: that names no device; put options into LWSTUNE_{kind.upper()}")
    return on


def shell_command(on: str, script: str) -> list[str]:
    """Runs one of our scripts there, with $d as our folder, and with streams that carry any bytes."""
    kind, _, name = check_target(on).partition(":")
    setting = f"LWSTUNE_{kind.upper()}"
    try:
        tool = shlex.split(os.environ.get(setting, "")) or [kind]
    except ValueError as error:
        raise InputError(f"{setting}: {error}; close the quote") from None
    if shutil.which(tool[0]) is None:
        package = "OpenSSH's client" if kind == "ssh" else "Android's platform tools"
        raise CannotRun(f"{on}: there is no `{tool[0]}` command; install {package}, or name the command in {setting}")
    if kind == "adb":
        words = [*(["-s", name] if name else []), "shell", "-T"]
    else:  # a client of another name may not know OpenSSH's options
        words = [*_NOT_A_LOGIN * any(Path(word).name == "ssh" for word in tool), "-T", name]
    # Ctrl-C is ours to act on: the link must outlast it, to bring home what a program has learned.
    return ["/bin/sh", "-c", 'trap "" INT QUIT; exec "$@"', "sh", *tool, *words, f"exec sh -c '{_FIND_FOLDER}{script}'"]


def start(on: str, folder: str, settings: Mapping[str, str]) -> tuple[Link, Place]:
    """`settings` are for the environment of a local agent."""
    if not on:
        environment = {name: value for name, value in os.environ.items() if name not in _LIBRARY_SETTINGS}
        environment |= {"PYOPENCL_HOME": str(_pyopencl_folder()), **settings}  # where its loader finds pip's PoCL
        link = Link([str(binaries.agent_for("")), "serve", "0"], False, environment)
        try:
            link.line_starting(wire.GREETING)
        except Closed:
            raise CannotRun(f"lwstune's agent did not start ({link.close()}); install lwstune again") from None
        return link, Place("")
    for _ in range(2):
        link = Link(shell_command(on, _SERVE), True)
        try:
            _, abi, system, where = decode(link.line_starting(b"lwstune-place|")).split("|", 3)
            machine = binaries.machine_of(on, abi, system)
            agent = binaries.agent_for(machine).read_bytes()
            name = f"agent-{hashlib.sha256(agent).hexdigest()[:16]}"
            link.nudge(f"{name} {len(agent)} {folder}\n".encode())
            if link.line_starting(wire.GREETING, b"lwstune-missing") == wire.GREETING:
                return link, Place(machine, where, name)
        except (Closed, ValueError):
            link.kill()
            raise _unreachable(on, link.close()) from None
        except BaseException:
            link.kill()
            link.close()
            raise
        link.close()
        _copy(on, name, agent)
    raise CannotRun(f"{on}: the agent was copied into {one_line(where)}, and is not there; check that folder")


def _copy(on: str, name: str, agent: bytes) -> None:
    link = Link(shell_command(on, _COPY.format(name=name, size=len(agent))), True)
    try:
        status = link.feed(agent, _COPY_S)
    except BaseException:
        link.kill()
        raise
    finally:
        said = link.close()
    if status:
        raise _unreachable(on, said, "the agent could not be copied")


def _unreachable(on: str, said: str, what: str = "no link to the device") -> CannotRun:
    kind, _, name = on.partition(":")
    by_hand = shlex.join([kind, name, "true"] if kind == "ssh" else [kind, *["-s", name] * bool(name), "shell", "true"])
    cure = next((cure for words, cure in _CURES.items() if words in said), f"check that `{by_hand}` works")
    return CannotRun(f"{on}: {what}{f' ({said})' * bool(said)}; {cure}")


def linux_signal(number: int) -> int:
    """The device's number for one of this machine's signals. These two differ on macOS."""
    return {signal.SIGUSR1: 10, signal.SIGUSR2: 12}.get(signal.Signals(number), number)


def _pyopencl_folder() -> Path:
    spec = find_spec("pyopencl")
    return Path(spec.origin).parent if spec and spec.origin else Path(sys.prefix)


def pyopencls_loader() -> str:
    """So that a local agent sees the devices that pyopencl sees, in the same order. Empty if it uses the system's."""
    folder = _pyopencl_folder()
    places = folder / ".libs", folder.with_name("pyopencl.libs"), folder / ".dylibs", Path(sys.prefix, "lib")
    return next((str(path) for place in places for path in sorted(place.glob("libOpenCL*[.-]1*"))), "")
