"""Which stored kernels are proven, by what their source shows here and not by what a file says of them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from fnmatch import fnmatchcase

from msgspec.structs import replace

from lwstune.opencl import verdicts
from lwstune.opencl.verdicts import Subject
from lwstune.runtime.standings import is_outdated, update_standings
from lwstune.source.facts import Analysis
from lwstune.source.stored_variants import text_with_code
from lwstune.store.database import Store
from lwstune.workload.device import DeviceId
from lwstune.workload.key import compact_json
from lwstune.workload.results import Macros, Source, Tuning


def as_imported(tuning: Tuning, overrides: Sequence[str]) -> Tuning:
    """Neither a declaration nor a check travels in a file. `overrides` match the kernels that the importer declares."""
    if tuning.built_in:
        return replace(tuning, warrant="" if is_outdated(tuning.kernel, tuning.code) else "proven")
    if tuning.warrant and any(fnmatchcase(tuning.kernel, pattern) for pattern in overrides):
        return replace(tuning, warrant="declared", override=True)
    is_claim = tuning.warrant in ("proven", "claimed") and tuning.stands_alone and not tuning.reordered
    return replace(tuning, warrant="claimed" if is_claim else "", override=False, reordered=False)


def verdict_of(store: Store, subject: Subject, macros: Macros | None, sure_source: bool = False) -> Analysis | None:
    """None if no source is at hand. With `sure_source` its hash must be the code: a stamp only states one."""
    if verdict := verdicts.remembered(subject):
        return verdict
    if (source := store.source(subject.code)) is None:
        return None
    if text_with_code(source.text, subject.code) is not None:
        verdict = verdicts.judged(subject, lambda: verdicts.analyse_here(subject, source.text))
    elif sure_source:
        return None
    else:
        verdict = verdicts.analyse_here(subject, source.text)
    if verdict.group_blind or not macros or (subject.device and verdicts.context_on(subject.device)):
        return verdict
    return verdicts.analyse_elsewhere(subject, source.text, macros)


def judge_claims(store: Store) -> None:
    """Settle each imported claim whose source has arrived."""
    claimed = "FROM tunings JOIN devices d ON d.id = device_id WHERE warrant = 'claimed'"
    columns = "kernel, code, options, macros, device_id, driver"
    for *row, platform, model, units in store.connection.execute(
        f"SELECT DISTINCT {columns}, platform, model, compute_units {claimed}"
    ).fetchall():
        kernel, code, options, macros, _, driver = row
        subject = Subject(kernel, code, tuple(json.loads(options)), DeviceId(platform, model, units, driver))
        verdict = verdict_of(store, subject, _macros(macros), sure_source=True)
        if verdict is None or not verdict.judged:
            continue
        premises = compact_json(premises_of(verdict))
        notes = (
            "proven" * (verdict.group_blind and not verdict.races.reason),
            verdict.group_blind,
            verdict.reason,
            premises,
        )
        with store.writing():
            groups = store.connection.execute(
                "UPDATE tunings SET warrant = ?, group_blind = ?, group_reason = ?, macros = ? "
                f"WHERE warrant = 'claimed' AND ({columns}) = (?, ?, ?, ?, ?, ?) "
                "RETURNING config_id, device_id, launch_key",
                [*notes, *row],
            )
            update_standings(store.connection, set(groups))


def premises_of(verdict: Analysis) -> Macros:
    return tuple(map(astuple, verdict.premises))


def note_proven(store: Store, subject: Subject, source: str, verdict: Analysis) -> None:
    """Keep a kernel that a program was seen to launch, for a plan, even if nothing is ever tuned of it."""
    row = subject.kernel, subject.code, compact_json(subject.options), compact_json(premises_of(verdict))
    with store.writing():
        store.merge([Source(subject.code, source)])
        store.connection.execute("INSERT OR IGNORE INTO proven_kernels VALUES (?, ?, ?, ?)", row)


def noted_kernels(store: Store) -> Iterator[tuple[Subject, Macros | None]]:
    for kernel, code, options, macros in store.connection.execute("SELECT * FROM proven_kernels").fetchall():
        yield Subject(kernel, code, tuple(json.loads(options))), _macros(macros)


def noted_macros(store: Store, subject: Subject) -> Macros | None:
    """The premises under which a plan from this database let a device learn the kernel, and which that device met."""
    kernel = "WHERE (kernel, code, options) = (?1, ?2, ?3) AND macros != 'null'"
    query = f"SELECT macros FROM proven_kernels {kernel} UNION ALL SELECT macros FROM tunings {kernel}"
    row = store.connection.execute(query, [subject.kernel, subject.code, compact_json(subject.options)]).fetchone()
    return row and _macros(row[0])


def _macros(text: str) -> Macros | None:
    return None if (macros := json.loads(text)) is None else tuple(map(tuple, macros))
