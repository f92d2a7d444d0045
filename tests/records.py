"""Devices and tunings that are made up. Unlike `support`, it loads no OpenCL."""

import json

import msgspec

from lwstune import Tunings
from lwstune.measure.devices import DeviceInfo, Platform
from lwstune.runtime.warrant import Situation
from lwstune.source.facts import Analysis, Races
from lwstune.workload.device import DeviceId
from lwstune.workload.results import Candidate, Source, Tuning, workload_fields
from lwstune.workload.sizes import device_limits

BLIND = Analysis(group_blind=True, judged=True, races=Races("", (), "." * 8), deciding=())
NOT_BLIND = Analysis(group_blind=False, judged=True, reason="calls barrier", deciding=())


def board(name="Mali-G71", units=8, driver="r1", max_items=256):
    """A device that is not here, with the properties that a lookup reads."""
    platform = Platform("ARM Platform", "OpenCL 2.0")
    return DeviceInfo(
        (0, 0), platform, (max_items,) * 3, name, "2.0", driver, 4, units, max_items, 2**30, 2**31, "host"
    )


def made_up(workload, device, local_size, day=1, **changes):
    """A stored tuning, and its source, without measuring."""
    identity = device if isinstance(device, DeviceId) else device.id
    result = Tuning(
        **workload_fields(workload),
        **identity._asdict(),
        local_size=local_size,
        time_ns=1000,
        default_time_ns=2000,
        mode="normal",
        effort=20,
        tuned_at=f"2026-01-{day:02}T00:00:00.000000Z",
        yardstick_ns=900,
        warrant="proven" if workload.built_in or changes.get("group_blind") else "declared",
        macros=() if changes.get("group_blind") else None,
        candidates=(Candidate(None, (2100,), (2000, 2000)), Candidate(local_size, (1100,), (1000, 1000))),
    )
    return [msgspec.structs.replace(result, **changes), Source(result.code, workload.source)]


def reported(cli, folder, *words):
    """The figures that a report's page holds."""
    cli("report", "-o", "report.html", *words)
    page = (folder / "report.html").read_text()
    return json.JSONDecoder().raw_decode(page, page.index('{"devices":'))[0]


def chosen(workload, device, verdict=NOT_BLIND, limits=None, tunings=None, unedited=False):
    """What a program gets for this launch of its own kernel."""
    situation = Situation(verdict, workload.sharing, workload.values, unedited)
    launch = workload.launch._replace(config_id=None)
    return (tunings or Tunings()).choose(device, launch, limits or device_limits(device), situation)
