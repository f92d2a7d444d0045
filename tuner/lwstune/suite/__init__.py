"""Suite files: TOML lists of workloads. docs/suites.md describes the format."""

import tomllib
from collections.abc import Iterable
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Any

from lwstune.errors import InputError
from lwstune.suite.built_in import built_in_workloads
from lwstune.suite.fields import lower_keys
from lwstune.suite.own_kernel import own_workloads
from lwstune.textfile import read_text
from lwstune.workload.gains import UNNAMED_PROGRAM
from lwstune.workload.problem import Workload

MAX_SUITE_BYTES = 8 << 20


def bundled_suites() -> dict[str, Path]:
    folder = Path(str(resources.files("lwstune.tuning_db"))) / "suites"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def load_suites(names: Iterable[str]) -> list[Workload]:
    """Each name is a file, a folder that holds suite.toml, or a bundled suite."""
    return [workload for name in names for workload in _load(name)]


def _load(name: str) -> list[Workload]:
    path = Path(name) / "suite.toml" if Path(name).is_dir() else Path(name)
    if not path.exists():
        bundled = bundled_suites()
        if name.lower() not in bundled:
            raise InputError(f"{path}: no such file; the bundled suites are {', '.join(bundled)}")
        path = bundled[name.lower()]
    text = read_text(path, MAX_SUITE_BYTES)
    try:
        document = lower_keys(tomllib.loads(text))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}: not valid TOML: {error}") from None
    entries = document.pop("workload", [])
    if document:
        raise InputError(f"{name}: unknown key `{next(iter(document))}`; each entry begins with [[workload]]")
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"{name}: `workload` must be a list of tables; write [[workload]], with two brackets")
    if not entries:
        raise InputError(f"{name}: has no workloads; add a [[workload]] entry")
    # The first recordings name no program, and an entry with none passes for one that a person wrote.
    if text.startswith("# Recorded by lwstune") and not any("program" in entry for entry in entries):
        entries = [entry if "op" in entry else entry | {"program": UNNAMED_PROGRAM} for entry in entries]
    return [
        replace(w, inputs=(str(path), *w.inputs))
        for number, entry in enumerate(entries, 1)
        for w in load_entry(entry, path.parent, f"{name}: workload {number}")
    ]


def load_entry(entry: dict[str, Any], folder: Path, origin: str) -> list[Workload]:
    try:
        if ("op" in entry) == ("source" in entry):
            raise InputError("needs either `op` (a built-in) or `source` (your own kernel)")
        workloads = built_in_workloads(entry) if "op" in entry else own_workloads(entry, folder)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    return [replace(workload, origin=f"{origin} ({workload.config_id})") for workload in workloads]
