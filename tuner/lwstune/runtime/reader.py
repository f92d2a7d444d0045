"""The queries behind a lookup, on a database of any released format."""

import json
import sqlite3
from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from lwstune.runtime.serving import Row, Standing, settle
from lwstune.workload.acl import acl_target, old_spelling, spell_config_id
from lwstune.workload.config import Config
from lwstune.workload.device import DeviceId
from lwstune.workload.key import Key, Launch, Pinned, Size, compact_json, pinned_lanes

_FROM = "FROM tunings t JOIN devices d ON d.id = device_id"
_DEVICE_ID = "(SELECT id FROM devices WHERE platform = ? AND model = ? AND compute_units = ?)"
_SIZES = "global_x, global_y, global_z, local_x, local_y, local_z"
_SHARED_COLUMNS = (
    f"{_SIZES}, t.id, config_id, platform, model, compute_units, driver, launch_key, code, scalars, guarded, "
    "time_ns, default_time_ns, kernel, effort, tuned_at, uid"
)
# As an index of the schema spells it.
WORK_ITEMS = "1.0 * global_x * coalesce(global_y, 1) * coalesce(global_z, 1)"
_CLOSEST = 32  # launches looked at, on each side of an untuned one


class Neighbour(NamedTuple):
    """A tuned launch of the same code."""

    local_size: Size
    global_size: Size
    options: str  # as JSON


def size_from(extents: Sequence[int | None]) -> Size | None:
    x, y, z = extents
    return None if x is None else (x,) if y is None else (x, y) if z is None else (x, y, z)


def open_reader(db: sqlite3.Connection, version: int) -> "Reader":
    return Reader(db) if version > 1 else _Format1Reader(db)


class Reader:
    """A lookup reads no history, so it costs the same however often a launch was tuned."""

    _OWN_COLUMNS = (
        "parameters, specialization, built_in, group_blind IS NOT NULL, withdrawn, confirmed_at, wanted_at, standing, "
        "launch_x, launch_y, launch_z"
    )
    _SERVED = "standing > 0"
    _SIZE_ONLY = "parameters = '[]' AND specialization = '[]' AND space = '' AND launch_x IS NULL"
    _SPACE = "space"
    _BLIND = "group_blind = 1"
    _SPECIALIZED = "specialized"

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def rows(self, condition: str, values: Sequence[object] = ()) -> list[Row]:
        query = f"SELECT {_SHARED_COLUMNS}, {self._OWN_COLUMNS} {_FROM} WHERE {condition}"
        return [_row(columns) for columns in self._db.execute(query, values)]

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
        query = f"SELECT 1 FROM tunings WHERE launch_key = ? AND +device_id = {_DEVICE_ID} AND {self._SERVED}"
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
            f"SELECT options, arguments, default_size, global_offset, {self._SPACE}, global_x, global_y, global_z "
            f"FROM tunings WHERE kernel = ? AND +device_id = {_DEVICE_ID} AND {self._SERVED} LIMIT {_CLOSEST}"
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
            found.add(_pairs(text))
        return found

    def size_sensitive(self, kernel: str, code: str) -> bool:
        query = "SELECT 1 FROM tunings WHERE kernel = ? AND code = ? AND size_sensitive"
        return self._db.execute(query, [kernel, code]).fetchone() is not None

    def specialized(self, row_id: int) -> str | None:
        """What came of the row's search for variants, as JSON."""
        query = f"SELECT nullif({self._SPECIALIZED}, 'null') FROM tunings WHERE id = ?"
        text: str | None = self._db.execute(query, [row_id]).fetchone()[0]
        return text

    def has_variants(self, kernel: str, code: str) -> bool:
        query = (
            f"SELECT 1 FROM tunings WHERE kernel = ? AND code = ? AND {self._SERVED} AND {self._SPECIALIZED} != 'null'"
        )
        return self._db.execute(query, [kernel, code]).fetchone() is not None

    def may_replace_own_size(self, kernel: str, code: str, options: tuple[str, ...]) -> bool:
        """Whether some tuning may take the place of a program's own size, and none that could be served may not."""
        query = (
            "SELECT max(group_blind OR override), min(coalesce(group_blind, 0) OR override OR default_size = 'null') "
            "FROM tunings WHERE kernel = ? AND code = ? AND options = ? AND space = '' AND standing > 0"
        )
        return all(self._db.execute(query, [kernel, code, compact_json(options)]).fetchone())

    def neighbours(self, launch: Launch, device: DeviceId, blind_only: bool = False) -> list[Neighbour]:
        """Launches of this code with a size of their own, and about as many work-items."""
        found = []
        for side, order in ((">=", "ASC"), ("<", "DESC")):
            rows = self._db.execute(
                f"SELECT {_SIZES}, options FROM tunings WHERE kernel = ? AND code = ? AND device_id = {_DEVICE_ID} "
                f"AND {WORK_ITEMS} {side} ? AND {self._SERVED} AND local_x IS NOT NULL AND {self._SIZE_ONLY} "
                f"AND {self._BLIND if blind_only else 1} ORDER BY {WORK_ITEMS} {order} LIMIT {_CLOSEST}",
                [launch.kernel, launch.code, *device.kind, float(prod(launch.global_size))],
            )
            found += [Neighbour(size_from(row[3:6]) or (), size_from(row[:3]) or (), row[6]) for row in rows]
        return found

    def imported_sizes(self, config_id: str, device: DeviceId | None) -> list[Size]:
        """Sizes from ACL's files, newest first; with a device, only those whose key fits it."""
        rows = self._db.execute(
            "SELECT target, compute_units, local_x, local_y, local_z FROM acl_rows "
            "WHERE config_id IN (?, ?) ORDER BY saved_at DESC, key",
            [config_id, old_spelling(config_id)],
        )
        return [
            tuple(size)
            for target, units, *size in rows
            if device is None
            or target is None
            or (units == device.compute_units and target in ("midgard", acl_target(device.model)))
        ]


class _Format1Reader(Reader):
    """Format 1 stores no standing, so the rule is applied to a launch's rows as they are read."""

    _OWN_COLUMNS = "'[]', '[]', variant != '', 0, 0, NULL, tuned_at, 0, NULL, NULL, NULL"
    _SPACE = "''"
    _SERVED = _SIZE_ONLY = "1"
    _BLIND = "0"
    _SPECIALIZED = "'null'"

    def current(self, config_id: str) -> list[Row]:
        rows = settle(self.rows("config_id IN (?, ?)", [config_id, old_spelling(config_id)]))
        return [row for row in rows if row.standing == Standing.CURRENT]

    def served(self, launch_key: str, code: str, driver: str | None = None) -> list[Row]:
        rows = settle(self.rows("launch_key = ? AND +code = ?", [launch_key, code]))
        return [row for row in rows if driver in (None, row.device.driver)]

    def pinned(self, kernel: str, code: str) -> set[Pinned]:
        rows = self._db.execute("SELECT DISTINCT scalars FROM tunings WHERE kernel = ? AND code = ?", [kernel, code])
        return {pinned_lanes(_pairs(scalars)) for (scalars,) in rows}

    def size_sensitive(self, kernel: str, code: str) -> bool:
        query = (
            "SELECT 1 FROM tunings t JOIN candidates ON tuning_id = t.id "
            "WHERE kernel = ? AND code = ? AND variant = '' AND status != 'ok'"
        )
        return self._db.execute(query, [kernel, code]).fetchone() is not None

    def may_replace_own_size(self, kernel: str, code: str, options: tuple[str, ...]) -> bool:
        return False


def _row(columns: Sequence[Any]) -> Row:
    row_id, config_id, platform, model, units, driver, launch_key, code, scalars, guarded = columns[6:16]
    time_ns, default_time_ns, kernel, effort, tuned_at, uid, parameters, specialization = columns[16:24]
    built_in, judged, withdrawn, confirmed_at, wanted_at, standing = columns[24:30]
    return Row(
        id=row_id,
        config_id=spell_config_id(config_id),
        device=DeviceId(platform, model, units, driver),
        key=Key(launch_key, code, _pairs(scalars)),
        guarded=bool(guarded),
        global_size=size_from(columns[:3]) or (),
        config=Config(size_from(columns[3:6]), _pairs(parameters), _pairs(specialization)),
        time_ns=time_ns,
        default_time_ns=default_time_ns,
        kernel=kernel,
        built_in=bool(built_in),
        judged=bool(judged),
        withdrawn=bool(withdrawn),
        effort=effort,
        tuned_at=tuned_at,
        uid=uid,
        confirmed_at=confirmed_at,
        wanted_at=wanted_at,
        standing=standing,
        launch_size=size_from(columns[30:]),
    )


def _pairs(text: str) -> Any:
    """A JSON list of pairs, as tuples."""
    if text == "[]":
        return ()
    return tuple((name, tuple(value) if isinstance(value, list) else value) for name, value in json.loads(text))
