"""The queries behind a lookup."""

import json
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

from lwstune.runtime.serving import Row
from lwstune.workload.acl import acl_target
from lwstune.workload.config import Parameters
from lwstune.workload.device import DeviceId
from lwstune.workload.key import Launch, Pinned, Size, compact_json

SPREAD = ("global", "local", "launch")  # each of these sizes has a column for each axis
# As an index of the schema spells it.
WORK_ITEMS = "1.0 * global_x * coalesce(global_y, 1) * coalesce(global_z, 1)"

_FROM = "FROM tunings t JOIN devices d ON d.id = device_id"
_DEVICE_ID = "(SELECT id FROM devices WHERE platform = ? AND model = ? AND compute_units = ?)"
_CLOSEST = 32  # launches looked at, to say how an untuned one differs


class Neighbour(NamedTuple):
    """A tuned launch of the same code."""

    global_size: Size
    local_size: Size  # empty for the driver's choice
    keeps_default: bool
    options: tuple[str, ...]
    parameters: Parameters  # a built-in's split, whose global size is:
    launch_size: Size


def size_from(extents: Sequence[int | None]) -> Size | None:
    x, y, z = extents
    return None if x is None else (x,) if y is None else (x, y) if z is None else (x, y, z)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


@lru_cache(maxsize=1024)
def _from_json(text: str) -> Any:
    return _frozen(json.loads(text))


def _column(field: str) -> tuple[str, Callable[[Any], Any] | None]:
    """What to select for a field of a Row, and how to read that."""
    if (size := field.removesuffix("_size")) in SPREAD:
        axes = f"{size}_x || coalesce(',' || {size}_y || coalesce(',' || {size}_z, ''), '')"
        return f"coalesce('[' || {axes} || ']', 'null')", _from_json
    kind = Row.__annotations__[field]
    return "t.id" if field == "id" else field, bool if kind is bool else _from_json if "tuple" in str(kind) else None


_COLUMNS, _READERS = zip(*map(_column, Row._fields), strict=True)


class Reader:
    """A lookup reads no history, so it costs the same however often a launch was tuned."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def rows(self, condition: str, values: Sequence[object] = ()) -> list[Row]:
        return [
            Row._make(read(value) if read else value for read, value in zip(_READERS, columns, strict=True))
            for columns in self._db.execute(f"SELECT {', '.join(_COLUMNS)} {_FROM} WHERE {condition}", values)
        ]

    def current(self, config_id: str) -> list[Row]:
        """On every device."""
        return self.rows("config_id = ? AND standing = 2", [config_id])

    def served(self, launch_key: str, code: str, driver: str | None = None) -> list[Row]:
        """On every device, under every config_id and for all values of the integers."""
        if driver is None:
            return self.rows("launch_key = ? AND code = ? AND standing > 0", [launch_key, code])
        return self.rows("launch_key = ? AND code = ? AND driver = ? AND standing > 0", [launch_key, code, driver])

    def with_history(self, launch_key: str, code: str, device: DeviceId) -> list[Row]:
        """For a writer. Under the config_ids that have a served row."""
        names = "SELECT config_id FROM tunings WHERE launch_key = ?1 AND code = ?2 AND standing > 0"
        condition = f"config_id IN ({names}) AND launch_key = ?1 AND code = ?2 AND device_id = {_DEVICE_ID}"
        return self.rows(condition, [launch_key, code, *device.kind])

    def has_launch(self, launch_key: str, device: DeviceId) -> bool:
        """With any code."""
        query = f"SELECT 1 FROM tunings WHERE launch_key = ? AND +device_id = {_DEVICE_ID} AND standing > 0"
        return self._db.execute(query, [launch_key, *device.kind]).fetchone() is not None

    def differences(self, launch: Launch, device: DeviceId) -> list[list[str]]:
        """For some tuned launches of this kernel, the parts in which each differs from `launch`."""
        parts = {
            "build options": launch.options,
            "argument types or sizes": launch.arguments,
            "local size of its own": launch.default_size,
            "global offset": launch.global_offset,
        }
        ours = {name: compact_json(value) for name, value in parts.items()}
        ours["parameters, restrictions or size expressions"] = launch.space
        query = (
            f"SELECT options, arguments, default_size, global_offset, space, global_x, global_y, global_z "
            f"FROM tunings WHERE kernel = ? AND +device_id = {_DEVICE_ID} AND standing > 0 LIMIT {_CLOSEST}"
        )
        return [
            ["global size"] * (size_from(row[5:]) != launch.global_size)
            + [name for (name, text), stored in zip(ours.items(), row, strict=False) if text != stored]
            for row in self._db.execute(query, [launch.kernel, *device.kind])
        ]

    def pinned(self, kernel: str, code: str) -> set[Pinned]:
        """The different choices of integer arguments whose values the tunings of this code depend on."""
        query = "SELECT min(pinned) FROM tunings WHERE kernel = ? AND code = ? AND pinned > ? AND standing > 0"
        found, text = set(), ""
        while text := self._db.execute(query, [kernel, code, text]).fetchone()[0]:
            found.add(_from_json(text))
        return found

    def checked_positions(self, kernel: str, code: str) -> set[int]:
        """The scalars outside the key whose values some declared size of this code depends on."""
        query = "SELECT checked FROM tunings WHERE kernel = ? AND code = ? AND standing > 0 AND checked != '[]'"
        return {at for (text,) in self._db.execute(query, [kernel, code]) for at, _ in _from_json(text)[0]}

    def size_sensitive(self, kernel: str, code: str) -> bool:
        query = "SELECT 1 FROM tunings WHERE kernel = ? AND code = ? AND size_sensitive"
        return self._db.execute(query, [kernel, code]).fetchone() is not None

    def specialized(self, row_id: int) -> str | None:
        """What came of the row's search for variants, as JSON."""
        query = "SELECT nullif(specialized, 'null') FROM tunings WHERE id = ?"
        text: str | None = self._db.execute(query, [row_id]).fetchone()[0]
        return text

    def has_variants(self, kernel: str, code: str) -> bool:
        query = "SELECT 1 FROM tunings WHERE kernel = ? AND code = ? AND standing > 0 AND specialized != 'null'"
        return self._db.execute(query, [kernel, code]).fetchone() is not None

    def neighbours(self, launch: Launch, device: DeviceId, larger: bool) -> Iterator[Neighbour]:
        """Launches of this code whose sizes may be models for it, in order of how close their work-items come."""
        side, order = (">=", "ASC") if larger else ("<", "DESC")
        rows = self._db.execute(
            f"SELECT {_column('global_size')[0]}, {_column('local_size')[0]}, default_size, options, "
            f"parameters, {_column('launch_size')[0]} FROM tunings "
            f"WHERE kernel = ? AND code = ? AND device_id = {_DEVICE_ID} AND {WORK_ITEMS} {side} ? AND standing > 0 "
            f"AND space = '' AND (launch_x IS NULL OR built_in) ORDER BY {WORK_ITEMS} {order}",
            [launch.kernel, launch.code, *device.kind, float(prod(launch.global_size))],
        )
        for extents, size, default, options, parameters, launched in (map(_from_json, row) for row in rows):
            yield Neighbour(extents, size or (), size == default, options, parameters, launched or extents)

    def imported_sizes(self, config_id: str, device: DeviceId | None) -> list[Size]:
        """Sizes from ACL's files, newest first; with a device, only those whose key fits it."""
        rows = self._db.execute(
            "SELECT target, compute_units, local_x, local_y, local_z FROM acl_rows "
            "WHERE config_id = ? ORDER BY saved_at DESC, key",
            [config_id],
        )
        return [
            tuple(size)
            for target, units, *size in rows
            if device is None
            or target is None
            or (units == device.compute_units and target in ("midgard", acl_target(device.model)))
        ]
