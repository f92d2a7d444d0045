"""The one key that says two launches are the same problem.

The C library computes the same keys, and tests/fixtures/key-vectors.json holds the two together. A digest is the first
32 lower-case hexadecimal digits of a SHA-256.

The launch is the digest of a JSON array with no white space, in ASCII, escaped as `json.dumps` does it:

    ["blur",["-DR=2"],[1920,1080],["buffer 8294400","scalar 4"],[16,8],null]

These are the kernel's name, the options, the global size, the arguments, the program's own local size and the global
offset. A missing size is null, and so is an offset of all zeros.

- Options keep their order, one to a string. `-D X` is written `-DX`, and `-U X` is `-UX`. Those that start with `-I`
  are left out, since the code covers the headers. Some from PYOPENCL_BUILD_OPTIONS and then, on PoCL,
  POCL_EXTRA_BUILD_FLAGS are appended: a -D or -U whose name occurs in the source or an earlier option, and -cl-std if
  the source contains `_VERSION` or `__opencl_c`. A suite's entry has only the options that it states.
- An argument is `buffer 4096`, `scalar 4` or `local 1024`, in bytes; `null`; `local 0 +4 [2, 2]`, with the bytes for
  each work-item and the halo; `image 640x480 rgba unorm_int8`; or `sampler 0 clamp_to_edge linear`, with 1 in place
  of 0 for normalized coordinates.
- A launch with parameters, restrictions or expressions of the local size has a seventh value, which space.py
  describes. The first six are then the default setting's, but the options leave the parameters out, and a buffer whose
  shape uses one has its largest size.

The code is the digest of the source in UTF-8, with no byte order mark, with CRLF read as LF, and with each included
file in the place of its #include. For a linked program it is the digest of one line for each unit: the unit's code, a
space, and its options as a JSON list.

The scalars are pairs of an argument's position and its value. The value of a vector, or of a struct whose members have
one type, is a list of its components; that of another struct, a list of its bytes. A float or padding is null there.
"""

import json
from collections.abc import Hashable, Mapping
from hashlib import sha256
from itertools import combinations
from typing import NamedTuple

Size = tuple[int, ...]
# Pairs of an argument's position and its value: a tuple for a vector or struct, with None where any value will do.
Scalars = tuple[tuple[int, int | tuple[int | None, ...]], ...]
# The positions of those arguments, each with the lanes that are left open.
Pinned = tuple[tuple[int, tuple[int, ...]], ...]
# For each two arguments that overlap in memory: their positions, and by how many bytes the second starts later.
Sharing = tuple[tuple[int, int, int], ...]
# Some scalars as one launch passed them: pairs of a position and the value's bytes in hexadecimal.
Values = tuple[tuple[int, str], ...]

STAMP = "//lwstune source "


def digest(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def code_of(source: str) -> str:
    """The hash that a kernel's self-contained text is filed under.

    Text with a file name or inlined headers states it in its first line, so that neither the name nor the way of
    inlining counts. That line ends in a checksum of everything else, which any edit breaks.
    """
    first, _, rest = source.partition("\n")
    stated, _, checksum = first.rpartition(" ")
    if first.startswith(STAMP) and checksum == digest(f"{stated}\n{rest}"):
        return stated.rpartition(" ")[2]
    return digest(source)


def compact_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


class Key(NamedTuple):
    launch: str  # Launch.key
    code: str
    scalars: Scalars  # the integers that it pins; any other argument may have any value

    def differing(self, scalars: Scalars) -> list[int]:
        """The positions of the pinned integers that have other values in `scalars`."""
        given = dict(scalars)
        return [position for position, pinned in self.scalars if not _same_value(pinned, given.get(position))]

    def allows(self, scalars: Scalars) -> bool:
        return self.scalars == scalars or not self.differing(scalars)


def _same_value(pinned: object, given: object) -> bool:
    if isinstance(pinned, tuple) and isinstance(given, tuple) and len(pinned) == len(given):
        return all(lane in (None, other) for lane, other in zip(pinned, given, strict=True))
    return pinned == given


def pinned_lanes(scalars: Scalars) -> Pinned:
    return tuple(
        (position, tuple(i for i, lane in enumerate(value) if lane is None) if isinstance(value, tuple) else ())
        for position, value in scalars
    )


def sharing_of(spans: Mapping[int, tuple[Hashable, int, int]]) -> Sharing:
    """From what holds each argument's bytes, and where they start and end there."""
    return tuple(
        (first, second, other[1] - one[1])
        for (first, one), (second, other) in combinations(sorted(spans.items()), 2)
        if one[0] == other[0] and one[1] < other[2] and other[1] < one[2]
    )


class Launch(NamedTuple):
    """Everything about a launch that can change which local size is best."""

    config_id: str | None  # None matches any: a program's buffers have no element type to name
    kernel: str
    code: str
    options: tuple[str, ...]
    global_size: Size
    arguments: tuple[str, ...]
    scalars: Scalars = ()
    guarded: bool = False
    default_size: Size | None = None
    global_offset: Size | None = None
    space: str = ""  # Space.text, if it has one. The sizes and integers above are then those of its default

    @property
    def key(self) -> str:
        """The part of the key that outlives an edit: a hash of the launch without its code and scalars."""
        parts = self.kernel, self.options, self.global_size, self.arguments, self.default_size
        return digest(compact_json((*parts, self.global_offset, *filter(None, [self.space]))))

    @property
    def problem(self) -> Key:
        return Key(self.key, self.code, self.scalars)
