"""Standing in for a libOpenCL that loads no layers.

The stand-in is a file with the real one's name and versions, and no code. It leads first to the C library and then
to the real one, so a program still finds every function that the C library does not know.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from lwstune.capture import elf
from lwstune.errors import InputError
from lwstune.textfile import replacing, write_error
from lwstune.workload.key import digest

NAMES = ("libOpenCL.so.1", "libOpenCL.so")
# A plug-in may bring a newer loader than the one that the stand-in was made for.
_VERSIONS = tuple(b"OPENCL_" + number for number in b"1.0 1.1 1.2 2.0 2.1 2.2 3.0 3.1".split())
_OURS = b"lwstune_drop_in"  # the C library has a symbol of this name, and a stand-in a version
_MAX_LOADER_BYTES = 8 << 20  # anything larger is a driver, and slow to read
_LAUNCHERS = {"env", "mpiexec", "mpirun", "nice", "nohup", "numactl", "srun", "stdbuf", "taskset", "time", "timeout"}
_LISTED = re.compile(r"^\s*(libOpenCL\.so(?:\.1)?) .*?=> (.+?)(?: \(0x\w+\))?$", re.MULTILINE)


def _mentions(file: Path, word: bytes) -> bool:
    return file.stat().st_size <= _MAX_LOADER_BYTES and word in file.read_bytes()


def _program_of(command: Sequence[str]) -> str | None:
    """Any later file that the command names may be mere data, and must not decide what is loaded."""
    programs = (shutil.which(word) for word in command if os.path.basename(word) not in _LAUNCHERS)
    return next((os.path.realpath(path) for path in programs if path), None)


def _run_path(program: str) -> list[str]:
    """Where the program's own dlopen looks."""
    names = elf.names_of(program)
    folders = os.fsdecode(names.run_path).split(":") if names and names.run_path else []
    return [re.sub(r"\$(ORIGIN|\{ORIGIN})", lambda _: os.path.dirname(program), folder) for folder in folders]


def _in_folders(folders: Sequence[str]) -> list[tuple[str, str]]:
    return [(name, os.path.join(folder, name)) for folder in folders for name in NAMES]


def _listed_by(command: Sequence[str], environment: Mapping[str, str]) -> list[tuple[str, str]]:
    """Each libOpenCL that ldd or ldconfig prints, by name and path. Not every libc has these tools."""
    tool = shutil.which(command[0], path="/usr/bin:/bin:/usr/sbin:/sbin") or shutil.which(command[0])
    if tool is None:
        return []
    done = subprocess.run([tool, *command[1:]], env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    return _LISTED.findall(os.fsdecode(done.stdout))


def reachable_loaders(library: Path, command: Sequence[str], environment: Mapping[str, str]) -> dict[str, list[Path]]:
    """For each name, the files that the command's processes are known to reach by it, the likeliest first."""
    machine = elf.machine_of(library)

    def usable(paths: Sequence[str]) -> list[Path]:
        files = (Path(path).absolute() for path in dict.fromkeys(paths) if elf.machine_of(path) == machine)
        return [file for file in files if not _mentions(file, _OURS)]

    search_path = re.split("[:;]", environment["LD_LIBRARY_PATH"]) if environment.get("LD_LIBRARY_PATH") else []
    found = {name: usable([os.path.join(folder, name) for folder in search_path])[:1] for name in NAMES}
    if all(found.values()):
        return found
    program = _program_of(command)
    listed = []
    if program and elf.machine_of(program) == machine:
        listed += _listed_by(["ldd", program], environment) + _in_folders(_run_path(program))
    listed += _listed_by(["ldconfig", "-p"], environment)
    listed += _in_folders([f"/usr/lib/{os.uname().machine}-linux-gnu", "/usr/lib64", "/usr/lib"])
    return {name: found[name] or usable([path for known, path in listed if known == name]) for name in NAMES}


def _named_loader(library: Path, environment: Mapping[str, str]) -> Path | None:
    named = environment.get("LWSTUNE_OPENCL")
    if named and elf.machine_of(named) != elf.machine_of(library):
        raise InputError(f"LWSTUNE_OPENCL: {named} is no library for this machine; give the path of a libOpenCL.so")
    return Path(named).absolute() if named else None


def needed(library: Path, command: Sequence[str], environment: Mapping[str, str]) -> dict[str, Path]:
    """The names to stand in for, each with its real file. There are none where a layer is enough."""
    if named := _named_loader(library, environment):
        return dict.fromkeys(NAMES, named)
    return {
        name: files[0]
        for name, files in reachable_loaders(library, command, environment).items()
        if not all(_mentions(file, b"OPENCL_LAYERS") for file in files)
    }


def for_any_program(library: Path, environment: Mapping[str, str]) -> dict[str, Path | None]:
    """Both names, whether or not their files load layers."""
    if named := _named_loader(library, environment):
        return dict.fromkeys(NAMES, named)
    found = reachable_loaders(library, (), environment)
    return {name: next(iter(found[name] or found[other]), None) for name, other in (NAMES, NAMES[::-1])}


def _stand_in(library: Path, name: str, real: Path | None) -> bytes:
    names = elf.names_of(real) if real else None
    leads_to = [bytes(library), bytes(real)] if real and names else [bytes(library)]
    versions = dict.fromkeys([*(names.versions if names else ()), *_VERSIONS, _OURS])
    return elf.signpost(library.read_bytes(), (names and names.soname) or name.encode(), [*versions], leads_to)


def write_folder(parent: Path, library: Path, loaders: Mapping[str, Path | None]) -> Path:
    """A folder for LD_LIBRARY_PATH. Its name comes from its contents, so programs that use it never see it change."""
    files = {name: _stand_in(library, name, real) for name, real in loaders.items()}
    folder = parent.absolute() / f"drop-in-{digest(repr(files))[:12]}"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name, contents in files.items():
            if not (folder / name).is_file() or (folder / name).read_bytes() != contents:
                with replacing(folder / name) as draft:
                    draft.write_bytes(contents)
    except OSError as error:
        raise write_error(folder, error, "set XDG_CACHE_HOME to another folder") from None
    return folder
