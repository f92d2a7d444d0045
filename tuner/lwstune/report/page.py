"""One HTML page that needs no network. It holds the figures as JSON, which page.js lays out."""

import heapq
import re
from collections import defaultdict
from collections.abc import Sequence
from importlib import resources
from statistics import geometric_mean

import msgspec

from lwstune.report import candidates, programs, wording
from lwstune.report.programs import Json
from lwstune.report.variants import variant_details, variant_line
from lwstune.runtime.serving import Standing
from lwstune.store.database import Store, Stored
from lwstune.store.programs import Teller, implied
from lwstune.store.selection import History, namer_of
from lwstune.textfile import printable
from lwstune.workload.key import compact_json, digest
from lwstune.workload.results import Program, Tuning

MAX_LAUNCHES = 10_000
MAX_HISTORY = 20  # runs of one launch
MAX_CANDIDATES = 300_000  # on the whole page


def render(store: Store, histories: Sequence[History], noted: Sequence[Program]) -> str:
    """The overview counts every launch. Past the limits above, the list keeps the largest gains."""
    served = [(history, run) for history in histories for run in history.listed]
    by_device, namesakes = defaultdict(list), defaultdict(list)
    for _, run in served:
        namesakes[run.tuning.config_id, run.tuning.device.kind].append(run.tuning)
        # A launch counts once, although its rows for earlier code and other drivers are served too.
        if run.standing != Standing.SERVED:
            by_device[str(run.tuning.device)].append(run.tuning)
    numbers = {name: number for number, name in enumerate(by_device)}
    devices = [_device(name, tunings) for name, tunings in by_device.items()]
    name_of, rows = namer_of(histories), [run for _, run in served]
    everyone = [*noted, *implied(rows, noted)]
    stories = list(map(Teller(store, rows).story, everyone)) if everyone else []
    pages = programs.pages(stories, lambda run: (_address(run), printable(name_of(run.tuning))))
    launches, room = [], MAX_CANDIDATES
    differing = {key: wording.differing(tunings) for key, tunings in namesakes.items() if len(tunings) > 1}
    for history, run in heapq.nlargest(MAX_LAUNCHES, served, key=lambda pair: pair[1].tuning.speedup):
        tuning = store.tuning(run.row_id, full=True) if room > 0 else run.tuning
        details = _tried(tuning) if room > 0 else {"leftOut": True}
        traits = differing.get((tuning.config_id, tuning.device.kind), set())
        apart = wording.apart(tuning, traits - {"code"} if tuning.code[:8] in history.served_to(run) else traits)
        place = {"device": numbers[str(tuning.device)], "apart": printable(apart)}
        launches.append(_launch(history, run, name_of(tuning)) | details | place)
        room -= len(tuning.candidates)
    left_out = len(served) - len(launches)
    data = msgspec.json.encode({"devices": devices, "programs": pages, "launches": launches, "leftOut": left_out})
    folder = resources.files("lwstune.report")
    files = {"html": "page.html", "css": "page.css", "js": "page.js", "programs": "programs.js"}
    parts = {name: (folder / file).read_text(encoding="utf-8") for name, file in files.items()}
    parts["data"] = data.decode().replace("<", "\\u003c")  # so that no name can end the script element
    return re.sub(r"\{\{(\w+)\}\}", lambda slot: parts[slot[1]], parts["html"])


def _device(name: str, tunings: list[Tuning]) -> Json:
    return {
        "id": digest(name)[:12],
        "name": printable(name),
        "launches": len(tunings),
        "faster": sum(not tuning.kept_default for tuning in tunings),
        "mean": geometric_mean(tuning.speedup for tuning in tunings),
        "most": max(tuning.speedup for tuning in tunings),
    }


def _address(run: Stored) -> str:
    """The same in a later report, so that a link outlives a new search."""
    tuning = run.tuning
    address = tuning.device, tuning.config_id, run.launch_key, tuning.code, tuning.scalars, tuning.guarded
    return digest(compact_json((*address, *tuning.sharing, *tuning.checked)))[:12]


def _launch(history: History, run: Stored, name: str) -> Json:
    tuning = run.tuning
    facts = [
        f"Global size {wording.global_size(tuning)}. Search: {tuning.mode}.",
        wording.options_and_integers(tuning),
        wording.faster_than_copy(tuning),
        wording.group_verdict(tuning),
        variant_line(tuning),
        *variant_details(tuning),
        wording.output_check(tuning),
    ]
    return {
        "id": _address(run),
        "name": printable(name),
        "caveats": [*["learned"] * (tuning.mode == "live"), *wording.caveats(tuning), printable(tuning.kept_because)],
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
