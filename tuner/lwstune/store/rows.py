"""Records as table rows, and back."""

import json
import re
from typing import Any

import msgspec

from lwstune.runtime.matching import size_of
from lwstune.workload.key import Size, compact_json
from lwstune.workload.results import AclRow, Candidate, Tuning

Row = dict[str, Any]

_JSON_COLUMNS = ("options", "arguments", "scalars", "default_size", "global_offset", "parameters", "specialization")
_FLAGS = ("guarded", "acl_geometry", "cut_short", "built_in", "size_sensitive", "override")
_ELSEWHERE = ("platform", "model", "compute_units", "global_size", "local_size", "candidates")
_ACL_KEY = re.compile(r"(.+)_(midgard|bifrost|valhall|5th Gen|[tg]\d+[a-z]*)_MP(\d{1,9})")


def _spread(prefix: str, size: Size | None) -> Row:
    return dict(zip((f"{prefix}_{axis}" for axis in "xyz"), (*(size or ()), None, None, None), strict=False))


def tuning_row(tuning: Tuning, device_id: int) -> Row:
    row = {name: value for name, value in msgspec.structs.asdict(tuning).items() if name not in _ELSEWHERE}
    row |= {name: compact_json(row[name]) for name in _JSON_COLUMNS}
    row |= _spread("global", tuning.global_size) | _spread("local", tuning.local_size)
    return row | {"device_id": device_id, "launch_key": tuning.launch.key, "uid": tuning.uid}


def tuning_from(row: Row, candidates: list[Row]) -> Tuning:
    fields = {name: row[name] for name in Tuning.__struct_fields__ if name in row}
    fields |= {name: json.loads(row[name]) for name in _JSON_COLUMNS} | {name: bool(row[name]) for name in _FLAGS}
    fields |= {"global_size": size_of(row, "global"), "local_size": size_of(row, "local")}
    fields["group_blind"] = None if row["group_blind"] is None else bool(row["group_blind"])
    fields["candidates"] = [
        {"local_size": size_of(candidate, "local"), "status": candidate["status"], "reason": candidate["reason"]}
        | {name: json.loads(candidate[name]) for name in ("samples", "final_samples", "parameters", "specialization")}
        for candidate in candidates
    ]
    return msgspec.convert(fields, Tuning)


def candidate_row(candidate: Candidate, tuning_id: int, position: int) -> Row:
    return _spread("local", candidate.local_size) | {
        "tuning_id": tuning_id,
        "position": position,
        "status": candidate.status,
        "reason": candidate.reason,
        "samples": compact_json(candidate.samples),
        "parameters": compact_json(candidate.parameters),
        "specialization": compact_json(candidate.specialization),
        "final_samples": compact_json(candidate.final_samples),
    }


def split_acl_key(key: str) -> tuple[str, str | None, int | None]:
    """The config_id, the target and the compute units. Keys from before 2019 have only the first."""
    match = _ACL_KEY.fullmatch(key)
    return (match[1], match[2], int(match[3])) if match else (key, None, None)


def acl_row(record: AclRow) -> Row:
    parts = dict(zip(("config_id", "target", "compute_units"), split_acl_key(record.key), strict=True))
    details = {"key": record.key, "wbsm": record.wbsm, "headed": record.headed, "saved_at": record.saved_at}
    return parts | details | _spread("local", record.local_size)


def acl_from(row: Row) -> AclRow:
    size = row["local_x"], row["local_y"], row["local_z"]
    return AclRow(row["key"], size, row["saved_at"], row["wbsm"], bool(row["headed"]))
