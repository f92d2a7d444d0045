"""Handing workloads to a fleet, once for each kind of device. Only this process writes the database."""

import logging
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

import msgspec
from distributed import Client, wait
from distributed.client import ClosedClientError

from lwstune.errors import CannotRun, InputError, LwstuneError
from lwstune.measure.devices import DeviceInfo
from lwstune.measure.lock import Notify
from lwstune.source.analysis import analyse
from lwstune.source.facts import Analysis
from lwstune.store.database import Store
from lwstune.tuning.jobs import Options, Outcome
from lwstune.tuning.measuring import check_fit
from lwstune.tuning.suite_run import SuiteRun
from lwstune.tuning.worker import CONNECT_TIMEOUT_S, PROGRESS, device_of, resource_name, run_job
from lwstune.workload.device import DeviceId
from lwstune.workload.problem import Workload
from lwstune.workload.results import Candidate

_ROLL_CALL_S = 0.5
_FETCH_S = 2.0
_LOST = OSError, CancelledError, ClosedClientError


@dataclass
class _Kind:
    run: SuiteRun
    waiting: deque[Workload]
    running: dict[Any, Workload] = field(default_factory=dict)  # by future
    workers: int = 0
    last_seen: float = 0.0


def tune_fleet(
    address: str, store: Store, workloads: Sequence[Workload], options: Options, patience: float, notify: Notify
) -> Iterator[Outcome]:
    """`patience` is how long to wait for a first worker, and for a kind of device to come back.

    Raises CannotRun, after the last outcome, if work was left undone.
    """
    for name in ("distributed", "distributed.client"):  # each has a level, and logs a traceback for what we report
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=min(patience + 1, CONNECT_TIMEOUT_S))  # type: ignore[no-untyped-call]
    except (ValueError, TypeError) as error:
        raise InputError(f"--scheduler {address}: {error}; give an address like tcp://127.0.0.1:8786") from None
    except (OSError, RuntimeError) as error:
        raise CannotRun(f"--scheduler {address}: {error}; start one with `lwstune scheduler`") from None
    with client:
        try:
            yield from _Coordinator(client, store, workloads, options, patience, notify).run()
        except Exception as error:
            # Dask reports a lost scheduler by many types of error, plain Exception among them.
            if isinstance(error, LwstuneError) or not (isinstance(error, _LOST) or client.status != "running"):
                raise
            raise CannotRun("the scheduler was lost; start it and run again to tune what is left") from None


def _analyse_here(workload: Workload) -> Analysis:
    """With no device to ask about its macros, more kernels are in doubt, and so measured again or left alone."""
    return analyse(workload.source, workload.default_options, workload.kernel)


class _Coordinator:
    def __init__(
        self,
        client: Any,
        store: Store,
        workloads: Sequence[Workload],
        options: Options,
        patience: float,
        notify: Notify,
    ) -> None:
        self.client, self.store, self.workloads, self.options = client, store, workloads, options
        self.patience, self.notify = patience, notify
        self.devices: dict[str, DeviceInfo | None] = {}  # by worker address
        self.kinds: dict[DeviceId, _Kind] = {}
        self.last_roll_call = 0.0
        self.progress: deque[tuple[float, dict[str, Any]]] = deque()  # filled by the client's thread
        client.subscribe_topic(PROGRESS, self.progress.append)

    def run(self) -> Iterator[Outcome]:
        give_up = time.monotonic() + self.patience
        while not self.roll_call():
            if time.monotonic() > give_up:
                raise CannotRun("the scheduler has no lwstune workers; start some with `lwstune worker ADDRESS`")
            time.sleep(_ROLL_CALL_S / 2)
        left = []
        while busy := {device: kind for device, kind in self.kinds.items() if kind.waiting or kind.running}:
            for device, kind in busy.items():
                yield from self.dispatch(device, kind)
            if futures := [future for kind in busy.values() for future in kind.running]:
                with suppress(TimeoutError):
                    wait(futures, _ROLL_CALL_S, "FIRST_COMPLETED")  # type: ignore[no-untyped-call]
            elif any(kind.waiting for kind in busy.values()):
                time.sleep(_ROLL_CALL_S)
            if time.monotonic() - self.last_roll_call > _ROLL_CALL_S:
                self.roll_call()
            self.keep_progress()
            for device, kind in busy.items():
                yield from self.collect(kind)
                if self.last_roll_call - kind.last_seen > self.patience and (kind.waiting or kind.running):
                    undone = [*kind.running.values(), *kind.waiting]
                    self.client.cancel(list(kind.running))
                    kind.running.clear()
                    kind.waiting.clear()
                    left.append(f"{len(undone)} for {device}")
                    yield from (
                        Outcome(w, device, "failed", note="left untuned: its kind of device is gone") for w in undone
                    )
        if left:
            raise CannotRun(f"workloads are left: {'; '.join(left)}. Start their workers and run again to resume")

    def roll_call(self) -> bool:
        present = list(self.client.nthreads())
        if newcomers := [address for address in present if address not in self.devices]:
            self.devices |= self.client.run(device_of, workers=newcomers, on_error="ignore")
        self.last_roll_call = time.monotonic()
        for kind in self.kinds.values():
            kind.workers = 0
        for device in filter(None, map(self.devices.get, present)):
            if device.id not in self.kinds:
                check_fit(self.workloads, device)
                self.notify(f"Tuning for {device.id}")
                run = SuiteRun(self.store, device.id, self.workloads, self.options, _analyse_here)
                self.kinds[device.id] = _Kind(run, deque(run.order))
            self.kinds[device.id].workers += 1
            self.kinds[device.id].last_seen = self.last_roll_call
        return bool(self.kinds)

    def dispatch(self, device: DeviceId, kind: _Kind) -> Iterator[Outcome]:
        """One task for each worker, so that none waits behind a slow one and later jobs learn from earlier."""
        while kind.waiting and len(kind.running) < kind.workers and kind.waiting[0] not in kind.running.values():
            workload = kind.waiting.popleft()
            if isinstance(job := kind.run.next_step(workload), Outcome):
                yield job
                continue
            files = {name: Path(name).read_bytes() for m in workload.memories for name in (m.file, m.expected) if name}
            task = f"run_job-{uuid4().hex}"
            future = self.client.submit(run_job, job, files, task=task, key=task, resources={resource_name(device): 1})
            kind.running[future] = workload

    def keep_progress(self) -> None:
        """Events of tasks that have ended, or that another run sent to this scheduler, are dropped."""
        tasks = {future.key: (kind, future) for kind in self.kinds.values() for future in kind.running}
        while self.progress:
            _, event = self.progress.popleft()
            if event["task"] in tasks:
                kind, future = tasks[event["task"]]
                kind.run.keep(kind.running[future], msgspec.json.decode(event["candidates"], type=list[Candidate]))

    def collect(self, kind: _Kind) -> Iterator[Outcome]:
        for future in [future for future in kind.running if future.done()]:
            try:
                result = future.result(_FETCH_S)
            except TimeoutError:  # its worker died holding the result, and Dask runs it again
                continue
            except CancelledError:  # only the loss of the scheduler cancels a task that we still wait for
                raise
            except Exception as error:  # whatever a remote task raised fails that workload alone
                result = f"on the worker: {error!r}"
            yield kind.run.record(kind.running.pop(future), result)
