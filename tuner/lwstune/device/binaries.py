"""The agent and the C library for each machine. A wheel holds those for Linux; any other is built on first use."""

import hashlib
import os
import shutil
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_cache_path

from lwstune.errors import CannotRun
from lwstune.textfile import decode, one_line, replacing, write_error

_HERE = Path(__file__).absolute().parent
_AGENT, _LIBRARY = "lwstune-agent", "liblwstune.so"
_ANDROID_API = 24
# Compilers' names for them, by what `uname -m` or Android says. 32-bit kernels on 64-bit cores say armv8l.
_LINUX = {"x86_64": "x86_64-linux-gnu", "aarch64": "aarch64-linux-gnu"}
_LINUX |= dict.fromkeys(("armv7l", "armv8l"), "arm-linux-gnueabihf")
_ANDROID = {"arm64-v8a": "aarch64-linux-android", "armeabi-v7a": "armv7a-linux-androideabi"}
_ANDROID |= {"x86_64": "x86_64-linux-android"}


def machine_of(on: str, android_abi: str, uname: str) -> str:
    machine = _ANDROID.get(android_abi) if android_abi else _LINUX.get(uname.removeprefix("Linux "))
    if machine is None:
        raise CannotRun(
            f"{on} is {one_line(android_abi or uname)[:80]}, and lwstune has agents only for Linux and Android on "
            "x86-64 and Arm; install lwstune on the device itself"
        )
    return machine


def agent_for(machine: str) -> Path:
    """An empty `machine` is this one."""
    if not machine and not (_HERE / _AGENT).is_file():
        raise CannotRun(f"{_HERE / _AGENT} is missing; install lwstune again, or: make -C tuner/agent")
    return _binary(machine, _AGENT, _HERE / _AGENT) if machine else _HERE / _AGENT


def library_for(machine: str) -> Path:
    return _binary(machine, _LIBRARY, _HERE.with_name("capture") / _LIBRARY)


def _binary(machine: str, name: str, own: Path) -> Path:
    if (shipped := _HERE / "machines" / machine / name).is_file():
        return shipped
    if sys.platform == "linux" and machine == _LINUX.get(os.uname().machine) and own.is_file():
        return own
    return _built(machine, name)


@cache
def _built(machine: str, name: str) -> Path:
    sources = _HERE / "sources" if (_HERE / "sources").is_dir() else _HERE.parents[1]  # or else this is a checkout
    folder, pattern = (sources / "agent", "*.c") if name == _AGENT else (sources / "layer", "*/*.c")
    inputs = sorted(path for each in (folder, sources / "common") for path in each.rglob("*") if path.is_file())
    stamp = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()[:16]
    output = user_cache_path("lwstune", appauthor=False).absolute() / "machines" / f"{machine}-{stamp}" / name
    if output.is_file():
        return output
    files = [*folder.glob(pattern), *(() if name == _AGENT else (sources / "common").glob("*.c"))]
    options = ["-O2", "-s", "-I.", "-I..", "-idirafter", "/usr/include", *(folder / "flags.txt").read_text().split()]
    command = [*_compiler(machine), *(os.path.relpath(file, folder) for file in sorted(files)), *options]
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with replacing(output) as draft:
            done = subprocess.run([*command, "-o", draft], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
            if done.returncode:
                raise CannotRun(f"{command[0]} could not build {name} for {machine}:\n{decode(done.stderr)[-2000:]}")
    except OSError as error:
        raise write_error(output, error, "set XDG_CACHE_HOME to another folder") from None
    return output


def _compiler(machine: str) -> list[str]:
    if machine in _ANDROID.values():
        return [_ndk_clang(), f"--target={machine}{_ANDROID_API}"]
    if gcc := shutil.which(f"{machine}-gcc"):
        return [gcc]
    if find_spec("ziglang"):
        return [sys.executable, "-m", "ziglang", "cc", "-target", f"{machine}.2.17"]
    raise CannotRun(
        f"this lwstune was built from source, so it has no agent for {machine}; install a wheel of it, or a "
        "compiler for that machine: pip install ziglang"
    )


def _ndk_clang() -> str:
    roots = [Path(given) for name in ("ANDROID_NDK_HOME", "ANDROID_NDK_ROOT") if (given := os.environ.get(name))]
    sdks = [os.environ.get("ANDROID_HOME"), Path.home() / "Android/Sdk", Path.home() / "Library/Android/sdk"]
    roots += [root for sdk in sdks if sdk for root in sorted(Path(sdk).glob("ndk/*"), reverse=True)]
    for root in roots:
        for clang in root.glob("toolchains/llvm/prebuilt/*/bin/clang"):
            return str(clang.absolute())
    raise CannotRun(
        "an Android device needs lwstune's agent built with the Android NDK, and none was found. Install it with "
        "`sdkmanager 'ndk;27.2.12479018'`, or unpack it from https://developer.android.com/ndk/downloads, and set "
        "ANDROID_NDK_HOME to the folder that holds toolchains/"
    )
