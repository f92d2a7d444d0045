"""Records as table rows, and back."""

from collections.abc import Mapping
from operator import itemgetter
from typing import Any, get_args, get_origin

import msgspec

from lwstune.runtime.reader import SPREAD, size_from
from lwstune.runtime.serving import Standing
from lwstune.workload.acl import split_acl_key
from lwstune.workload.config import build_options
from lwstune.workload.key import Size, compact_json
from lwstune.workload.results import AclRow, Candidate, Tuning

Row = dict[str, Any]


def _is_json(kind: Any) -> bool:
    is_record = isinstance(kind, type) and issubclass(kind, msgspec.Struct)
    return is_record or get_origin(kind) is tuple or any(map(_is_json, get_args(kind)))


def _fields_in_columns(record: type[msgspec.Struct]) -> list[msgspec.structs.FieldInfo]:
    elsewhere = "candidates", *(f"{size}_size" for size in SPREAD)
    return [field for field in msgspec.structs.fields(record) if field.name not in elsewhere]


# A field has the column of its name, and is JSON there if it is more than a number or a text.
_FIELDS = {record: _fields_in_columns(record) for record in (Tuning, Candidate)}
_JSON = {record: [f.encode_name for f in fields if _is_json(f.type)] for record, fields in _FIELDS.items()}
_AXES = {size: itemgetter(*(f"{size}_{axis}" for axis in "xyz")) for size in SPREAD}


def _spread(prefix: str, size: Size | None) -> Row:
    return dict(zip((f"{prefix}_{axis}" for axis in "xyz"), (*(size or ()), None, None, None), strict=False))


def _gather(prefix: str, row: Mapping[str, Any]) -> Size | None:
    return size_from(_AXES[prefix](row))


def _as_columns(record: Tuning | Candidate) -> Row:
    row = {field.encode_name: getattr(record, field.name) for field in _FIELDS[type(record)]}
    row |= {name: compact_json(msgspec.to_builtins(row[name])) for name in _JSON[type(record)]}
    return row | _spread("local", record.local_size)


def _as_fields(record: type[Tuning | Candidate], row: Row) -> Row:
    fields = {field.encode_name: row[field.encode_name] for field in _FIELDS[record]}
    decoded = msgspec.json.decode(f"[{','.join([row[name] for name in _JSON[record]])}]")
    fields.update(zip(_JSON[record], decoded, strict=True), local_size=_gather("local", row))
    return fields


def tuning_row(tuning: Tuning, device_id: int) -> Row:
    row = _as_columns(tuning) | _spread("global", tuning.global_size) | _spread("launch", tuning.launch_size)
    del row["platform"], row["model"], row["compute_units"]
    derived = {"build_options": " ".join(build_options(tuning.parameters)), "launch_key": tuning.launch.key}
    return row | derived | {"device_id": device_id, "uid": tuning.uid}


def tuning_from(row: Row, candidates: list[Row]) -> Tuning:
    Standing(row["standing"])  # raises if it is none
    fields = _as_fields(Tuning, row)
    fields.update(global_size=_gather("global", row), launch_size=_gather("launch", row))
    fields["candidates"] = [_as_fields(Candidate, candidate) for candidate in candidates]
    return msgspec.convert(fields, Tuning, strict=False)  # SQLite holds a bool as 0 or 1


def candidate_row(candidate: Candidate, tuning_id: int, position: int) -> Row:
    return _as_columns(candidate) | {"tuning_id": tuning_id, "position": position}


def acl_row(record: AclRow) -> Row:
    parts = dict(zip(("config_id", "target", "compute_units"), split_acl_key(record.key), strict=True))
    details = {"key": record.key, "wbsm": record.wbsm, "headed": record.headed, "saved_at": record.saved_at}
    return parts | details | _spread("local", record.local_size)


def acl_from(row: Row) -> AclRow:
    fields = {name: row[name] for name in ("key", "saved_at", "wbsm", "headed")}
    return msgspec.convert(fields | {"local_size": _gather("local", row)}, AclRow, strict=False)
