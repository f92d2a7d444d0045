"""One HTML page that needs no network. It holds the figures as JSON, which page.js lays out."""

import heapq
import re
from collections import defaultdict
from collections.abc import Sequence
from importlib import resources
from statistics import geometric_mean
from typing import Any

import msgspec

from lwstune.report import candidates, wording
from lwstune.report.variants import variant_details, variant_line
from lwstune.runtime.serving import Standing
from lwstune.store import programs
from lwstune.store.database import Store, Stored
from lwstune.store.selection import History, namer_of
from lwstune.textfile import printable
from lwstune.workload.gains import Gain, expected_gains
from lwstune.workload.key import compact_json, digest
from lwstune.workload.results import Tuning

MAX_LAUNCHES = 10_000
MAX_HISTORY = 20  # runs of one launch
MAX_CANDIDATES = 300_000  # on the whole page

Json = dict[str, Any]


def render(store: Store, histories: Sequence[History]) -> str:
    """The overview counts every launch. Past the limits above, the list keeps the largest gains."""
    served = [(history, run) for history in histories for run in history.listed]
    by_device = defaultdict(list)
    for _, run in served:
        by_device[str(run.tuning.device)].append(run)
    numbers = {name: number for number, name in enumerate(by_device)}
    devices: list[Json] = []
    users = defaultdict(set)  # the programs that make a launch
    for name, runs in by_device.items():
        # A launch counts once, although its rows for earlier code and other drivers are served too.
        current = [run.tuning for run in runs if run.standing != Standing.SERVED]
        made, skipped = programs.launches_of(store, current)
        devices.append(_device(name, current, expected_gains(made, skipped)))
        for tuning in made:
            users[name, tuning.launch].add(tuning.program)
    launches, room, name_of = [], MAX_CANDIDATES, namer_of(histories)
    for history, run in heapq.nlargest(MAX_LAUNCHES, served, key=lambda pair: pair[1].tuning.speedup):
        tuning = store.tuning(run.row_id, full=True) if room > 0 else run.tuning
        details = _tried(tuning) if room > 0 else {"leftOut": True}
        program = ", ".join(sorted(users.get((str(tuning.device), tuning.launch), [tuning.program])))
        place = {"device": numbers[str(tuning.device)], "program": printable(program)}
        launches.append(_launch(history, run, name_of(tuning)) | details | place)
        room -= len(tuning.candidates)
    data = msgspec.json.encode({"devices": devices, "launches": launches, "leftOut": len(served) - len(launches)})
    folder = resources.files("lwstune.report")
    parts = {name: (folder / f"page.{name}").read_text(encoding="utf-8") for name in ("html", "css", "js")}
    parts["data"] = data.decode().replace("<", "\\u003c")  # so that no name can end the script element
    return re.sub(r"\{\{(\w+)\}\}", lambda slot: parts[slot[1]], parts["html"])


def _device(name: str, tunings: list[Tuning], gains: list[Gain]) -> Json:
    return {
        "name": printable(name),
        "launches": len(tunings),
        "faster": sum(not tuning.kept_default for tuning in tunings),
        "mean": geometric_mean(tuning.speedup for tuning in tunings),
        "most": max(tuning.speedup for tuning in tunings),
        "programs": [
            {
                "name": printable(gain.program),
                "speedup": gain.sizes_speedup,
                "faster": gain.faster_share,
                "withVariants": gain.speedup if gain.has_variants else None,
                "unchanged": sorted(([share, printable(why)] for why, share in gain.unchanged.items()), reverse=True),
            }
            for gain in gains
        ],
    }


def _launch(history: History, run: Stored, name: str) -> Json:
    tuning = run.tuning
    # The same in a later report, so that a link outlives a new search.
    address = tuning.device, tuning.config_id, run.launch_key, tuning.code, tuning.scalars, tuning.guarded
    facts = [
        f"Global size {wording.global_size(tuning)}. Search: {tuning.mode}.",
        wording.options_and_integers(tuning),
        wording.faster_than_copy(tuning),
        wording.group_verdict(tuning),
        variant_line(tuning),
        *variant_details(tuning),
        wording.output_check(tuning),
        tuning.kept_because,
    ]
    return {
        "id": digest(compact_json(address))[:12],
        "name": printable(name),
        "caveats": wording.caveats(tuning),
        "servedTo": printable(history.served_to(run)),
        "size": printable(str(tuning.config)),
        "time": tuning.time_ns,
        "speedup": None if tuning.kept_default else tuning.speedup,
        "bandwidth": wording.gigabytes_per_second(tuning),
        "copy": wording.copy_share(tuning),
        "facts": [printable(fact) for fact in (wording.result(tuning), *facts) if fact],
        "history": [_run(each) for each in history.runs[-MAX_HISTORY:]] if len(history.runs) > 1 else [],
        "runs": len(history.runs),
    }


def _run(run: Stored) -> list[object]:
    tuning = run.tuning
    texts = tuning.tuned_at[:10], str(tuning.config), tuning.mode, tuning.code[:8], wording.driver(tuning)
    return [tuning.time_ns, *map(printable, texts), wording.standing(run)]


def _tried(tuning: Tuning) -> Json:
    cells = candidates.compare(tuning)
    placed = candidates.grid(tuning, cells).cells
    settings, unplaced = candidates.best_of_each_build(cells), candidates.drivers_choice(tuning, cells)
    others = settings + ([unplaced] if unplaced and unplaced not in settings else [])
    return {
        "sizes": [[cell.candidate.local_size, *_timing(cell)] for cell in placed.values()],
        "others": [[printable(str(cell.candidate.config)), *_timing(cell)] for cell in others],
        "hasSettings": bool(settings),
        "rejected": [list(map(printable, rejection)) for rejection in wording.rejections(tuning)],
        "warning": wording.unchecked_losers(tuning),
    }


def _timing(cell: candidates.Cell) -> tuple[object, ...]:
    return (
        cell.time_ns and round(cell.time_ns),
        cell.relative and round(cell.relative, 2),
        int(cell.timed_once),
        cell.mark,
        cell.time_ns and cell.relative and round(cell.time_ns / cell.relative),  # the winner's, at that stage
    )
