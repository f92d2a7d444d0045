"""What a stored tuning is filed under: device, launch, code and driver."""

import json
from hashlib import sha256
from typing import NamedTuple

Size = tuple[int, ...]
# Pairs of an argument's position and its value: a tuple for a vector or struct, with None where any value will do.
Scalars = tuple[tuple[int, int | tuple[int | None, ...]], ...]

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

    @property
    def key(self) -> str:
        """A hash of the launch without its scalars, which a stored tuning may leave open."""
        parts = self.kernel, self.options, self.global_size, self.arguments, self.default_size
        return digest(compact_json((*parts, self.global_offset)))
