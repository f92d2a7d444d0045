"""Several devices, at the same time only where they share no hardware."""

import queue
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from lwstune.errors import CannotRun
from lwstune.measure.devices import DeviceInfo
from lwstune.measure.lock import Notify
from lwstune.measure.session import DeviceSession
from lwstune.store.database import open_store
from lwstune.tuning.here import tune
from lwstune.tuning.jobs import Options, Outcome
from lwstune.tuning.measuring import check_fit
from lwstune.workload.problem import Workload


def schedule(devices: Sequence[DeviceInfo]) -> list[list[list[DeviceInfo]]]:
    """Phases, each of lanes that run side by side, each of devices that take turns.

    One device stands for all of its machine that are identical. Those on this machine's cores or memory get a phase of
    their own, because driving any other device keeps the host busy.
    """
    lanes = defaultdict(list)
    for device in {(device.on, device.id): device for device in reversed(devices)}.values():
        lanes[device.on, device.hardware].append(device)
    host = lanes.pop(("", "host"), [])
    return [phase for phase in (list(lanes.values()), [host] if host else []) if phase]


def _share_of(device: DeviceInfo, devices: Sequence[DeviceInfo], workloads: Sequence[Workload]) -> list[Workload]:
    """Identical devices of several machines would store the same rows, so they split the work."""
    peers = list(dict.fromkeys(other.on for other in devices if other.id == device.id))
    names = list(dict.fromkeys(workload.config_id for workload in workloads))
    own = set(names[peers.index(device.on) :: len(peers)])
    return [workload for workload in workloads if workload.config_id in own]


def tune_all(
    devices: Sequence[DeviceInfo], database: str, workloads: Sequence[Workload], options: Options, notify: Notify
) -> Iterator[Outcome]:
    for device in devices:
        check_fit(workloads, device)
    phases = schedule(devices)
    if options.total_budget:  # devices that take turns get a like part each
        left = max(options.started + options.total_budget - time.monotonic(), 1e-3)
        options = replace(options, total_budget=left / sum(max(map(len, phase)) for phase in phases))
    news: queue.SimpleQueue[Outcome | Exception | None] = queue.SimpleQueue()

    def run(lane: list[DeviceInfo]) -> None:
        try:
            for device in lane:
                own = replace(options, started=time.monotonic())
                with DeviceSession(on=device.on) as session, open_store(database, create=True) as store:
                    for outcome in tune(session, device, store, _share_of(device, devices, workloads), own, notify):
                        news.put(outcome)
        except Exception as error:  # raised again in the caller's thread
            news.put(error)
        finally:
            news.put(None)

    unreachable = []  # one lost link must not stop the other devices
    for phase in phases:
        for lane in phase:
            threading.Thread(target=run, args=(lane,), daemon=True).start()
        for _ in phase:
            for item in iter(news.get, None):
                if isinstance(item, CannotRun):
                    unreachable.append(str(item))
                elif isinstance(item, Exception):
                    raise item
                else:
                    yield item
    if unreachable:
        raise CannotRun("\n".join(unreachable))
