"""Build options in the one form that is hashed, stored and built."""

import re
import shlex
from collections.abc import Sequence
from itertools import pairwise

from lwstune.errors import InputError
from lwstune.workload.device import setting
from lwstune.workload.sizes import POCL

FAST_MATH = frozenset({"-cl-fast-relaxed-math", "-cl-unsafe-math-optimizations"})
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


def forced_options(platform: str = "", device: object = None) -> tuple[tuple[str, ...], list[str]]:
    """As `split_options`, for what the environment adds to each build and can change what the source means."""
    names = ["PYOPENCL_BUILD_OPTIONS", *(["POCL_EXTRA_BUILD_FLAGS"] if platform == POCL else [])]
    flags, folders = split_options([setting(name, device) for name in names])
    return tuple(flag for flag in flags if flag.startswith(("-D", "-U", "-cl-std=", "-i", *FAST_MATH))), folders


def can_affect(option: str, text: str) -> bool:
    """Whether a forced option may make other code of this source, with the options before it, and so joins its key."""
    if option.startswith("-cl-"):
        return option.startswith("-cl-std=") and ("_VERSION" in text or "__opencl_c" in text)
    return option.startswith("-i") or re.split(r"\W", option[2:])[0] in text


def _include_option(folder: str) -> str:
    return '-I"' + folder.removeprefix("-I").strip('"') + '"'
