"""Dask's side: a scheduler, and one single-threaded worker for each device."""

import asyncio
import logging
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
from distributed import Scheduler, Worker, WorkerPlugin, get_worker

from lwstune.errors import CannotRun, InputError
from lwstune.measure.devices import DeviceInfo
from lwstune.measure.lock import Notify, exclusive
from lwstune.measure.session import DeviceSession
from lwstune.tuning.explorer import Keep
from lwstune.tuning.jobs import Job
from lwstune.tuning.measuring import attempt
from lwstune.workload.device import DeviceId
from lwstune.workload.key import compact_json, digest
from lwstune.workload.results import Candidate, Tuning

LOOPBACK = "127.0.0.1"
PLUGIN = "lwstune"
PROGRESS = "lwstune-progress"
CONNECT_TIMEOUT_S = 30


def resource_name(device: DeviceId) -> str:
    """Identical devices on one driver share a name, and so share the work."""
    return f"lwstune-{digest(compact_json(device))}"


class DeviceRunner(WorkerPlugin):
    """A worker plugin that holds the device's agent from task to task."""

    name = PLUGIN

    def __init__(self, device: DeviceInfo, notify: Notify) -> None:
        self.device, self._notify = device, notify
        self._session: DeviceSession | None = None

    def run(self, job: Job, keep: Keep) -> Tuning | str:
        self._session = self._session or DeviceSession(on=self.device.on)
        self._session.use(self.device)
        with exclusive(self.device, self._notify):
            return attempt(self._session, self.device, job, keep=keep)

    def teardown(self, worker: Worker) -> None:
        if self._session is not None:
            self._session.close()


def device_of(dask_worker: Worker) -> DeviceInfo | None:
    return getattr(dask_worker.plugins.get(PLUGIN), "device", None)


def run_job(job: Job, files: Mapping[str, bytes], task: str) -> Tuning | str:
    """The task: all of one workload's sizes, on one device. `files` are its .npy files, by their paths at home.

    What a search of parameters has measured goes home as it comes, as events that name the `task`.
    """
    worker: Any = get_worker()

    def keep(candidates: Sequence[Candidate]) -> None:
        worker.log_event(PROGRESS, {"task": task, "candidates": msgspec.json.encode(candidates)})

    with tempfile.TemporaryDirectory() as folder:
        here: dict[str | None, str] = {name: f"{folder}/{index}.npy" for index, name in enumerate(files)}
        for name, contents in files.items():
            Path(here[name]).write_bytes(contents)
        memories = tuple(
            replace(m, file=here.get(m.file), expected=here.get(m.expected)) for m in job.workload.memories
        )
        job = replace(job, workload=replace(job.workload, memories=memories))
        return worker.plugins[PLUGIN].run(job, keep)  # type: ignore[no-any-return]


def start_worker(scheduler: str, runner: Any, host: str = LOOPBACK) -> Worker:
    return Worker(
        scheduler,
        nthreads=1,
        resources={resource_name(runner.device.id): 1},
        host=host,
        dashboard_address=f"{LOOPBACK}:0",  # its HTTP server cannot be turned off
        memory_limit=0,
        death_timeout=CONNECT_TIMEOUT_S,
        plugins=(runner,),
    )


def _serve(what: str, makers: Sequence[Callable[[], Any]], notify: Notify) -> None:
    async def serve() -> None:
        async with AsyncExitStack() as stack:
            servers = [await stack.enter_async_context(make()) for make in makers]
            for server in servers:
                notify(f"{type(server).__name__} at {server.address}")
            await asyncio.gather(*(server.finished() for server in servers))

    logging.getLogger("distributed").setLevel(logging.WARNING)
    try:
        asyncio.run(serve())
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{what}: {error}; give an address like tcp://{LOOPBACK}:8786, and for tls:// set Dask's certificates"
        ) from None
    except (OSError, RuntimeError) as error:
        raise CannotRun(f"{what}: {error.__cause__ or error}; check the address") from None


def serve_workers(scheduler: str, devices: Sequence[DeviceInfo], host: str, notify: Notify) -> None:
    makers = [lambda device=device: start_worker(scheduler, DeviceRunner(device, notify), host) for device in devices]
    _serve(f"joining {scheduler}", makers, notify)


def serve_scheduler(address: str, notify: Notify) -> None:
    _serve(
        f"listening at {address}",
        [lambda: Scheduler(host=address, dashboard=False, dashboard_address=f"{LOOPBACK}:0")],
        notify,
    )
