"""Starting a program so that the C library sees its OpenCL calls.

A layer changes no library that a program loads, so a stand-in for the loader is added only if one without layers is
found where the program would look. It has the vendor functions of that one loader: a plug-in that needs those of a
second does not find them, unless LWSTUNE_OPENCL names it. Of a process that uses both a loader and a driver that is its
own libOpenCL.so, only the first that it calls is seen.
"""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from lwstune.capture import drop_in, process
from lwstune.errors import CannotRun, LwstuneError

LIBRARY = Path(__file__).absolute().with_name("liblwstune.so")
# Those of an outer `run` or `record`, or of a shipped plan, must not reach the program.
_SETTINGS = (
    "LWSTUNE_PLAN",
    "LWSTUNE_JOURNAL",
    "LWSTUNE_RECORD",
    "LWSTUNE_PLAN_OF",
    "LWSTUNE_LEARN",
    "LWSTUNE_ANSWERS",
    "LWSTUNE_SPECIALIZE",
)


def library() -> Path:
    if not LIBRARY.is_file():
        cure = "install lwstune again" if sys.platform == "linux" else "it is for Linux; here, use lwstune.apply()"
        raise CannotRun(f"lwstune's C library is missing ({LIBRARY}); {cure}")
    return LIBRARY


def user_cache() -> Path:
    """As the library finds it."""
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))


def drop_in_folder(parent: Path) -> Path:
    """A folder in which the library stands in for this environment's libOpenCL."""
    return drop_in.write_folder(parent, library(), drop_in.for_any_program(library(), os.environ))


def _given_environment() -> dict[str, str]:
    """Python sets LC_CTYPE for itself in the C locale. Linux still has the environment from before."""
    environment = dict(os.environ)
    with suppress(OSError):
        entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
        environment.pop("LC_CTYPE", None)
        environment.update(entry.partition("=")[::2] for entry in entries if entry.startswith("LC_CTYPE="))
    return environment


def _put_first(environment: dict[str, str], name: str, path: Path) -> None:
    others = [entry for entry in environment.get(name, "").split(":") if entry != str(path)]
    environment[name] = ":".join([str(path), *others] if any(others) else [str(path)])


def without_library() -> dict[str, str]:
    """An environment in which the library, even if it is loaded, does nothing."""
    return {name: value for name, value in _given_environment().items() if name not in _SETTINGS}


def with_library(journal: Path, settings: Mapping[str, str], command: Sequence[str] = ()) -> dict[str, str]:
    """An environment with the library as a layer, and as a stand-in too if a loader in reach loads no layers."""
    environment = without_library() | {"LWSTUNE_JOURNAL": str(journal), **settings}
    if loaders := drop_in.needed(library(), command, environment):
        try:
            folder = drop_in.write_folder(user_cache() / "lwstune", LIBRARY, loaders)
        except LwstuneError:
            folder = drop_in.write_folder(journal, LIBRARY, loaders)
        _put_first(environment, "LD_LIBRARY_PATH", folder)
    # The first layer is the nearest to the driver, so the user's own see the program's calls unchanged.
    _put_first(environment, "OPENCL_LAYERS", LIBRARY)
    # pyopencl caches binaries for drivers that do not, and those that it cached before cannot be traced.
    if any((user_cache() / "pyopencl").glob("pyopencl-compiler-cache-*/*/binary")):
        environment["PYOPENCL_NO_CACHE"] = "1"
    return environment


def wait_for(command: Sequence[str], journal: Path, settings: Mapping[str, str], on: str) -> int:
    """Runs a program under the library, here or `on` a TARGET. Returns its exit status, negative for a signal."""
    if on:
        from lwstune.capture import remote

        return remote.wait_for(on, command, journal, settings)
    return process.wait_for(command, with_library(journal, settings, command))


def why_no_launches(was_seen: bool) -> str:
    if was_seen:
        return "the program used OpenCL, but launched no kernel"
    return (
        "the program was not seen to use OpenCL. If it has a libOpenCL of its own, give that file's path in "
        "LWSTUNE_OPENCL. It may also clear its environment, or run in a container; docs/programs.md has the cures"
    )
