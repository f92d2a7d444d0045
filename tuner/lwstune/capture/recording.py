"""Outside the program: starting it with a hook, and writing what it recorded as a suite."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import tomlkit

from lwstune.capture.entries import DATA_FOLDER
from lwstune.capture.shares import Notify, device_times
from lwstune.errors import InputError
from lwstune.textfile import replace_text
from lwstune.workload.key import digest


class Recording(NamedTuple):
    exit_status: int  # the program's; negative for a signal
    workloads: int
    launches: int
    skipped: Counter[str]


def _hooked(command: Sequence[str], module: str, function: str, **settings: object) -> dict[str, str]:
    if shutil.which(command[0]) is None:
        raise InputError(f"{command[0]}: no such program; give the whole command after --, as in `-- python app.py`")
    search_path = [str(Path(__file__).parent / "startup"), *filter(None, [os.environ.get("PYTHONPATH")])]
    hook = json.dumps([f"lwstune.capture.{module}", function, settings])
    return {**os.environ, "PYTHONPATH": os.pathsep.join(search_path), "LWSTUNE_HOOK": hook}


def run_tuned(command: Sequence[str], database: str) -> NoReturn:
    """Become the program, so that its streams, signals and exit status are simply its own."""
    environment = _hooked(command, "apply", "apply", tunings=database)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvpe(command[0], list(command), environment)


def record(command: Sequence[str], folder: Path, max_bytes: int, overwrite: bool, notify: Notify) -> Recording:
    if (folder / "suite.toml").exists() and not overwrite:
        raise InputError(
            f"{folder / 'suite.toml'} exists, and may hold your edits; name another folder, or pass --force"
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(dir=folder.absolute(), prefix=".recording-")
    except OSError as error:
        raise InputError(f"{folder}: cannot be written ({error.strerror}); choose another folder") from None
    with scratch as name:
        status = _wait_for(command, _hooked(command, "recorder", "record", folder=name, max_bytes=max_bytes))
        launches, skipped = _merge(sorted(Path(name).glob("*.json")))
        launches = _keep_within(launches, Path(name), folder, max_bytes, skipped)
    if launches:
        _write_sources(folder, launches)
        _write_suite(folder, launches, device_times(folder, launches, notify), skipped)
    return Recording(status, len(launches), sum(launch["count"] for launch in launches), skipped)


def _wait_for(command: Sequence[str], environment: dict[str, str]) -> int:
    with subprocess.Popen(command, env=environment) as process:
        # The terminal sends Ctrl-C to the program too. We outlast it, to save what it recorded.
        handlers = {signal.SIGINT: lambda *_: None, signal.SIGTERM: lambda *_: process.terminate()}
        previous = {number: signal.signal(number, handler) for number, handler in handlers.items()}
        try:
            return process.wait()
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)


def _merge(manifests: Sequence[Path]) -> tuple[list[dict[str, Any]], Counter[str]]:
    """The launches of all the program's processes, the most frequent first."""
    merged: dict[str, dict[str, Any]] = {}
    skipped: Counter[str] = Counter()
    for path in manifests:
        manifest = json.loads(path.read_text())
        skipped.update(manifest["skipped"])
        for launch in manifest["launches"]:
            first = merged.setdefault(launch["key"], launch)
            if first is not launch:
                pairs = enumerate(zip(first["entry"]["args"], launch["entry"]["args"], strict=True))
                first["varying"] += launch["varying"] + [i for i, (a, b) in pairs if a.get("value") != b.get("value")]
                first["count"] += launch["count"]
    return sorted(merged.values(), key=lambda launch: -launch["count"]), skipped


def _keep_within(
    launches: list[dict[str, Any]], scratch: Path, folder: Path, max_bytes: int, skipped: Counter[str]
) -> list[dict[str, Any]]:
    """Move the data into place. Each process kept to the cap, but together they may not have."""
    kept, room = [], max_bytes
    for launch in launches:
        tables = [*launch["entry"]["args"], *launch["entry"].get("buffers", {}).values()]
        files = [
            path for name in {Path(t["file"]).name for t in tables if "file" in t} if (path := scratch / name).exists()
        ]
        needed = sum(path.stat().st_size for path in files)
        if needed > room:
            skipped[f"{launch['entry']['kernel']}: its buffers would pass the size cap; raise --max-size"] += launch[
                "count"
            ]
            continue
        room -= needed
        kept.append(launch)
        (folder / DATA_FOLDER).mkdir(exist_ok=True)
        for path in files:
            path.replace(folder / DATA_FOLDER / path.name)
    return kept


def _inline(table: dict[str, Any]) -> Any:
    inline = tomlkit.inline_table()
    inline.update({key: _inline(value) if isinstance(value, dict) else value for key, value in table.items()})
    return inline


def _write_sources(folder: Path, launches: list[dict[str, Any]]) -> None:
    names: dict[str, str] = {}
    for launch in launches:
        name = f"{launch['entry']['kernel'][:100]}-{digest(launch['source'])[:8]}.cl"
        launch["entry"] = {"source": names.setdefault(launch["source"], name), **launch["entry"]}
    for source, name in names.items():
        with replace_text(folder / name) as file:
            file.write(source)


def _write_suite(folder: Path, launches: list[dict[str, Any]], times: list[float], skipped: Counter[str]) -> None:
    document, entries = tomlkit.document(), tomlkit.aot()
    document.add(tomlkit.comment("Recorded by lwstune, in order of device time. Edit or delete entries as you like."))
    for reason, count in skipped.items():
        document.add(tomlkit.comment(f"Skipped {count} of {''.join(c if c.isprintable() else ' ' for c in reason)}"))
    for ns, launch in sorted(zip(times, launches, strict=True), key=lambda pair: -pair[0]):
        entry = launch["entry"]
        table = tomlkit.table()
        table.add(tomlkit.comment(f"{ns / sum(times):.1%} of device time" if ns else "Could not be timed"))
        table.add(tomlkit.comment(f"Launches: {launch['count']}"))
        for key, value in entry.items():
            if key != "args":
                table[key] = _inline(value) if key == "buffers" else value
        args = tomlkit.array()
        for index, arg in enumerate(entry["args"]):
            varies = {"varies": True} if index in launch["varying"] else {}
            args.add_line(
                _inline(arg | varies), indent="  ", comment=launch["names"][index] if launch["names"] else None
            )
        args.add_line(indent="")
        table["args"] = args
        entries.append(table)
    document["workload"] = entries
    with replace_text(folder / "suite.toml") as file:
        file.write(tomlkit.dumps(document))
