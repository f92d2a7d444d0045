"""Plans: the sizes that a database serves, in the flat form that the C library reads. See docs/plans.md."""

import struct
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from lwstune.runtime.serving import Row, in_serving_order
from lwstune.source.variants import LeftAlone, Variant
from lwstune.store.database import Store
from lwstune.store.variant_source import variant_to_run
from lwstune.workload.device import DeviceId
from lwstune.workload.gains import run_may_change
from lwstune.workload.key import Size, compact_json
from lwstune.workload.non_uniform import Way
from lwstune.workload.results import StoredVariant, Tuning

VERSION = 1
_HEADER_BYTES = 24
_SECTION = struct.Struct("<4sII")
_DEVICE = struct.Struct("<4I")
_KERNEL = struct.Struct("<16s5I")
_ROW = struct.Struct("<16s11I")
_PIN = struct.Struct("<HHI8s")
_VARIANT = struct.Struct("<11I")
_IS_MODEL, _KEEPS_DEFAULT, _HAS_VARIANT = 1, 2, 4
_NON_UNIFORM = {Way.STANDARD: 8, Way.ARM: 16}
_KINDS = {"scalar": "s", "local": "l"}  # anything else is an object, "o"
_MAX_PIN_BYTES = 8
_MAX_FIELD = 2**32 - 1


class PlanRow(NamedTuple):
    tuning: Tuning
    is_model: bool = False  # sizes for untuned shapes may be fitted from it
    fallback_rank: int = 0
    variant: Variant | None = None


def _can_be_served(tuning: Tuning) -> bool:
    """Whether a program that knows nothing of lwstune may be given this row."""
    may_replace = run_may_change(tuning, bool(tuning.group_blind))
    return (
        tuning.size_only
        and not tuning.space
        and (may_replace or tuning.local_size == tuning.default_size)
        and max(*tuning.global_size, *(tuning.local_size or ()), tuning.compute_units) <= _MAX_FIELD
    )


def plan_rows(store: Store, wanted: Callable[[Tuning], bool] = lambda _: True) -> list[PlanRow]:
    """For each launch, its rows in the order of the serving rule."""
    launches: defaultdict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in store.reader.rows("standing > 0"):
        launches[row.key.launch, row.key.code].append(row)
    sensitive: dict[tuple[str, str], bool] = {}
    found = []
    for rows in launches.values():
        fallback_ranks = {row.id: rank for rank, row in enumerate(in_serving_order(rows, "", guarded=False))}
        for driver in sorted({row.device.driver for row in rows}):
            for row in in_serving_order([row for row in rows if row.device.driver == driver], driver, guarded=False):
                tuning = store.tuning(row.id)
                if not (wanted(tuning) and _can_be_served(tuning)):
                    continue
                if (code := (tuning.kernel, tuning.code)) not in sensitive:
                    sensitive[code] = store.reader.size_sensitive(*code)
                is_model = bool(tuning.group_blind) and not sensitive[code]
                found.append(PlanRow(tuning, is_model, fallback_ranks[row.id], _variant(store, tuning)))
    return found


def _variant(store: Store, tuning: Tuning) -> Variant | None:
    """The library never rounds up a launch on the word of `guarded`."""
    stored = tuning.stored_variant
    if stored is None or stored.why_unfit(tuning.global_size, guarded=False):
        return None
    try:
        return variant_to_run(store, tuning)
    except LeftAlone:
        return None


def _pins(tuning: Tuning) -> Iterator[bytes]:
    for position, value in tuning.scalars:
        lanes = value if isinstance(value, tuple) else (value,)
        width = int(tuning.arguments[position].removeprefix("scalar ")) // len(lanes)
        runs = groupby(enumerate(lanes), key=lambda pair: pair[1] is not None)
        for run in (list(pairs) for is_pinned, pairs in runs if is_pinned):
            data = b"".join(((lane or 0) % 256**width).to_bytes(width, "little") for _, lane in run)
            for start in range(0, len(data), _MAX_PIN_BYTES):
                part = data[start : start + _MAX_PIN_BYTES]
                yield _PIN.pack(position, len(part), run[0][0] * width + start, part)


def _padded(size: Size | None) -> Size:
    return (*(size or ()), 0, 0, 0)[:3]


def _kernel_of(row: PlanRow) -> tuple[bytes, str, str, str]:
    tuning = row.tuning
    kinds = "".join(_KINDS.get(signature.partition(" ")[0], "o") for signature in tuning.arguments)
    return tuning.kernel.encode(errors="replace"), tuning.code, compact_json(tuning.options)[1:-1], kinds


class _Sections:
    def __init__(self) -> None:
        self.contents = {tag: bytearray() for tag in (b"DEVS", b"KERN", b"ROWS", b"PINS", b"vars", b"STRS")}
        self._strings: dict[str, int] = {}
        self._devices: dict[DeviceId, int] = {}
        self._string("")

    def add_kernel(self, rows: list[PlanRow]) -> None:
        _, code, options, kinds = _kernel_of(rows[0])
        strings = map(self._string, (rows[0].tuning.kernel, options, kinds))
        first_row = len(self.contents[b"ROWS"]) // _ROW.size
        self.contents[b"KERN"] += _KERNEL.pack(bytes.fromhex(code), *strings, first_row, len(rows))
        for key, _, row in sorted((row.tuning.launch.key, order, row) for order, row in enumerate(rows)):
            self._add_row(bytes.fromhex(key), row)

    def _add_row(self, key: bytes, row: PlanRow) -> None:
        tuning, pins = row.tuning, list(_pins(row.tuning))
        flags = _IS_MODEL * row.is_model | _KEEPS_DEFAULT * (tuning.local_size == tuning.default_size)
        flags |= sum(_NON_UNIFORM[way] for way in tuning.non_uniform_ways)
        if row.variant and tuning.stored_variant:
            flags |= _HAS_VARIANT
            self._add_variant(tuning, tuning.stored_variant, row.variant)
        sizes = *_padded(tuning.global_size), *_padded(tuning.local_size)
        first_pin = len(self.contents[b"PINS"]) // _PIN.size
        device = self._device(tuning.device)
        self.contents[b"ROWS"] += _ROW.pack(key, *sizes, device, flags, row.fallback_rank, first_pin, len(pins))
        self.contents[b"PINS"] += b"".join(pins)

    def _add_variant(self, tuning: Tuning, stored: StoredVariant, variant: Variant) -> None:
        """For the row that is added next."""
        row = len(self.contents[b"ROWS"]) // _ROW.size
        marks = "".join("m" if index in variant.conditions.disjoint else "-" for index in range(len(tuning.arguments)))
        strings = map(self._string, (variant.source, " ".join([*tuning.options, "-w"]), marks))
        extents = stored.recipe.global_to_launch(tuning.global_size, stored.local_size, guarded=False)
        sizes = *_padded(extents), *_padded(stored.local_size)
        self.contents[b"vars"] += _VARIANT.pack(row, *strings, *sizes, min(stored.launches_to_repay(), _MAX_FIELD))

    def _device(self, device: DeviceId) -> int:
        if device not in self._devices:
            self._devices[device] = len(self._devices)
            names = map(self._string, (" ".join(device.platform.split()), device.model, device.driver))
            self.contents[b"DEVS"] += _DEVICE.pack(*names, device.compute_units)
        return self._devices[device]

    def _string(self, text: str) -> int:
        if text not in self._strings:
            self._strings[text] = len(self.contents[b"STRS"])
            self.contents[b"STRS"] += text.encode(errors="replace") + b"\0"
        return self._strings[text]


def encode(rows: Sequence[PlanRow]) -> bytes:
    """Rows of one launch keep their order."""
    sections = _Sections()
    for _, group in groupby(sorted(rows, key=_kernel_of), key=_kernel_of):
        sections.add_kernel(list(group))
    if not sections.contents[b"vars"]:
        del sections.contents[b"vars"]
    directory, offset = b"", _HEADER_BYTES + _SECTION.size * len(sections.contents)
    for tag, contents in sections.contents.items():  # only the last may have a length that is no multiple of 4
        directory += _SECTION.pack(tag, offset, len(contents))
        offset += len(contents)
    checked = struct.pack("<II", offset, len(sections.contents)) + directory + b"".join(sections.contents.values())
    return b"LWSTPLAN" + struct.pack("<II", VERSION, zlib.crc32(checked)) + checked
