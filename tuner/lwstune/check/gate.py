"""Putting the three questions to one workload after another."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lwstune.check.baselines import find_baseline
from lwstune.check.doubts import PAUSE_S, Doubt, cores_busy
from lwstune.check.findings import FAILING, VERDICTS, Finding, Settings, exit_status
from lwstune.check.inquiry import Inquiry
from lwstune.check.sampling import LaunchFailed
from lwstune.errors import CannotRun, InputError, LwstuneError
from lwstune.measure.devices import DeviceInfo
from lwstune.measure.lock import Notify, exclusive
from lwstune.measure.runner import SamplesVoid
from lwstune.measure.session import LOOK_AHEAD, ChildLost, DeviceSession
from lwstune.store.database import Store
from lwstune.tuning.measuring import check_fit, check_signatures
from lwstune.workload.names import namer
from lwstune.workload.problem import Workload

__all__ = ["FAILING", "VERDICTS", "Finding", "Settings", "check", "exit_status"]

_SUITE_RISK = 0.01  # of a bound being wrong anywhere in the suite, at each look
_HOLD_S = 30.0  # how long findings wait behind a doubt, so that later doubts can share its pauses


def check(
    session: DeviceSession,
    device: DeviceInfo,
    store: Store,
    workloads: Sequence[Workload],
    settings: Settings,
    notify: Notify,
) -> Iterator[Finding]:
    check_fit(workloads, device)
    session.use(device)
    with exclusive(device, notify):
        check_signatures(session, workloads)
        held: list[tuple[Finding, Doubt | None]] = []
        held_since, name = 0.0, namer(workloads)
        for index, workload in enumerate(workloads):
            finding, doubt = Finding(workload.config_id, device.id, name=name(workload), on=device.on), None
            stored = find_baseline(store, device.id, workload, workloads, settings.any_device)
            if stored is None:
                finding.report(
                    "missing", f"no baseline for this workload on {device.id} in {store.path}; make one with --update"
                )
            else:
                with _reporting_failures(finding):
                    session.build_ahead(workloads[index : index + LOOK_AHEAD])
                    inquiry = Inquiry(session, workload, stored, store.source(stored.code), settings, finding)
                    doubt = inquiry.ask(_SUITE_RISK / len(workloads))
            if not held and doubt is None:
                yield finding
                continue
            held_since = held_since if held else time.monotonic()
            held.append((finding, doubt))
            if index == len(workloads) - 1 or time.monotonic() - held_since > _HOLD_S:
                _settle(session, device, [(finding, doubt) for finding, doubt in held if doubt], settings.timeout)
                yield from (finding for finding, _ in held)
                held = []


@contextmanager
def _reporting_failures(finding: Finding) -> Iterator[None]:
    try:
        yield
    except (CannotRun, InputError):
        raise
    except LwstuneError as error:
        finding.report("wrong_output", str(error))
    except (ChildLost, SamplesVoid, LaunchFailed) as error:
        finding.report("inconclusive", str(error))


def _settle(session: DeviceSession, device: DeviceInfo, doubts: list[tuple[Finding, Doubt]], timeout: float) -> None:
    due = time.monotonic() + PAUSE_S
    while doubts:
        busy = device.type_name == "CPU" and cores_busy(session)
        time.sleep(max(0.0, due - time.monotonic()))
        due = time.monotonic() + PAUSE_S
        unsettled = []
        for finding, doubt in doubts:
            with _reporting_failures(finding):
                if outcome := doubt.look(session, timeout, busy):
                    verdict, finding.size_ratio, note = outcome
                    if note:
                        finding.report(verdict, note)
                else:
                    unsettled.append((finding, doubt))
        doubts = unsettled
