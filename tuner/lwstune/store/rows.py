"""Records as table rows, and back."""

from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import msgspec

from lwstune.runtime.reader import size_from
from lwstune.runtime.serving import Standing
from lwstune.workload.acl import split_acl_key
from lwstune.workload.config import build_options
from lwstune.workload.key import Size, compact_json
from lwstune.workload.results import AclRow, Candidate, Tuning

Row = dict[str, Any]

_CONFIG_COLUMNS = ("parameters", "specialization")
_JSON_COLUMNS = ("options", "arguments", "scalars", "default_size", "global_offset", "specialized", *_CONFIG_COLUMNS)
_CANDIDATE_JSON_COLUMNS = ("samples", "final_samples", *_CONFIG_COLUMNS)
_RENAMED = {"details": "variant"}
_ELSEWHERE = ("platform", "model", "compute_units", "global_size", "local_size", "launch_size", "candidates")
_FIELDS_IN_COLUMNS = [name for name in Tuning.__struct_encode_fields__ if name not in _ELSEWHERE[3:]]
_AXES = {prefix: itemgetter(*(f"{prefix}_{axis}" for axis in "xyz")) for prefix in ("global", "local", "launch")}
_plain_fields, _json_fields = itemgetter(*_FIELDS_IN_COLUMNS), itemgetter(*_JSON_COLUMNS)


def _spread(prefix: str, size: Size | None) -> Row:
    return dict(zip((f"{prefix}_{axis}" for axis in "xyz"), (*(size or ()), None, None, None), strict=False))


def _gather(prefix: str, row: Mapping[str, Any]) -> Size | None:
    return size_from(_AXES[prefix](row))


def tuning_row(tuning: Tuning, device_id: int) -> Row:
    row = {
        _RENAMED.get(name, name): value
        for name, value in msgspec.structs.asdict(tuning).items()
        if name not in _ELSEWHERE
    }
    row |= {name: compact_json(msgspec.to_builtins(row[name])) for name in _JSON_COLUMNS}
    row |= _spread("global", tuning.global_size) | _spread("local", tuning.local_size)
    row |= _spread("launch", tuning.launch_size) | {"build_options": " ".join(build_options(tuning.parameters))}
    return row | {"device_id": device_id, "launch_key": tuning.launch.key, "uid": tuning.uid}


def tuning_from(row: Row, candidates: list[Row]) -> Tuning:
    Standing(row["standing"])  # raises if it is none
    fields = dict(zip(_FIELDS_IN_COLUMNS, _plain_fields(row), strict=True))
    fields.update(zip(_JSON_COLUMNS, msgspec.json.decode(f"[{','.join(_json_fields(row))}]"), strict=True))
    for prefix in _AXES:
        fields[f"{prefix}_size"] = _gather(prefix, row)
    fields["candidates"] = [
        {"local_size": _gather("local", candidate), "status": candidate["status"], "reason": candidate["reason"]}
        | {name: msgspec.json.decode(candidate[name]) for name in _CANDIDATE_JSON_COLUMNS}
        for candidate in candidates
    ]
    return msgspec.convert(fields, Tuning, strict=False)  # SQLite holds a bool as 0 or 1


def candidate_row(candidate: Candidate, tuning_id: int, position: int) -> Row:
    row = {"tuning_id": tuning_id, "position": position, "status": candidate.status, "reason": candidate.reason}
    row |= {name: compact_json(getattr(candidate, name)) for name in _CANDIDATE_JSON_COLUMNS}
    return row | _spread("local", candidate.local_size)


def acl_row(record: AclRow) -> Row:
    parts = dict(zip(("config_id", "target", "compute_units"), split_acl_key(record.key), strict=True))
    details = {"key": record.key, "wbsm": record.wbsm, "headed": record.headed, "saved_at": record.saved_at}
    return parts | details | _spread("local", record.local_size)


def acl_from(row: Row) -> AclRow:
    fields = {name: row[name] for name in ("key", "saved_at", "wbsm", "headed")}
    return msgspec.convert(fields | {"local_size": _gather("local", row)}, AclRow, strict=False)
