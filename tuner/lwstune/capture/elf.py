"""Just enough of the ELF format to see what a file asks for, and to write a library that only leads to others."""

import mmap
import os
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK = 1, 2, 0x6474E551
_DT_NEEDED, _DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SYMENT, _DT_SONAME = 1, 4, 5, 6, 10, 11, 14
_DT_RUNPATH, _DT_VERSYM, _DT_VERDEF, _DT_VERDEFNUM = 29, 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFD
_ET_DYN, _READ_WRITE, _LARGEST_PAGE = 3, 6, 0x10000

_IS_64_BIT = struct.calcsize("P") == 8
_HEADER = struct.Struct("=16sHHIQQQIHHHHHH" if _IS_64_BIT else "=16sHHIIIIIHHHHHH")
_SEGMENT = struct.Struct("=IIQQQQQQ" if _IS_64_BIT else "=8I")
_ENTRY = struct.Struct("=qQ" if _IS_64_BIT else "=iI")
_VERSION = struct.Struct("=HHHHIIIII")  # a definition, and its one name
_SYMBOL_BYTES = 24 if _IS_64_BIT else 16


class Names(NamedTuple):
    soname: bytes
    versions: tuple[bytes, ...]  # that it defines
    run_path: bytes


def machine_of(path: str | os.PathLike[str]) -> bytes | None:
    """The same for files that can share a process, and None for what is no ELF file."""
    try:
        with open(path, "rb") as file:
            start = file.read(20)
    except OSError:
        return None
    return start[4:6] + start[18:] if start.startswith(b"\x7fELF") else None


def _segments(library: mmap.mmap) -> Iterator[tuple[int, int, int, int]]:
    """The type, offset, address and size of each."""
    header = _HEADER.unpack_from(library)
    for number in range(header[10]):
        kind, *fields = _SEGMENT.unpack_from(library, header[5] + number * _SEGMENT.size)
        offset, address, _, size = fields[_IS_64_BIT:][:4]
        yield kind, offset, address, size


def names_of(path: str | os.PathLike[str]) -> Names | None:
    """None if the file is damaged, or is not linked dynamically."""
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as library:
            return _names_in(library)
    except (OSError, ValueError, KeyError, OverflowError, struct.error):
        return None


def _names_in(library: mmap.mmap) -> Names:
    def place(address: int) -> int:
        (found,) = (
            at + address - to for kind, at, to, size in segments if kind == _PT_LOAD and 0 <= address - to < size
        )
        return found

    def string(offset: int) -> bytes:
        start = place(entries[_DT_STRTAB]) + offset
        return library[start : library.find(b"\0", start)]

    segments = list(_segments(library))
    (section,) = (library[at : at + size] for kind, at, _, size in segments if kind == _PT_DYNAMIC)
    entries: dict[int, int] = dict(_ENTRY.iter_unpack(section))
    versions, at = [], place(entries[_DT_VERDEF]) if _DT_VERDEF in entries else 0
    while at:
        to_name, to_next = struct.unpack_from("=II", library, at + 12)
        versions.append(string(*struct.unpack_from("=I", library, at + to_name)))
        at = to_next and at + to_next
    soname, run_path = (string(entries.get(tag, 0)) for tag in (_DT_SONAME, _DT_RUNPATH))
    return Names(soname, tuple(versions[1:]), run_path)  # the first definition names the file


def _hash(name: bytes) -> int:
    value = 0
    for byte in name:
        value = (value << 4) + byte
        value = (value ^ (value & 0xF0000000) >> 24) & 0x0FFFFFFF
    return value


def _segment(kind: int, offset: int, size: int, alignment: int) -> bytes:
    place = offset, offset, offset, size, size
    return _SEGMENT.pack(kind, *((_READ_WRITE, *place) if _IS_64_BIT else (*place, _READ_WRITE)), alignment)


def signpost(like: bytes, soname: bytes, versions: Sequence[bytes], needed: Sequence[bytes]) -> bytes:
    """A library for the machine of `like`. A symbol that is sought in it is found in the first of `needed` with it."""
    defined = [soname, *versions]
    strings = b"\0".join([b"", *defined, *needed, b""])

    def string(text: bytes) -> int:
        return strings.index(b"\0" + text + b"\0") + 1

    definitions = b"".join(
        _VERSION.pack(1, n == 1, n, 1, _hash(name), 20, _VERSION.size * (n < len(defined)), string(name), 0)
        for n, name in enumerate(defined, 1)
    )
    tables = {
        _DT_SYMTAB: bytes(_SYMBOL_BYTES),  # only the null symbol
        _DT_HASH: struct.pack("=4I", 1, 1, 0, 0),
        _DT_VERSYM: bytes(2),
        _DT_VERDEF: definitions,
        _DT_STRTAB: strings,
    }
    entries = [(_DT_NEEDED, string(path)) for path in needed]
    entries += [(_DT_SONAME, string(soname)), (_DT_VERDEFNUM, len(defined))]
    entries += [(_DT_STRSZ, len(strings)), (_DT_SYMENT, _SYMBOL_BYTES)]
    start, body = _HEADER.size + 3 * _SEGMENT.size, b""
    for tag, table in tables.items():
        entries.append((tag, start + len(body)))
        body += table + bytes(-len(table) % 8)
    section = b"".join(_ENTRY.pack(*entry) for entry in [*entries, (0, 0)])
    identity, _, machine, _, _, _, _, flags, *_ = _HEADER.unpack_from(like)
    sizes = _HEADER.size, _SEGMENT.size, 3, 0, 0, 0
    return b"".join(
        [
            _HEADER.pack(identity, _ET_DYN, machine, 1, 0, _HEADER.size, 0, flags, *sizes),
            _segment(_PT_LOAD, 0, start + len(body) + len(section), _LARGEST_PAGE),
            _segment(_PT_DYNAMIC, start + len(body), len(section), 8),
            _segment(_PT_GNU_STACK, 0, 0, 16),  # without it, the program's stack would become executable
            body,
            section,
        ]
    )
