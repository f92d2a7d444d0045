"""Reading users' text files, and writing files that appear whole or not at all."""

import errno
import fcntl
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from lwstune.errors import CannotRun, InputError, LwstuneError

DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


def decode(raw: bytes) -> str:
    """The one way from bytes to text: UTF-8 without its BOM, and any other byte as an escape such as \\xe9.

    An escape is harmless in a comment or a title, and in a C literal it stands for the same byte.
    """
    return raw.decode("utf-8-sig", "backslashreplace")


def read_text(path: Path, max_bytes: int) -> str:
    """With any line ending."""
    try:
        with path.open("rb") as file:
            raw = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from None
    if len(raw) > max_bytes:
        raise InputError(f"{path}: over the limit of {max_bytes >> 20} MiB; split it")
    if b"\0" in raw:  # as in UTF-16
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8")
    return decode(b"\n".join(raw.splitlines()))


def portable_name(path: Path) -> str:
    """A file's path within its git repository or, outside one, its name with its folder's."""
    whole = Path(os.path.abspath(path))
    root = next((folder for folder in whole.parents if os.path.exists(folder / ".git")), whole.parent.parent)
    return printable(whole.relative_to(root).as_posix())


def write_error(path: object, error: OSError, cure: str = "choose another path") -> LwstuneError:
    """A full or failing disk is the machine's fault; anything else, the path's."""
    if error.errno in DISK_ERRORS:
        return CannotRun(f"{path}: cannot be written ({error.strerror}); make room on its disk, or {cure}")
    return InputError(f"{path}: cannot be written ({error.strerror}); {cure}")


@contextmanager
def _draft_beside(path: Path) -> Iterator[Path]:
    draft = path.with_name(f".lwstune-{os.urandom(6).hex()}.tmp")
    try:
        yield draft
    finally:
        with suppress(OSError):
            draft.unlink()


def _is_stream(path: Path) -> bool:
    """/dev/stdout is one even where the shell has pointed it at a file."""
    named_so = str(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
    return named_so or (path.exists() and not path.is_file())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Where to write what will replace `path`, if the block ends well."""
    try:
        if _is_stream(path):
            yield path
            return
        target = Path(os.path.realpath(path))
        with _draft_beside(target) as draft:
            yield draft
            with suppress(OSError):  # the file is new, or its file system has no modes
                shutil.copymode(target, draft)
            draft.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise write_error(path, error) from None


@contextmanager
def replace_text(path: Path) -> Iterator[TextIO]:
    with replacing(path) as draft, draft.open("a", encoding="utf-8", newline="\n") as file:
        yield file


@contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """Keep other lwstune processes from changing a file in it, without leaving a lock file there."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network file systems cannot lock a folder
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def create_whole(path: Path, contents: bytes) -> None:
    """Make a file that nobody ever meets half written, unless another process has just made it."""
    with _draft_beside(path) as draft:
        draft.write_bytes(contents)
        try:
            os.link(draft, path)
        except (OSError, AttributeError):  # Android, FAT and exFAT have no hard links, and Termux no os.link
            with locked_folder(path.parent):
                if not path.exists():
                    draft.rename(path)


def refuse_overwriting(outputs: Mapping[str, Path | None], inputs: Iterable[tuple[str, str | Path]]) -> None:
    """`outputs` are by option, and `inputs` are pairs of what a file is and its path. Outputs must differ too."""
    taken = {_identity(path): what for what, path in inputs}
    for option, path in outputs.items():
        if path is None or (os.path.exists(path) and not os.path.isfile(path)):
            continue
        if what := taken.get(_identity(path)):
            raise InputError(f"{path}: is {what}; name another file with {option}")
        taken[_identity(path)] = f"also the file for {option}"


def _identity(path: str | Path) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def printable(text: str) -> str:
    """Control characters, which would steer a terminal or break XML, as their escapes. Line breaks stay."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def one_line(text: str) -> str:
    """A name, which must not start a line of its own in a log."""
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")
