"""Tunings and the outcomes of a run, as tables and JSON."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from statistics import geometric_mean
from typing import TYPE_CHECKING, Any

import msgspec

from lwstune.cli import output
from lwstune.errors import CannotRun
from lwstune.report import wording
from lwstune.report.variants import variant_line
from lwstune.textfile import one_line
from lwstune.workload.device import DeviceId
from lwstune.workload.gains import UNNAMED_PROGRAM, Part
from lwstune.workload.names import Namer, namer
from lwstune.workload.problem import Workload
from lwstune.workload.results import Program, StoredVariant, Tuning
from lwstune.workload.sizes import round_up

if TYPE_CHECKING:
    from lwstune.tuning.jobs import Outcome

TUNING_HEADINGS = ("config_id", "local size", "time", "speed-up", "GB/s")
_JSON_FIELDS = (
    *("config_id", "local_size", "time_ns", "default_time_ns", "mode", "cut_short", "timer", "cache"),
    *("driver", "tuned_at", "code", "group_blind", "group_reason", "warrant"),
)


def tuning_cells(tuning: Tuning) -> list[str]:
    time, bandwidth = wording.duration(tuning.time_ns), wording.gigabytes_per_second(tuning)
    return [str(tuning.config), time, wording.speedup(tuning), f"{bandwidth:.1f}" if bandwidth else "-"]


def tuning_json(tuning: Tuning) -> dict[str, Any]:
    return {name: getattr(tuning, name) for name in _JSON_FIELDS} | {
        # A built-in's is the one that a lookup gives, which is right with any split.
        "global_size": round_up(tuning.global_size, tuning.local_size) if tuning.built_in else tuning.global_to_launch,
        "device": tuning.model,
        "parameters": dict(tuning.parameters),
        "output_check": wording.output_check(tuning),
        "specialization": _variant_json(tuning.stored_variant) if tuning.stored_variant else None,
    }


def _variant_json(stored: StoredVariant) -> dict[str, Any]:
    figures = {name: getattr(stored, name) for name in ("local_size", "time_ns", "plain_time_ns", "build_ns")}
    return {"levers": dict(stored.specialization), **figures, "gains": dict(stored.gains)}


def report_outcomes(
    outcomes: Iterable["Outcome"], workloads: Sequence[Workload], total: int | None, as_json: bool
) -> list["Outcome"]:
    """Show progress, then the results in suite order. What was finished is shown even if the rest cannot run."""
    done: list[Outcome] = []
    name = namer(workloads)
    try:
        done.extend(output.with_progress(outcomes, total, lambda outcome: _progress(outcome, name)))
    except CannotRun:
        if done:
            _print_outcomes(done, workloads, name, as_json)
        raise
    _print_outcomes(done, workloads, name, as_json)
    return done


def _progress(outcome: "Outcome", name: Namer) -> list[str]:
    if outcome.out_of_time:  # there may be hundreds, which the summary counts
        return []
    lines = [f"{name(outcome.workload)}: {outcome.status}"]
    if outcome.served:
        lines[0] += f", {outcome.served.config}"
        if not outcome.served.built_in:
            lines.append(wording.group_verdict(outcome.served))
        lines += filter(None, [variant_line(outcome.served)])
        lines += filter(None, [wording.output_check(outcome.served)])
    lines += [f"rejected {wording.named(config)} ({f.status}): {f.reason}" for config, f in outcome.rejected]
    return [*lines, outcome.note] if outcome.note else lines


def _outcome_json(outcome: "Outcome") -> dict[str, Any]:
    workload = outcome.workload
    launch = {"config_id": workload.config_id, "global_size": workload.global_size, "device": outcome.device.model}
    unmeasured = dict.fromkeys(("local_size", "time_ns", "default_time_ns", "specialization"))
    unmeasured |= {"group_blind": False, "parameters": {}}
    return (tuning_json(outcome.served) if outcome.served else launch | unmeasured) | {
        "status": outcome.status,
        "candidates": outcome.sizes_measured,
        "rejected": [
            {"local_size": c.local_size, "parameters": dict(c.parameters), "status": f.status, "reason": f.reason}
            for c, f in outcome.rejected
        ],
        "note": outcome.note,
    }


def _print_outcomes(outcomes: list["Outcome"], workloads: Sequence[Workload], name: Namer, as_json: bool) -> None:
    position = {id(workload): index for index, workload in enumerate(workloads)}
    outcomes.sort(key=lambda outcome: (outcome.device, position[id(outcome.workload)]))
    if as_json:
        output.print_json(_outcome_json(outcome) | {"name": name(outcome.workload)} for outcome in outcomes)
        return
    for device, group in groupby(outcomes, lambda outcome: outcome.device):
        on_device = list(group)
        output.say()
        output.say(str(device))
        rows = [[name(outcome.workload), *_outcome_cells(outcome)] for outcome in on_device if not outcome.out_of_time]
        output.print_table([*TUNING_HEADINGS, "status"], rows)
        if summary := _summary(on_device):
            output.say(summary)


def part_of(workload: Workload, outcome: "Outcome | None") -> Part:
    from lwstune.opencl.verdicts import reason_and_cure
    from lwstune.store.programs import part_for

    if outcome and outcome.status == "skipped" and not outcome.out_of_time:
        return part_for(workload, "left", **reason_and_cure(outcome.note))
    if outcome and outcome.status == "failed":
        return part_for(workload, "waiting", f"it could not be tuned: {outcome.note}")
    return part_for(workload, "waiting", outcome.note if outcome and outcome.out_of_time else "it is not tuned")


def report_programs(db: str | None, workloads: Sequence[Workload], done: Sequence["Outcome"]) -> list[str]:
    """Note the recorded programs among `workloads`, of which `done` may cover only some."""
    outcomes = {(outcome.device, id(outcome.workload)): outcome for outcome in done}
    parts = defaultdict(list)
    for device in sorted({outcome.device for outcome in done}):
        for workload in workloads:
            if workload.program or workload.share is not None:
                part = part_of(workload, outcomes.get((device, id(workload))))
                parts[workload.program or UNNAMED_PROGRAM, device].append(part)
    return [line for (name, device), each in parts.items() for line in report_program(db, name, [device], each)]


def report_program(db: str | None, name: str, devices: Sequence[DeviceId], parts: Sequence[Part]) -> list[str]:
    """Note a recording for the report, and return the lines that say what to expect of the program."""
    from lwstune.store import program_rows
    from lwstune.store.database import open_store
    from lwstune.store.programs import Teller
    from lwstune.workload.results import now_after

    program = Program(name=name, devices=tuple(devices), kind="recorded", seen_at=now_after(), parts=tuple(parts))
    with open_store(db, create=True) as store:
        with store.writing():
            program_rows.put(store.connection, msgspec.to_builtins(program))
        rows = [row for each in {part.config_id for part in parts} for row in store.stored(config_id=each)]
        rows += [row for part in parts if not part.config_id for row in store.stored(launch_key=part.launch)]
        story = Teller(store, rows).story(program)
    return list(map(one_line, story.account.expectation(name)))


def _outcome_cells(outcome: "Outcome") -> list[str]:
    if outcome.served is None:
        return ["-", "-", "-", "-", outcome.status]
    return [*tuning_cells(outcome.served), ", ".join([outcome.status, *wording.caveats(outcome.served)])]


def _summary(outcomes: Sequence["Outcome"]) -> str:
    tunings = [outcome.served for outcome in outcomes if outcome.served]
    kept = [tuning for tuning in tunings if tuning.kept_default]
    unchallenged = sum(bool(tuning.kept_because) for tuning in kept)
    sentences = []
    if improved := len(tunings) - len(kept):
        mean = geometric_mean(tuning.speedup for tuning in tunings)
        sentences.append(f"{improved} of {len(outcomes)} got a faster size; geometric mean speed-up {mean:.2f}x.")
    if len(kept) > unchallenged:
        sentences.append(f"Nothing beat today's size in {len(kept) - unchallenged} of {len(outcomes)}.")
    if unchallenged:
        sentences.append(f"In {unchallenged} of {len(outcomes)} no other size could be used; the notes say why.")
    if left := sum(outcome.out_of_time for outcome in outcomes):
        sentences.append(f"The total budget left {left} of {len(outcomes)} untuned; run again to go on.")
    if gains := [tuning.stored_variant.gain for tuning in tunings if tuning.stored_variant]:
        sentences.append(f"{len(gains)} of {len(outcomes)} got a variant, for a further {geometric_mean(gains):.2f}x.")
    return " ".join(sentences)
