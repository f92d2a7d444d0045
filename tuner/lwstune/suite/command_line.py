"""A suite entry for a built-in operator, given as `tune`'s --op, --dtype, --shape and --set."""

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lwstune.errors import InputError
from lwstune.suite import load_entry
from lwstune.suite.fields import lower_keys
from lwstune.workload.problem import Workload


def load_operator(op: str | None, dtype: str | None, shape: str | None, settings: Sequence[str]) -> list[Workload]:
    """None of the four gives no workload."""
    if op is None and not (dtype or shape or settings):
        return []
    if op is None or shape is None:
        raise InputError("an operator needs both --op and --shape, as in --op pixelwise_mul --shape 3,224,224")
    entry: dict[str, Any] = {"op": op, "dtype": dtype or "f32"}
    for setting in (f"shape=[{re.sub(r'[x, ]+', ',', shape.strip('[]() '))}]", *settings):
        key, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"--set {setting}: write KEY=VALUE, as in --set m0=4")
        try:
            entry[key.strip().lower()] = lower_keys(tomllib.loads(f"value = {value}")["value"])
        except tomllib.TOMLDecodeError:
            entry[key.strip().lower()] = value  # a bare word, such as relu
    return load_entry(entry, Path(), "the command line")
