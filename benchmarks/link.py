"""What a slow link does to tuning: the same workloads over real ssh, with and without a delay on each round trip."""

import argparse
import os
import shlex
import tempfile
import time
from pathlib import Path
from statistics import median

import rig
from lwstune.measure.session import DeviceSession
from lwstune.suite import load_suites
from lwstune.tuning.jobs import Job, Options
from lwstune.tuning.measuring import measure
from lwstune.workload.problem import Workload

ROOT = Path(__file__).absolute().parent.parent
SUITES = "smoke", str(ROOT / "examples" / "matmul.toml")


def tune(workloads: list[Workload], board: Path, added_ms: int) -> list[tuple[int, float]]:
    """For each, the sizes that were tried and the seconds."""
    os.environ["LWSTUNE_SSH"] = shlex.join(["sh", str(ROOT / "scripts" / "ssh-board.sh"), str(board), str(added_ms)])
    results = []
    with DeviceSession(on="ssh:board") as session:
        session.use(device := session.devices()[0])
        session.why_events_lie()
        for workload in workloads:
            began = time.perf_counter()
            tried = len(measure(session, device, Job(workload, Options())).candidates)
            results.append((tried, time.perf_counter() - began))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=SUITES)
    parser.add_argument("--ms", type=int, default=30)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--compile-once", action="store_true", help="so that a size costs little, as on a GPU")
    given = parser.parse_args()
    rig.announce()
    workloads, runs = load_suites(given.suites), {0: [], given.ms: []}
    with tempfile.TemporaryDirectory() as name:
        for turn in range(given.rounds + given.compile_once):
            for added_ms, results in runs.items():
                cache = f"{name}/cache" if given.compile_once else f"{name}/cache-{turn}-{added_ms}"
                settings = f"POCL_CACHE_DIR={cache} POCL_WORK_GROUP_SPECIALIZATION={not given.compile_once:d}"
                Path(name, "environment").write_text(f"export {settings}\n")
                results.append(tune(workloads, Path(name), added_ms))
    rows = []
    for number, workload in enumerate(workloads):
        near, far = ([run[number] for run in results[-given.rounds :]] for results in runs.values())
        sizes = [" ".join(str(tried) for tried, _ in side) for side in (near, far)]
        seconds = [median(taken for _, taken in side) for side in (near, far)]
        rows.append([workload.config_id[:40], *sizes, *(f"{each:.2f}" for each in (*seconds, seconds[1] - seconds[0]))])
    rig.table(["workload", "sizes", f"with {given.ms} ms", "seconds", f"with {given.ms} ms", "added"], rows)


if __name__ == "__main__":
    main()
