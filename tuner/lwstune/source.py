"""Kernel source and build options in the one form that is hashed, stored and built."""

import re
import shlex
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import resources
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

from lwstune.errors import InputError
from lwstune.textfile import read_text

BUILT_IN_FILES = {
    "pixelwise_mul": "pixelwise_mul.cl",
    "gemm_reshape_lhs": "gemm_reshape_lhs.cl",
    "winograd_output_transform": "winograd_output.cl",
}
MAX_SOURCE_BYTES = 16 << 20

# Comments and strings are matched too, so that an #include inside one is passed over.
_INCLUDE = re.compile(
    r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"'
    r'|^[ \t]*#[ \t]*include\b[ \t]*(?:["<](?P<name>[^">\n]+)[">]|(?P<macro>\w+))',
    re.DOTALL | re.MULTILINE,
)
_PRAGMA_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.MULTILINE)
_OPTION = re.compile(r'(?:-[DUI]\s+)?(?:[^\s"]|"[^"]*"|")+')


def split_options(options: str | Sequence[str] | None) -> tuple[tuple[str, ...], list[str]]:
    """Return the options that pyopencl would pass, one to a word, and apart from them the -I folders."""
    quoted = isinstance(options, str)
    try:
        words = shlex.split(options) if isinstance(options, str) else options or ()
    except ValueError as error:
        raise InputError(f"options: {error}; close the quote, or give a list") from None
    # A folder that was given as one word stays one, spaces and all.
    words = [
        _include_option(word) if before == "-I" or (quoted and word.startswith("-I")) else word
        for before, word in pairwise(["", *map(str, words)])
        if word != "-I"
    ]
    joined = [re.sub(r"^(-[DUI])\s+", r"\1", word) for word in _OPTION.findall(" ".join(words))]
    folders = [word[2:].strip('"') for word in joined if word.startswith("-I")]
    return tuple(word for word in joined if not word.startswith("-I")), folders


def _include_option(folder: str) -> str:
    return '-I"' + folder.removeprefix("-I").strip('"') + '"'


def resolve_includes(text: str, folders: Iterable[str | Path]) -> str:
    """Inline each #include found in `folders` or among pyopencl's headers.

    One that is not found stays: it may be the driver's own, or sit in a branch that is not compiled.
    """
    search = [Path(folder) for folder in folders]
    if (spec := find_spec("pyopencl")) and spec.origin:
        search.append(Path(spec.origin).parent / "cl")
    only_once: set[Path] = set()

    def expand(text: str, open_files: tuple[Path, ...]) -> str:
        def replace(match: re.Match[str]) -> str:
            if match["macro"]:
                raise InputError(f"`#include {match['macro']}` cannot be followed; name the file in quotes")
            if not match["name"]:
                return match[0]
            places = [folder / match["name"] for folder in [*(f.parent for f in open_files[-1:]), *search]]
            path = next((place.resolve() for place in places if place.is_file()), None)
            if path is None:
                return match[0]
            if path in open_files or path in only_once:
                return ""
            body, pragmas = _PRAGMA_ONCE.subn("", read_text(path, MAX_SOURCE_BYTES))
            if pragmas:
                only_once.add(path)
            return expand(body, (*open_files, path))

        expanded = _INCLUDE.sub(replace, text)
        if len(expanded) > MAX_SOURCE_BYTES:
            raise InputError(f"the source with its includes is over the limit of {MAX_SOURCE_BYTES >> 20} MiB")
        return expanded

    return expand(text.removeprefix("\ufeff").replace("\r\n", "\n"), ())


@cache
def bundled_source(filename: str) -> str:
    folder = Path(str(resources.files("lwstune.kernels")))
    return resolve_includes(read_text(folder / filename, MAX_SOURCE_BYTES), [folder])
