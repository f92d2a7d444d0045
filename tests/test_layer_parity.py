"""The C library must name a launch, a source and a device exactly as Python does."""

import ctypes
import json
import struct
import zlib
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lwstune.source.includes import as_compiled, resolve_includes
from lwstune.source.options import split_options
from lwstune.workload.device import identify
from lwstune.workload.key import Launch, code_of, compact_json, digest
from stand_in import HERE, SOURCES, compile_c

VECTORS = json.loads((Path(__file__).parent / "fixtures" / "key-vectors.json").read_text())
_PARTS = "builds devices digest files includes launches objects options queries settings signatures table text"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    sources = [path for path in SOURCES if path.stem in _PARTS.split()]
    path = compile_c(tmp_path_factory.mktemp("parts") / "parts.so", HERE / "parts.c", *sources, "-shared", "-fPIC")
    library = ctypes.CDLL(path)
    for name in ("options_of", "code_of", "model_of", "key_of", "hex_digest"):
        getattr(library, name).restype = ctypes.c_char_p
    library.checksum_of.restype = ctypes.c_uint32
    return library


def texts(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=12).map("".join)


def _signature(text):
    """As signatures.h holds it. The vectors have one kind of image and one of sampler."""
    match text.split():
        case ["image", size, "rgba", "unorm_int8"]:
            extents = sum(int(extent) << 21 * axis for axis, extent in enumerate(size.split("x")))
            return struct.pack("=I4BQ", 5, 5, 2, 0, 0, extents)
        case ["sampler", "0", "clamp_to_edge", "linear"]:
            return struct.pack("=I4BQ", 6, 0, 1, 1, 0, 0)
        case [kind, *size]:
            return struct.pack("=I4xQ", ["scalar", "local", "null", "buffer"].index(kind) + 1, int(*size))


@pytest.mark.parametrize("vector", VECTORS["launches"], ids=lambda vector: vector["kernel"])
def test_key_vectors(library, vector):
    kernel, options, size, arguments, own_size, offset = json.loads(vector["text"])
    # Only a suite can say that local memory grows with the group; a program gives a number of bytes.
    given = [text.partition(" +")[0] for text in arguments]
    launch = Launch(None, kernel, "", options, size, given, default_size=own_size, global_offset=offset)
    words = (ctypes.c_char_p * (len(options) + 1))(*map(str.encode, options))
    extents = [values and (ctypes.c_size_t * 3)(*values) for values in (size, own_size, offset)]
    key = library.key_of(kernel.encode(), words, len(size), *extents, len(given), b"".join(map(_signature, given)))
    assert key.decode() == (vector["key"] if given == arguments else launch.key)


def test_code_vectors(library):
    for vector in VECTORS["codes"]:
        assert library.code_of(vector["source"].encode(), b"").decode() == vector["code"]


def test_hashes_of_every_length_around_a_block(library):
    for length in range(200):
        data = bytes(range(33, 127)) * 3
        assert library.hex_digest(data[:length]).decode() == digest(data[:length].decode())
        assert library.checksum_of(data, ctypes.c_size_t(length)) == zlib.crc32(data[:length])


@settings(max_examples=300)
@given(texts("-D", "-U", "-I", " ", "\t", "\n", "N=1", '"', "'", "\\", "-cl-mad-enable", "é", "𝄞", "\x7f"))
def test_options(library, text):
    flags, _ = split_options([text + " "])
    assert library.options_of(text.encode(), None).decode() == compact_json(flags)


def test_what_pyopencl_adds_to_the_options_counts_if_it_can_change_the_meaning(library, monkeypatch):
    forced = "-D FORCED -cl-mad-enable -UB -w -cl-std=CL2.0 -I there"
    monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", forced)
    given = f'-D A=B -w -I "/a b/pyopencl/cl" {forced}'.encode()
    for source, mattering in [
        ("int x;", ["-UB"]),
        ("FORCED __OPENCL_C_VERSION__", ["-DFORCED", "-UB", "-cl-std=CL2.0"]),
    ]:
        found = json.loads(library.options_of(given, source.encode()))
        assert found == ["-DA=B", "-w", *mattering] == list(as_compiled(source, "-D A=B -w", "")[1])


def test_a_header_that_only_an_option_names_leaves_no_code(library):
    assert library.code_of(b"int x;", b"-include other.h") == b""


@pytest.fixture(scope="module")
def headers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("headers")
    (folder / "sub").mkdir()
    (folder / "once.h").write_bytes(b"\xef\xbb\xbf #pragma once // yes\r\nint once; // \xff\r")
    (folder / "loop.h").write_text('#ifndef LOOP\n#define LOOP\n#include "loop.h"\n#include "sub/deep.h"\n#endif')
    (folder / "sub" / "deep.h").write_text('#include "beside.h"\n#include <once.h>\n')
    (folder / "sub" / "beside.h").write_text("int beside;")
    return folder


_LINES = ('#include "once.h"', "  # include <loop.h> // x", '#include "absent.h"', '// #include "once.h"', "int x;")
_LINES += ('/*\n#include "loop.h"\n*/', 'constant char s[] = "/*";', "// é \udce9 \udced\udca0\udc80 \udcf0\udc9f")


@settings(max_examples=100)
@given(texts(*(line + end for line in _LINES for end in ("\n", "\r\n"))), st.sampled_from(["", "\ufeff"]))
def test_code(library, headers, text, start):
    source = (start + text).encode(errors="surrogateescape")
    wanted = code_of(resolve_includes(source, [headers]))
    assert library.code_of(source, f"-I {headers}".encode()).decode() == wanted


@settings(max_examples=300)
@given(texts("AMD ", "(", ")", ", ", "/", "navi21", "LLVM 15.0.6", "DRM 3.49", "6.1.0-13", "ACO", "256 bits", "1.2"))
def test_device_models(library, text):
    name = " ".join(text.split())
    platform = SimpleNamespace(name="", version="")
    device = SimpleNamespace(name=name, driver_version="", version="", platform=platform, max_compute_units=1)
    assert library.model_of(name.encode()).decode() == identify(device).model
