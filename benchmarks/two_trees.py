"""Whether two checkouts read the same times from the same launches, and how long each takes to tune a suite.

Each checkout needs its C programs built. Give both the same kernels.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean, median

TIMES = """
import json, statistics, sys
from lwstune.measure.devices import choose
from lwstune.measure.runner import WorkloadRunner
from lwstune.measure.session import DeviceSession
from lwstune.suite import load_suites

with DeviceSession() as session:
    session.use(choose(session.devices(), None))
    workloads, times = load_suites([sys.argv[1]]), {}
    for workload in workloads[:: max(len(workloads) // 8, 1)]:
        runner = WorkloadRunner(session, workload)
        times[workload.config_id] = statistics.median(runner.time([runner.default] * 200)[8:])
print(json.dumps([session.device.name, times]))
"""


def as_package(tree: Path, folder: Path) -> dict[str, str]:
    """An environment that imports this checkout."""
    (package := folder / "lwstune").mkdir(parents=True)
    for path in [*(tree / "tuner" / "lwstune").iterdir(), tree / "kernels", tree / "tuning_db"]:
        (package / path.name).symlink_to(path.absolute())
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return inherited | {"PYTHONPATH": os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])}


def python(environment: dict[str, str], *words: object) -> tuple[object, float]:
    began = time.perf_counter()
    done = subprocess.run([sys.executable, "-P", *map(str, words)], env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout), time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trees", nargs=2, type=Path, metavar="CHECKOUT")
    parser.add_argument("--suite", default="resnet50")
    parser.add_argument("--seconds", type=float, default=30, help="after which no further round starts")
    given = parser.parse_args()
    end = time.monotonic() + given.seconds
    with tempfile.TemporaryDirectory() as scratch:
        environments = [as_package(tree, Path(scratch, str(side))) for side, tree in enumerate(given.trees)]
        times, tunes, sizes = [[], []], [[], []], [[], []]
        for turn in range(100):
            for side in (0, 1) if turn % 2 else (1, 0):
                database = Path(scratch, f"{turn}-{side}.db")
                rows, seconds = python(
                    environments[side], "-m", "lwstune", "tune", given.suite, "--json", "--db", database
                )
                tunes[side].append(seconds)
                sizes[side].append(sum(row["candidates"] for row in rows))
                (device, read), _ = python(environments[side], "-c", TIMES, given.suite)
                times[side].append(read)
            if turn and time.monotonic() > end:
                break
    print(f"{device}, {turn + 1} rounds. Median ns at the default size: first, second, second over first")
    ratios = []
    for name in times[0][0]:
        first, second = (median(read[name] for read in side) for side in times)
        ratios.append(second / first)
        print(f"{first:10.0f} {second:10.0f} {ratios[-1]:6.3f}  {name}")
    print(f"Geometric mean {geometric_mean(ratios):.3f}, from {min(ratios):.3f} to {max(ratios):.3f}")
    for tree, seconds, counts in zip(given.trees, tunes, sizes, strict=True):
        cold, warm = seconds[0], median(seconds[1:])
        print(f"{tree}: {given.suite} in {cold:.2f} s at first, then {warm:.2f} s, with {median(counts):.0f} sizes")


if __name__ == "__main__":
    main()
