"""A simulation: how much sooner 16 Dask workers finish than one, with real scheduling and replayed timings."""

import asyncio
import logging
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from datetime import datetime
from itertools import cycle, pairwise
from pathlib import Path
from queue import SimpleQueue

from distributed import Scheduler, WorkerPlugin

import rig
import synthetic
from lwstune.store.database import open_store
from lwstune.suite import load_suites
from lwstune.tuning.fleet import tune_fleet
from lwstune.tuning.jobs import Job, Options
from lwstune.tuning.worker import LOOPBACK, PLUGIN, start_worker
from lwstune.workload.results import Tuning


class Replay(WorkerPlugin):
    """Stands in for a device: takes as long as a tuning would, and measures nothing."""

    name = PLUGIN

    def __init__(self, seconds: dict[str, float]) -> None:
        self.device, self._seconds = rig.device_info(), seconds

    def run(self, job: Job, keep: object) -> Tuning:
        time.sleep(self._seconds[job.workload.config_id])
        return synthetic.tuning_for(job.workload, self.device.id)


@contextmanager
def cluster(workers: int, runner: Replay) -> Iterator[str]:
    """A real scheduler and workers on loopback, in a thread of this process."""
    address: SimpleQueue[str] = SimpleQueue()
    stop = threading.Event()

    async def serve() -> None:
        async with AsyncExitStack() as stack:
            scheduler = await stack.enter_async_context(
                Scheduler(host=LOOPBACK, port=0, dashboard=False, dashboard_address=f"{LOOPBACK}:0")
            )
            for _ in range(workers):
                await stack.enter_async_context(start_worker(scheduler.address, runner))
            address.put(scheduler.address)
            await asyncio.to_thread(stop.wait)

    thread = threading.Thread(target=asyncio.run, args=(serve(),))
    thread.start()
    try:
        yield address.get(timeout=60)
    finally:
        stop.set()
        thread.join()


def fleet(folder: Path) -> None:
    """Each workload takes the time that it took in one real run, read from the gaps between stored timestamps."""

    logging.disable(logging.WARNING)
    rig.lwstune(
        "tune",
        "smoke",
        "vgg16",
        "--mode",
        "rapid",
        "--db",
        folder / "timed.db",
        environment=rig.cold_caches(str(folder)),
    )
    with open_store(folder / "timed.db") as store:
        ends = sorted(datetime.fromisoformat(tuning.tuned_at) for tuning in store.tunings())
    networks = load_suites(["resnet50", "mobilenet_v3", "mobilenet_v3_quantized", "bert_base", "inception_v3"])
    workloads = list({workload.config_id: workload for workload in networks}.values())
    gaps = [(later - earlier).total_seconds() for earlier, later in pairwise(ends)]
    runner = Replay({workload.config_id: gap for workload, gap in zip(workloads, cycle(gaps))})
    seconds = {}
    for workers in (1, 16):
        with cluster(workers, runner) as address, open_store(folder / f"fleet-{workers}.db", create=True) as store:
            start = time.perf_counter()
            outcomes = list(tune_fleet(address, store, workloads, Options(), 10, lambda text: None))
            seconds[workers] = time.perf_counter() - start
        assert [outcome.status for outcome in outcomes] == ["tuned"] * len(workloads)
    rows = [
        [workers, len(workloads), f"{taken:.1f}", f"{seconds[1] / taken:.1f}x"] for workers, taken in seconds.items()
    ]
    rig.table(["workers (a simulation)", "workloads", "seconds", "sooner than one"], rows)


if __name__ == "__main__":
    rig.announce()
    with tempfile.TemporaryDirectory() as name:
        fleet(Path(name))
