"""How time and memory grow: with the workloads in a suite, and with the tunings in an import."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

import rig
import synthetic
from contest_workloads import multiply, reshape, winograd
from lwstune.store import jsonl
from lwstune.suite import load_suites
from lwstune.workload.device import identify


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


def main() -> None:
    parts = {part.__name__: part for part in (suites, imports)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    chosen = parser.parse_args().only
    rig.announce()
    with tempfile.TemporaryDirectory() as folder:
        for name in chosen:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
