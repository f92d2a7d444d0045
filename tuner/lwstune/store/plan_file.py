"""A plan as bytes, in the flat form that the C library reads. tuner/layer/serve/plan.h lays it out."""

import struct
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from lwstune.opencl import variant_cache
from lwstune.opencl.verdicts import Subject
from lwstune.source.facts import Analysis, Macro, Parameter
from lwstune.source.noise import noise_mark
from lwstune.source.variants import Variant
from lwstune.workload.device import DeviceId
from lwstune.workload.key import Launch, Size, Values, compact_json
from lwstune.workload.non_uniform import Way, asked_by
from lwstune.workload.recipe import Recipe
from lwstune.workload.results import StoredVariant, Tuning

VERSION = 2
MAX_FIELD = 2**32 - 1
_HEADER_BYTES = 24
_SECTION = struct.Struct("<4sII")
_RECORDS = {
    b"DEVS": struct.Struct("<4I"),
    b"KERN": struct.Struct("<16s5I"),
    b"ROWS": struct.Struct("<16s11I"),
    b"CHEK": struct.Struct("<3I"),
    b"PINS": struct.Struct("<HHI8s"),
    b"WARR": struct.Struct("<12I"),
    b"BNDS": struct.Struct("<3I"),
    b"VARS": struct.Struct("<16s16s13I"),
}
_IS_MODEL, _KEEPS_DEFAULT, _HAS_VARIANT, _DECLARED, _REORDERED, _SPECIALIZED = 1, 2, 4, 32, 64, 128
_BLIND, _MAY_RACE, _SEES_EXTENT, _GROUPED = 1, 2, 4, 32
_NON_UNIFORM = {Way.STANDARD: 8, Way.ARM: 16}
_EXTENT_FUNCTIONS = {"get_global_size", "get_global_offset", "get_global_linear_id"}
_KINDS = {"scalar": "s", "local": "l"}  # anything else is an object, "o"
_MAX_PIN_BYTES = 8
_GLOBAL_X = 1 << 16  # in a bound, the three global sizes count as arguments from here on


class PlanRow(NamedTuple):
    tuning: Tuning
    verdict: Analysis | None = None
    declared: bool = False  # an unedited program may get it with no proof
    is_model: bool = False  # sizes for untuned shapes may be fitted from it, given a proof
    fallback_rank: int = 0
    variant: Variant | None = None
    was_asked: bool = True  # its device's own compiler answered for the verdict, and not a file


class Offered(NamedTuple):
    """A variant for the library to check and to time."""

    variant: Variant
    recipe: Recipe
    device: DeviceId
    about: str = ""  # JSON, which comes back in the note of a site that it wins


def _pinned_bytes(tuning: Tuning, values: Values) -> Iterator[tuple[int, int, bytes]]:
    """An argument's position, an offset in it, and what it must hold there."""
    for position, value in tuning.scalars:
        lanes = value if isinstance(value, tuple) else (value,)
        width = int(tuning.arguments[position].removeprefix("scalar ")) // len(lanes)
        runs = groupby(enumerate(lanes), key=lambda pair: pair[1] is not None)
        for run in (list(pairs) for is_pinned, pairs in runs if is_pinned):
            data = b"".join(((lane or 0) % 256**width).to_bytes(width, "little") for _, lane in run)
            yield position, run[0][0] * width, data
    yield from ((position, 0, bytes.fromhex(value)) for position, value in values)


def _padded(size: Size | None) -> Size:
    return (*(size or ()), 0, 0, 0)[:3]


def _scalar_mark(verdict: Analysis, position: int, parameter: Parameter) -> str:
    """A replayed kernel was not searched for races, and one that works together keeps its order."""
    decides = verdict.grouping != "together" and (verdict.deciding is None or position in verdict.deciding)
    if parameter.holds_only_integers:
        return "I" if decides or verdict.grouping == "replayable" else "i"
    return "F" if decides and parameter.kind == "scalar" else "-"


def _premise(macro: Macro) -> str:
    if not macro.defined:
        return f"!defined({macro.name})"
    return f"defined({macro.name})" + ("" if macro.value is None else f" && ({macro.name} + 0) == {macro.value}")


class _Writer:
    def __init__(self) -> None:
        self.contents = {tag: bytearray() for tag in (*_RECORDS, b"STRS")}
        self._strings: dict[str, int] = {}
        self._devices: dict[DeviceId, int] = {}
        self._string("")

    def _count(self, tag: bytes) -> int:
        return len(self.contents[tag]) // _RECORDS[tag].size

    def _add(self, tag: bytes, *fields: object) -> None:
        self.contents[tag] += _RECORDS[tag].pack(*(self._string(f) if isinstance(f, str) else f for f in fields))

    def add_kernel(
        self, kernel: Subject, rows: list[PlanRow], verdicts: list[tuple[DeviceId | None, Analysis]]
    ) -> None:
        if rows:
            kinds = [signature.partition(" ")[0] for signature in rows[0].tuning.arguments]
        else:
            kinds = [parameter.kind for parameter in verdicts[0][1].parameters or ()]
        for device, verdict in verdicts:
            self._add_verdict(kernel.options, device, verdict)
        first_row = self._count(b"ROWS")
        for key, _, row in sorted((row.tuning.launch.key, order, row) for order, row in enumerate(rows)):
            for values in row.tuning.checked or [()]:
                self._add_row(bytes.fromhex(key), row, values)
        strings = kernel.kernel, compact_json(kernel.options)[1:-1], "".join(_KINDS.get(kind, "o") for kind in kinds)
        self._add(b"KERN", bytes.fromhex(kernel.code), *strings, first_row, self._count(b"ROWS") - first_row)

    def _add_verdict(self, options: tuple[str, ...], device: DeviceId | None, verdict: Analysis) -> None:
        """For the kernel that is added next."""
        races = verdict.races
        flags = _BLIND * verdict.group_blind | _MAY_RACE * bool(races.reason)
        flags |= _SEES_EXTENT * bool(verdict.built_ins & _EXTENT_FUNCTIONS) | _GROUPED * bool(verdict.grouping)
        flags |= sum(_NON_UNIFORM[way] for way in asked_by(options))
        self._add(
            b"WARR",
            self._count(b"KERN"),
            flags,
            verdict.reason,
            races.access,
            "".join(_scalar_mark(verdict, *each) for each in enumerate(verdict.parameters or ())),
            "".join(map(noise_mark, verdict.parameters or ())),
            " && ".join(map(_premise, verdict.premises)),
            " ".join(option for option in options if not option.startswith("-D")),
            self._device(device) if device else MAX_FIELD,
            min(verdict.private_bytes, MAX_FIELD),
            self._count(b"BNDS"),
            len(races.bounds),
        )
        for bound in races.bounds:
            position = MAX_FIELD if bound.position is None else bound.position
            position = position if bound.other_axis is None else _GLOBAL_X + bound.other_axis
            self._add(b"BNDS", bound.axis, position, max(0, min(bound.constant, MAX_FIELD)))

    def _add_row(self, key: bytes, row: PlanRow, values: Values) -> None:
        tuning, first_pin = row.tuning, self._count(b"PINS")
        for position, offset, data in _pinned_bytes(tuning, values):
            for start in range(0, len(data), _MAX_PIN_BYTES):
                part = data[start : start + _MAX_PIN_BYTES]
                self._add(b"PINS", position, len(part), offset + start, part)
        flags = _IS_MODEL * row.is_model | _KEEPS_DEFAULT * (tuning.local_size == tuning.default_size)
        flags |= _DECLARED * row.declared | _REORDERED * tuning.reordered
        flags |= sum(_NON_UNIFORM[way] for way in tuning.non_uniform_ways)
        is_searched = tuning.specialized and (
            row.variant or not (tuning.stored_variant or tuning.specialized.cut_short)
        )
        flags |= _SPECIALIZED * bool(is_searched or tuning.kept_because or tuning.size_sensitive)
        if row.variant and tuning.stored_variant:
            flags |= _HAS_VARIANT
            self._add_variant(tuning, tuning.stored_variant, row.variant)
        sizes = *_padded(tuning.global_size), *_padded(tuning.local_size)
        pins = first_pin, self._count(b"PINS") - first_pin
        self._add(b"ROWS", key, *sizes, self._device(tuning.device), flags, row.fallback_rank, *pins)
        times = (min(ns, MAX_FIELD) for ns in (tuning.time_ns, tuning.default_time_ns))
        self._add(b"CHEK", compact_json(tuning.sharing)[1:-1], *times)

    def _add_variant(self, tuning: Tuning, stored: StoredVariant, variant: Variant) -> None:
        """For the row that is added next."""
        offered = Offered(variant, stored.recipe, tuning.device)
        self.add_offer(tuning.launch, offered, stored.local_size, int(tuning.time_ns / stored.gain))

    def add_offer(self, launch: Launch, offered: Offered, local_size: Size | None = None, time_ns: int = 0) -> None:
        variant, recipe, device, about = offered
        options = variant_cache.build_options(launch, recipe)
        names = variant_cache.binary_name(device, options, variant), launch._replace(default_size=None).key
        marks = "".join("m" if index in variant.disjoint else "-" for index in range(len(launch.arguments)))
        strings = variant.source, options, marks, about
        sizes = *_padded(recipe.work_items(launch.global_size)), *_padded(local_size)
        numbers = recipe.padding, min(time_ns, MAX_FIELD)
        self._add(b"VARS", *map(bytes.fromhex, names), self._count(b"ROWS"), *strings, *sizes, *numbers)

    def _device(self, device: DeviceId) -> int:
        if device not in self._devices:
            self._devices[device] = len(self._devices)
            self._add(b"DEVS", " ".join(device.platform.split()), device.model, device.driver, device.compute_units)
        return self._devices[device]

    def _string(self, text: str) -> int:
        if text not in self._strings:
            self._strings[text] = len(self.contents[b"STRS"])
            self.contents[b"STRS"] += text.encode(errors="replace") + b"\0"
        return self._strings[text]


def encode(rows: Sequence[PlanRow], verdicts: Sequence[tuple[Subject, Analysis]] = ()) -> bytes:
    """Rows of one launch keep their order. `verdicts` are for kernels that need not have rows."""
    rows_of: defaultdict[Subject, list[PlanRow]] = defaultdict(list)
    verdicts_of: defaultdict[Subject, dict[tuple[DeviceId | None, Analysis], None]] = defaultdict(dict)
    for row in rows:
        rows_of[kernel := Subject(row.tuning.kernel, row.tuning.code, row.tuning.options)].append(row)
        if row.verdict:
            holds_anywhere = row.verdict.group_blind and not row.verdict.premises
            verdicts_of[kernel][row.tuning.device if row.was_asked and not holds_anywhere else None, row.verdict] = None
    for subject, verdict in verdicts:
        verdicts_of[subject._replace(device=None)][subject.device, verdict] = None
    writer = _Writer()
    for kernel in sorted({*rows_of, *verdicts_of}, key=lambda each: (each.kernel.encode(errors="replace"), each[1:3])):
        writer.add_kernel(kernel, rows_of[kernel], list(verdicts_of[kernel]))
    return _as_bytes(writer)


def encode_offers(launch: Launch, offers: Sequence[Offered]) -> bytes:
    writer = _Writer()
    for offered in offers:
        writer.add_offer(launch, offered)
    return _as_bytes(writer)


def _as_bytes(writer: _Writer) -> bytes:
    directory, offset = b"", _HEADER_BYTES + _SECTION.size * len(writer.contents)
    for tag, contents in writer.contents.items():  # only the last may have a length that is no multiple of 4
        directory += _SECTION.pack(tag, offset, len(contents))
        offset += len(contents)
    checked = struct.pack("<II", offset, len(writer.contents)) + directory + b"".join(writer.contents.values())
    return b"LWSTPLAN" + struct.pack("<II", VERSION, zlib.crc32(checked)) + checked
