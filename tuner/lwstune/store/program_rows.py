"""Writing the table of programs. A settled `run` loads this and no more of the store."""

import json
import sqlite3
from collections.abc import Mapping
from typing import Any

from lwstune.workload.key import compact_json


def put(connection: sqlite3.Connection, program: Mapping[str, Any], if_later: bool = False) -> None:
    """`program` has the fields of a Program. It takes the place of the last one of its name, devices and kind."""
    devices = compact_json(sorted(device[:3] for device in program["devices"]))
    record = json.dumps(program, separators=(",", ":"), sort_keys=True)
    connection.execute(
        "INSERT INTO programs VALUES (?, ?, ?, ?, ?) ON CONFLICT (name, devices, kind) "
        "DO UPDATE SET seen_at = excluded.seen_at, record = excluded.record "
        "WHERE NOT ? OR (excluded.seen_at, excluded.record) > (seen_at, record)",
        (program["name"], devices, program["kind"], program["seen_at"], record, if_later),
    )
