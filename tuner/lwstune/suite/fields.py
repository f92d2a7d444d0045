"""Checking a TOML table's keys and types, with messages that name the field."""

import re
from difflib import get_close_matches
from typing import Any, TypeVar

import msgspec

from lwstune.errors import InputError

T = TypeVar("T", bound=msgspec.Struct)


def lower_keys(value: Any) -> Any:
    if isinstance(value, list):
        return [lower_keys(item) for item in value]
    if not isinstance(value, dict):
        return value
    # A parameter names a macro, whose letter case matters.
    lowered = {key.lower(): item if key.lower() == "parameters" else lower_keys(item) for key, item in value.items()}
    if len(lowered) < len(value):
        raise InputError(f"keys among {', '.join(value)} differ only in letter case; keep one")
    return lowered


def read_table(table: dict[str, Any], form: type[T]) -> T:
    known = form.__struct_fields__
    for key in table:
        if key not in known:
            close = get_close_matches(key, known, 1)
            cure = f"did you mean `{close[0]}`?" if close else f"the keys here are {', '.join(known)}"
            raise InputError(f"unknown key `{key}`; {cure}")
    try:
        return msgspec.convert(table, form)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$.")
        problem = re.sub(r"Object missing required field (`\w+`)", r"\1 is missing; add it", problem)
        problem = problem.replace(" | null", "").replace("Expected", "expected")
        raise InputError(f"{where.rstrip('`')}: {problem}" if where else problem) from None
