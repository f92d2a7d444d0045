"""Which stored row answers a lookup and, where none does, which part of the identity differed."""

import json
import sqlite3
from math import log2, prod
from typing import Any, NamedTuple

from lwstune.runtime.dbfile import SERVING_ORDER
from lwstune.workload import sizes
from lwstune.workload.acl import acl_target
from lwstune.workload.device import DeviceId
from lwstune.workload.key import Launch, Size, code_of, compact_json
from lwstune.workload.sizes import Limits

TUNINGS = "SELECT t.*, platform, model, compute_units FROM tunings t JOIN devices d ON d.id = device_id"
_ON_DEVICE = "platform = ? AND model = ? AND compute_units = ?"
_NEIGHBOURS = 3


class Hit(NamedTuple):
    """The answer to a lookup. Launch with `global_size` and `local_size` as they stand."""

    status: str  # "exact", "stale", "nearest" or "miss"
    local_size: Size | None = None  # None: let the driver choose
    global_size: Size | None = None
    reason: str = ""
    time_ns: int | None = None
    default_time_ns: int | None = None


def size_of(row: sqlite3.Row | dict[str, Any], prefix: str) -> Size | None:
    return tuple(row[f"{prefix}_{axis}"] for axis in "xyz" if row[f"{prefix}_{axis}"] is not None) or None


def _padded(size: Size | None) -> Size:
    return (*(size or ()), 1, 1, 1)[:3]


def _kind(row: sqlite3.Row) -> tuple[str, str, int]:
    return row["platform"], row["model"], row["compute_units"]


def _serve(rows: list[sqlite3.Row], device: DeviceId, limits: Limits, guarded: bool) -> Hit:
    """The first of `rows` that is legal here, preferring those measured on this driver."""
    reason = ""
    for row in sorted(rows, key=lambda row: row["driver"] != device.driver):
        local_size, global_size = size_of(row, "local"), size_of(row, "global") or ()
        if problem := sizes.why_illegal(local_size, global_size, guarded, limits):
            reason = reason or f"the stored size is not legal here: {problem}"
            continue
        found = local_size, sizes.round_up(global_size, local_size)
        times = row["time_ns"], row["default_time_ns"]
        if row["driver"] == device.driver:
            return Hit("exact", *found, "tuned on this device and driver", *times)
        change = f"driver differs: tuned on {row['driver']!r}, running on {device.driver!r}"
        return Hit("stale", *found, change, *times)
    return Hit("miss", reason=reason)


def _other_devices(rows: list[sqlite3.Row], device: DeviceId) -> Hit:
    others = ", ".join(sorted({str(DeviceId(*_kind(row), "")) for row in rows}))
    return Hit("miss", reason=f"device differs: tuned for {others}, not {device}")


def by_config_id(
    db: sqlite3.Connection, device: DeviceId, limits: Limits, config_id: str, global_size: Size | None
) -> Hit:
    everywhere = db.execute(f"{TUNINGS} WHERE config_id = ? ORDER BY {SERVING_ORDER}", [config_id]).fetchall()
    if not everywhere:
        return Hit("miss", reason=f"launch differs: nothing is stored under {config_id}")
    rows = [row for row in everywhere if _kind(row) == device.kind]
    if not rows:
        return _other_devices(everywhere, device)
    rows = [row for row in rows if not row["variant"] or row["code"] == _shipped_code(row["kernel"])]
    if not rows:
        return Hit("miss", reason="code differs: tuned for another release's kernel; tune it again")
    stored = ", ".join(sorted({sizes.show(size_of(row, "global")) for row in rows}))
    if global_size is not None:
        wanted = _padded(global_size)
        rows = [row for row in rows if _padded(size_of(row, "global")) == wanted] or [
            row
            for row in rows
            if _padded(sizes.round_up(size_of(row, "global") or (), size_of(row, "local"))) == wanted
        ]
        if not rows:
            return Hit("miss", reason=f"launch differs: tuned at global size {stored}, not {sizes.show(global_size)}")
    launches = {(row["launch_key"], row["scalars"]) for row in rows}
    if len(launches) > 1:
        cure = "pass global_size, or launch through lwstune.ops or lwstune.Kernel"
        return Hit("miss", reason=f"ambiguous: {len(launches)} launches share this config_id (at {stored}); {cure}")
    newest = max(rows, key=lambda row: (row["tuned_at"], row["uid"]))
    return _serve([row for row in rows if row["code"] == newest["code"]], device, limits, newest["guarded"])


def _shipped_code(kernel: str) -> str | None:
    from lwstune.source.bundled import BUILT_IN_FILES, bundled_source

    return code_of(bundled_source(BUILT_IN_FILES[kernel])) if kernel in BUILT_IN_FILES else None


def by_launch(db: sqlite3.Connection, device: DeviceId, limits: Limits, launch: Launch) -> Hit:
    query = f"{TUNINGS} WHERE launch_key = ? AND config_id = coalesce(?, +config_id) ORDER BY {SERVING_ORDER}"
    everywhere = db.execute(query, [launch.key, launch.config_id]).fetchall()
    if not everywhere:
        return Hit("miss", reason=_how_launch_differs(db, device, launch))
    rows = [row for row in everywhere if _kind(row) == device.kind]
    if not rows:
        return _other_devices(everywhere, device)
    rows = [row for row in rows if row["code"] == launch.code]
    if not rows:
        return Hit("miss", reason="code differs: the source changed since it was tuned")
    given = json.loads(compact_json(launch.scalars))
    rows = [row for row in rows if all(pair in given for pair in json.loads(row["scalars"]))]
    if not rows:
        return Hit("miss", reason="launch differs: tuned with other values of its integer arguments")
    return _serve(rows, device, limits, launch.guarded)


def _how_launch_differs(db: sqlite3.Connection, device: DeviceId, launch: Launch) -> str:
    def differences(row: sqlite3.Row) -> list[str]:
        pairs = {
            "build options": (tuple(json.loads(row["options"])), launch.options),
            "global size": (size_of(row, "global"), launch.global_size),
            "argument types or sizes": (tuple(json.loads(row["arguments"])), launch.arguments),
            "local size of its own": (row["default_size"], compact_json(launch.default_size)),
            "global offset": (row["global_offset"], compact_json(launch.global_offset)),
        }
        return [name for name, (then, now) in pairs.items() if then != now] or ["config_id"]

    query = f"{TUNINGS} WHERE kernel = ? AND {_ON_DEVICE} LIMIT 200"
    closest = min(map(differences, db.execute(query, [launch.kernel, *device.kind])), key=len, default=None)
    if closest is None:
        return f"launch differs: kernel {launch.kernel} is not tuned on this device"
    return f"launch differs: tuned with other {' and '.join(closest)}"


def keyed_positions(db: sqlite3.Connection, kernel: str, code: str) -> tuple[int, ...]:
    rows = db.execute("SELECT DISTINCT scalars FROM tunings WHERE kernel = ? AND code = ?", [kernel, code])
    return tuple(sorted({position for (scalars,) in rows for position, _ in json.loads(scalars)}))


def neighbours(db: sqlite3.Connection, device: DeviceId, launch: Launch) -> list[tuple[Size, Size]]:
    """The local and global sizes of the most similar launches of this code that beat the default."""
    items = "(1.0 * global_x * coalesce(global_y, 1) * coalesce(global_z, 1))"
    rows = db.execute(
        f"{TUNINGS} WHERE kernel = ? AND code = ? AND {_ON_DEVICE} AND local_x IS NOT NULL "
        f"ORDER BY {items} / ? + ? / {items}, uid LIMIT 200",
        [launch.kernel, launch.code, *device.kind, *[float(prod(launch.global_size))] * 2],
    )
    found = []
    for row in rows:
        global_size = size_of(row, "global") or ()
        if len(global_size) == len(launch.global_size):
            distance = (
                len(set(json.loads(row["options"])) ^ set(launch.options))
                + abs(log2(global_size[0] / launch.global_size[0]))
                + 0.5 * abs(log2(prod(global_size) / prod(launch.global_size)))
            )
            found.append((distance, size_of(row, "local") or (), global_size))
    found.sort()
    return [(local, extent) for distance, local, extent in found[:_NEIGHBOURS] if distance <= found[0][0] + 3]


def imported_sizes(db: sqlite3.Connection, config_id: str | None, device: DeviceId | None) -> list[Size]:
    """Sizes from ACL's files, newest first; with a device, only those whose key fits it."""
    rows = db.execute("SELECT * FROM acl_rows WHERE config_id = ? ORDER BY saved_at DESC, key", [config_id])
    return [
        (row["local_x"], row["local_y"], row["local_z"])
        for row in rows
        if device is None
        or row["target"] is None
        or (row["compute_units"] == device.compute_units and row["target"] in ("midgard", acl_target(device.model)))
    ]
