"""Variants' texts and binaries in the user's cache. tuner/layer/serve/cache.c reads and writes the binaries too."""

import os
import struct
import zlib
from contextlib import suppress
from pathlib import Path

import msgspec
from platformdirs import user_cache_path

from lwstune.errors import LwstuneError
from lwstune.source.release import release
from lwstune.source.variants import Variant
from lwstune.textfile import replacing
from lwstune.workload.device import DeviceId
from lwstune.workload.key import Launch, compact_json, digest
from lwstune.workload.recipe import Recipe

MOST_BYTES = 256 << 20
# Drivers add these to every build. The library has the same list.
_FORCING = (
    "POCL_EXTRA_BUILD_FLAGS",
    "AMD_OCL_BUILD_OPTIONS",
    "AMD_OCL_BUILD_OPTIONS_APPEND",
    "CLOVER_EXTRA_BUILD_OPTIONS",
    "CLVK_CLSPV_OPTIONS",
)


def forced_by() -> str:
    """The variable, if any, under which a variant would be built otherwise than when it was checked."""
    return next(filter(os.environ.get, _FORCING), "")


def folder() -> Path:
    return user_cache_path("lwstune", appauthor=False) / "variants"


def _made() -> Path:
    """The folder, after a try to make it."""
    with suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder()


def is_writable() -> bool:
    return os.access(_made(), os.W_OK)


def _head(name: str, contents: bytes) -> bytes:
    return bytes.fromhex(name) + struct.pack("<I", zlib.crc32(contents))


def read(name: str) -> bytes | None:
    """None if it is missing or damaged."""
    with suppress(OSError):
        data, start = (folder() / name).read_bytes(), len(_head(name, b""))
        if data[:start] == _head(name, data[start:]):
            with suppress(OSError):
                os.utime(folder() / name)
            return data[start:]
    return None


def write(name: str, contents: bytes) -> bool:
    with suppress(OSError, LwstuneError):
        with replacing(_made() / name) as draft:
            draft.write_bytes(_head(name, contents) + contents)
        return True
    return False


def prune() -> None:
    """Those that were used longest ago go first."""
    with suppress(OSError):
        total = 0
        for entry in sorted(os.scandir(folder()), key=lambda entry: -entry.stat().st_mtime):
            if (total := total + entry.stat().st_size) > MOST_BYTES:
                os.unlink(entry)


def build_options(launch: Launch, recipe: Recipe) -> str:
    return " ".join([*launch.options, *recipe.options, "-w"])


def binary_name(device: DeviceId, options: str, variant: Variant) -> str:
    return digest(compact_json((device, options, variant.source)))


def _text_name(launch: Launch, recipe: Recipe, fingerprint: str) -> str:
    return digest(compact_json((release(), launch.problem, recipe, fingerprint)))


def note_text(launch: Launch, recipe: Recipe, variant: Variant) -> None:
    """For one that was made from the program's own source, and needs no tolerance. Making it takes several parses."""
    write(_text_name(launch, recipe, variant.fingerprint), msgspec.json.encode(variant))


def noted_text(launch: Launch, recipe: Recipe, fingerprint: str) -> Variant | None:
    data = read(_text_name(launch, recipe, fingerprint))
    return None if data is None else msgspec.json.decode(data, type=Variant)
