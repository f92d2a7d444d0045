"""How time and memory grow: with the workloads in a suite, the tunings in an import, and the workers in a fleet."""

import argparse
import asyncio
import logging
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from datetime import datetime
from itertools import cycle, pairwise
from pathlib import Path
from queue import SimpleQueue

import psutil
from distributed import Scheduler, WorkerPlugin

import rig
import synthetic
from contest_workloads import multiply, reshape, winograd
from lwstune.fleet.coordinator import tune_fleet
from lwstune.fleet.worker import LOOPBACK, PLUGIN, start_worker
from lwstune.identity import identify
from lwstune.measure.devices import describe
from lwstune.results import Tuning
from lwstune.store import jsonl
from lwstune.store.database import open_store
from lwstune.suite import load_suites
from lwstune.tuning import Job, Options


def measured(folder: Path, *arguments: object) -> tuple[float, float]:
    """Seconds, and the peak of the command's and its child's memory together in MB, shared pages counted once."""
    start, peak = time.perf_counter(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen(
        [sys.executable, "-m", "lwstune", *map(str, arguments)], env=os.environ | rig.cold_caches(str(folder)), **quiet
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(member.memory_full_info().pss for member in [process, *process.children()]))
        time.sleep(0.2)
    assert process.returncode == 0
    return time.perf_counter() - start, peak / 1e6


def suites(folder: Path) -> None:
    rows, few = [], 30 if rig.on_gpu() else 3
    for count in (few, 10 * few):
        # Each suite's first three are its largest.
        makers = (
            lambda n: multiply("f32", [n, 16, 64]),
            lambda n: reshape("f32", [4 * n, 256]),
            lambda n: winograd("f32", 1, 16, n),
        )
        suite = rig.write_suite(folder / f"{count}.toml", [makers[i % 3](512 - i // 3) for i in range(count)])
        largest = (
            max(sum(memory.nbytes for memory in workload.memories) for workload in load_suites([str(suite)])) / 1e6
        )
        seconds, peak = measured(folder, "tune", suite, "--db", folder / f"{count}.db")
        rows.append([count, f"{seconds:.1f}", f"{peak:.0f}", f"{300 + 4 * largest:.0f}"])
    rig.table(["workloads", "seconds", "peak MB", "300 MB + 4 x largest"], rows)


def imports(folder: Path) -> None:
    rows = []
    for count in (10_000, 100_000):
        with (path := folder / f"{count}.jsonl").open("w") as file:
            jsonl.write(synthetic.tunings(count, identify(rig.queue().device)), file)
        seconds, peak = measured(folder, "import", path, "--db", folder / f"imported-{count}.db")
        rows.append([count, f"{seconds:.1f}", f"{peak:.0f}"])
    rig.table(["tunings imported", "seconds", "peak MB"], rows)


class Replay(WorkerPlugin):
    """Stands in for a device: takes as long as a tuning would, and measures nothing."""

    name = PLUGIN

    def __init__(self, seconds: dict[str, float]) -> None:
        self.device, self._seconds = describe(rig.queue().device, (0, 0)), seconds

    def run(self, job: Job) -> Tuning:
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


def main() -> None:
    parts = {part.__name__: part for part in (suites, imports, fleet)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    chosen = parser.parse_args().only
    rig.announce()
    with tempfile.TemporaryDirectory() as folder:
        for name in chosen:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
