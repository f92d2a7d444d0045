"""Which launches each recorded program makes, for the report. Programs may share a launch, and some are never tuned."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from lwstune.workload.device import DeviceId
from lwstune.workload.gains import Skipped
from lwstune.workload.key import Launch, compact_json, digest
from lwstune.workload.problem import Workload
from lwstune.workload.results import Tuning

if TYPE_CHECKING:
    from lwstune.store.database import Store


def _name_of(launch: Launch) -> str:
    """Without the code, so that a program which is edited and recorded again replaces its rows."""
    return digest(compact_json((launch.config_id, launch.key, launch.scalars)))


def note(store: "Store", device: DeviceId, workload: Workload, why_skipped: str) -> None:
    if workload.share is None:
        return
    row = compact_json(device.kind), workload.program, _name_of(workload.launch), workload.share, why_skipped
    query = "SELECT 1 FROM program_launches WHERE (device, program, launch, share, why_skipped) = (?, ?, ?, ?, ?)"
    if not store.connection.execute(query, row).fetchone():
        with store.writing():
            store.connection.execute("INSERT OR REPLACE INTO program_launches VALUES (?, ?, ?, ?, ?)", row)


def launches_of(store: "Store", tunings: Sequence[Tuning]) -> tuple[list[Tuning], list[Skipped]]:
    """One device's tunings, once for each program that makes them, and what `tune` skipped of those programs."""
    query = "SELECT program, launch, share, why_skipped FROM program_launches WHERE device = ?"
    noted = store.connection.execute(query, [compact_json(tunings[0].device.kind)]).fetchall()
    by_name = {_name_of(t.launch): t for t in tunings if noted or t.share is not None}
    # An imported tuning names its program itself.
    made = {(t.program, name): t for name, t in by_name.items() if t.share is not None}
    for program, name, share, _ in noted:
        if name in by_name:
            made[program, name] = msgspec.structs.replace(by_name[name], program=program, share=share)
    programs = {program for program, _ in made}
    skipped = [Skipped(p, share, why) for p, name, share, why in noted if why and p in programs and name not in by_name]
    return list(made.values()), skipped
