"""A kernel's source as one self-contained text: the form that is stored and built."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from lwstune.errors import InputError
from lwstune.source.flat_code import flat_code
from lwstune.source.headers import MAX_SOURCE_BYTES, Headers, SourceFile, SourceTooLarge, read_bytes, source_file
from lwstune.source.inlining import Inliner
from lwstune.source.markers import UNNAMED, is_stamped, stamp, without_markers
from lwstune.source.options import can_affect, forced_options, split_options
from lwstune.workload.key import digest


class Resolved(NamedTuple):
    text: str
    headers: tuple[Path, ...] = ()


def resolve_includes(
    text: str | bytes, folders: Iterable[str | Path], options: Iterable[str] = (), name: str | None = None
) -> str:
    """Inline each #include found in `folders` or among pyopencl's headers.

    One that is not found stays: it may be the driver's own, or sit in a branch that is not compiled.
    `options` give the macros for an `#include MACRO`. `name` is what the compiler's messages will call the text.
    """
    if len(text) > MAX_SOURCE_BYTES:
        raise SourceTooLarge
    raw = text.encode(errors="surrogateescape") if isinstance(text, str) else text
    return _resolve(source_file(raw, from_disk=False), Headers(folders), options, name).text


def as_compiled(
    text: str | bytes, options: str | Sequence[str] | None, platform: str, unedited: bool = False
) -> tuple[str, tuple[str, ...]]:
    """A running program's source with its includes, and its options followed by the forced ones that matter.

    For an `unedited` program the driver finds the headers, and only some drivers search the working directory first.
    """
    (flags, folders), (forced, forced_folders) = split_options(options), forced_options(platform)
    folders += forced_folders
    source = resolve_includes(text, [".", *folders], flags + forced)
    if unedited and is_stamped(source) and source != resolve_includes(text, [*folders, "."], flags + forced):
        raise InputError("one of its headers differs between the working directory and an -I folder; remove one")
    for option in forced:
        if can_affect(option, " ".join([source, *flags])):
            flags += (option,)
    return source, flags


def read_source(path: Path, folders: Iterable[str | Path], options: Iterable[str] = ()) -> Resolved:
    """As `resolve_includes`, for a file. Its own folder is searched first."""
    return _resolve(source_file(read_bytes(path)), Headers([path.parent, *folders]), options, path.name)


def _resolve(main: SourceFile, headers: Headers, options: Iterable[str], name: str | None) -> Resolved:
    if is_stamped(main.text):
        return Resolved(main.text)
    main = SourceFile(without_markers(main.text))
    inliner = Inliner(main, name or UNNAMED, headers, options)
    code = flat_code(main, headers, inliner.files) or digest(without_markers(inliner.text))
    if len(inliner.files) == 1 and name is None and digest(main.text) == code:  # nothing needs to be stated
        return Resolved(main.text)
    paths = sorted(file.path for file in inliner.files if file.path)
    return Resolved(stamp(inliner.text, code), tuple(paths))
